"""A published CLIP that the cache remembers, against the same weights through open_clip."""

import json
import subprocess
import sys

import numpy as np
import open_clip
import pytest

import eigenlens
from eigenlens.backbones import OpenClip
from eigenlens.core.places import cache_folder
from eigenlens.workflows import export_model
from tests import tiny

ODD = ["ΟΔΟΣ İstanbul", "Caf&amp;eacute; â€” it'S 3½\x1f\u00a0m²", "靴 👟\n\tx", "ǅ e\u0301", *tiny.TEXTS]


@pytest.fixture(params=[True, False], ids=["quick_gelu", "gelu"])
def published(request, tmp_path, monkeypatch):
    """Its name, and that of the same model as a folder."""
    sizes = {"image_size": 32, "layers": 2, "width": 128, "patch_size": 8}
    local = tiny.clip(tmp_path / "clip", vision_cfg=sizes, quick_gelu=request.param)
    config = json.loads((tmp_path / "clip/open_clip_config.json").read_text())["model_cfg"]
    name = "Tiny" + "-quickgelu" * request.param
    tag = open_clip.get_pretrained_cfg("ViT-B-32", "openai") | {"quick_gelu": request.param}
    tags = {"test": tag | {"file": str(tmp_path / "clip/open_clip_model.safetensors")}}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, name, config)
    for known in ("Tiny", name):
        monkeypatch.setitem(open_clip.pretrained._PRETRAINED, known, tags)
    monkeypatch.setenv("EIGENLENS_CACHE", str(tmp_path / "cache"))
    return f"{name}:test", local


def test_it_gives_the_same_vectors_and_the_same_digest(published, items):
    ours, stock = map(eigenlens.load, published)
    assert not isinstance(ours.backbone.text.model, open_clip.CLIP)
    assert isinstance(stock.backbone.text.model, open_clip.CLIP)
    assert ours.frozen_digest() == stock.frozen_digest()
    assert list(ours.state_dict()) == list(stock.state_dict())
    np.testing.assert_array_equal(ours.encode_queries(text=ODD), stock.encode_queries(text=ODD))
    paths = [item.image for item in items]
    np.testing.assert_array_equal(ours.encode_targets(paths), stock.encode_targets(paths))


def test_damage_to_the_memory_is_mended(published):
    expected = eigenlens.load(published[0]).encode_queries(text=ODD)
    for name in ("model.json", "tokenizer.json"):
        (path,) = cache_folder().glob(f"*/*/{name}")
        path.write_text("{")
        np.testing.assert_array_equal(eigenlens.load(published[0]).encode_queries(text=ODD), expected)
        assert json.loads(path.read_text())


def test_training_leaves_the_published_file_alone(published):
    name, tag = published[0].split(":")
    before = OpenClip(name, tag).text.frozen_digest
    for weight in OpenClip(name, tag, text_blocks="all").text.parameters():
        weight.data.add_(1)
    assert OpenClip(name, tag).text.frozen_digest == before


@pytest.mark.parametrize("format", ["open_clip", "transformers"])
def test_it_can_be_exported(published, tmp_path, format):
    export_model(published[0], tmp_path / "out", format=format)
    exported, original = (eigenlens.load(x, precision=32) for x in (tmp_path / "out", published[0]))
    np.testing.assert_allclose(*(x.encode_queries(text=tiny.TEXTS) for x in (exported, original)), atol=1e-5)


@pytest.mark.slow
def test_a_search_imports_no_slow_library(published, items, tmp_path):
    eigenlens.Index.build(published[0], [item.image for item in items], tmp_path / "index")
    code = "import sys; from eigenlens.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "search", tmp_path / "index", "--text", "a dog"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"rank", "torch"} <= set(printed)
    assert not {"open_clip", "torchvision", "transformers", "lightning", "torch._dynamo"} & set(printed)
