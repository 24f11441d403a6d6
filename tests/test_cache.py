import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image

from eigenlens.core import cache
from eigenlens.core.errors import InputError
from eigenlens.core.records import Item
from eigenlens.networks import OpenClip, pixels
from tests import tiny
from tests.running import assert_same_weights, results

pytestmark = pytest.mark.usefixtures("empty_cache")
CPU = torch.device("cpu")


@pytest.fixture
def opened(monkeypatch):
    """The pictures that were loaded for a tower."""
    paths, original = [], pixels.open_image
    monkeypatch.setattr(pixels, "open_image", lambda path: paths.append(path) or original(path))
    return paths


@pytest.mark.parametrize("blocks", [0, 1])
def test_training_agrees_with_and_without_it_and_a_second_run_encodes_nothing(run, opened, blocks):
    flags = ["--model.backbone.image_blocks", blocks, "--model.backbone.text_blocks", blocks]
    cached = run.experiment("scenes_rankvr", *flags)
    assert len(opened) == len(set(opened)) == 5 * 8
    opened.clear()
    run.experiment("scenes_rankvr", *flags, "--seed_everything", 1, figures=True)
    assert not opened
    plain = run.experiment("scenes_rankvr", *flags, "--data.cache", "false")
    assert len(opened) > 5 * 8
    assert_same_weights(cached, plain, 5e-4)  # Adam magnifies rounding in gradients that are almost 0
    assert results(cached)["metrics"] == results(plain)["metrics"]


def test_it_misses_when_anything_that_matters_changes(tmp_path, opened):
    path = tmp_path / "a.bmp"
    Image.new("RGB", (9, 7), "red").save(path)
    name = tiny.clip(tmp_path / "clip")

    def encodes(**options):
        opened.clear()
        OpenClip(name, **options).image.fill_cache([Item(str(path))], CPU)
        return bool(opened)

    assert encodes()
    assert not encodes()
    assert encodes(fit="pad")
    assert encodes(image_blocks=1)
    with torch.autocast("cpu", torch.bfloat16):
        assert encodes()
    before = path.stat()
    Image.new("RGB", (9, 7), "blue").save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert encodes()
    tiny.clip(tmp_path / "clip", seed=1)
    assert encodes()
    assert not encodes()


def features(keys):
    return [torch.full((1 + key % 3, 4), key, dtype=torch.bfloat16) for key in keys]


def test_concurrent_users_encode_each_key_once(monkeypatch):
    monkeypatch.setattr(cache, "SHARD", 8)
    encoded, stores = [], [cache.FeatureCache("x") for _ in range(3)]

    def fill(store):
        store.fill(
            {key: str(key) for key in range(100)}, lambda keys: encoded.extend(keys) or features(keys), ""
        )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fill, stores))
    assert sorted(encoded) == list(range(100))
    for store in (*stores, pickle.loads(pickle.dumps(stores[0]))):
        values, lengths = store.read([99, 4])
        assert values[:, :, 0].tolist() == [[99, 0], [4, 4]]
        assert lengths.tolist() == [1, 2]


def test_a_damaged_shard_is_encoded_again():
    (first := cache.FeatureCache("x")).fill({5: "5"}, features, "")
    (shard,) = first.folder.glob("*.pt")
    shard.write_bytes(shard.read_bytes()[:200])
    (second := cache.FeatureCache("x")).fill({5: "5"}, features, "")
    assert second.read([5])[0].unique().tolist() == [5]


def test_a_cache_that_would_not_fit_is_refused_after_one_batch(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, free=1000))
    encoded = []
    with pytest.raises(InputError, match=r"(?s)GB free.*EIGENLENS_CACHE"):
        cache.FeatureCache("x").fill(
            {key: str(key) for key in range(999)}, lambda keys: encoded.extend(keys) or features(keys), ""
        )
    assert len(encoded) == cache.BATCH
