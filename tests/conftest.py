"""Tiny random backbones and datasets, and a way to run the real command in this process."""

import os
from pathlib import Path

import pytest
import torch
from PIL import Image

from eigenlens.core.records import Item
from eigenlens.datamodules.scenes import write_scenes
from tests import tiny, tiny_duals, tiny_vlms
from tests.running import Runner


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EIGENLENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(
            "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path_factory.mktemp("code"))
        )
        yield


@pytest.fixture(autouse=True)
def seeded_and_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return tiny.clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def tiny_blip2(tmp_path_factory):
    return tiny.blip2(tmp_path_factory.mktemp("blip2"))


@pytest.fixture(scope="session")
def backbones(tiny_clip, tiny_blip2, tmp_path_factory):
    vlm = tiny_vlms.save("smolvlm", tmp_path_factory.mktemp("vlm"))
    others = {"Blip2": tiny_blip2, "VLM": vlm}
    others["Transformers"] = tiny_duals.save("siglip", tmp_path_factory.mktemp("siglip"))
    return {"OpenClip": tiny_clip, "RegionFeatures": tiny_clip, **others}


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder like `data/`, with a tiny copy of every dataset in its true layout."""
    root = tmp_path_factory.mktemp("data")
    write_scenes(root / "scenes", {"train": 2, "val": 1, "test": 2})
    tiny.datasets(root)
    return root


@pytest.fixture
def items(tmp_path):
    sizes = [(50, 41), (33, 90), (32, 32), (100, 37), (20, 24), (64, 65)]
    for number, size in enumerate(sizes):
        tiny.picture(path := tmp_path / f"{number}.png")
        Image.open(path).resize(size).save(path)
    return [Item(str(tmp_path / f"{number}.png"), text) for number, text in enumerate(tiny.TEXTS)]


@pytest.fixture
def run(backbones, data, capsys, monkeypatch):
    monkeypatch.setattr("eigenlens.datamodules.benchmarks.folds.FOLD", 3)  # the tiny COCO has 15 test images
    return Runner(backbones, data, capsys)


@pytest.fixture(scope="session")
def real_data():
    if "EIGENLENS_TEST_DATA" not in os.environ:
        pytest.skip("EIGENLENS_TEST_DATA is not set")
    return Path(os.environ["EIGENLENS_TEST_DATA"])
