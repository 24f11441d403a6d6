import errno
import os
import pickle
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from PIL import Image

import eigenlens
from eigenlens.backbones import OpenClip, pixels
from eigenlens.core import cache, pictures
from eigenlens.core.cache import FeatureCache
from eigenlens.core.errors import InputError
from eigenlens.core.records import Item
from tests import tiny
from tests.processes import start
from tests.running import assert_same_weights, results

pytestmark = pytest.mark.usefixtures("empty_cache")
CPU = torch.device("cpu")


@pytest.fixture
def opened(monkeypatch):
    """The pictures that were loaded for a tower."""
    paths, original = [], pixels.open_image
    monkeypatch.setattr(pixels, "open_image", lambda path, least: paths.append(path) or original(path, least))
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


def numbers(count):
    return [(str(key), key) for key in range(count)]


def test_concurrent_users_encode_each_key_once(monkeypatch):
    monkeypatch.setattr(cache, "SHARD", 8)
    encoded, stores = [], [cache.FeatureCache("x") for _ in range(3)]

    def fill(store):
        store.fill(numbers(100), lambda keys: encoded.extend(keys) or features(keys), "")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fill, stores))
    assert sorted(encoded) == list(range(100))
    for store in (*stores, pickle.loads(pickle.dumps(stores[0]))):
        values, lengths = store.read(store.find(["99", "4"]))
        assert values[:, :, 0].tolist() == [[99, 0], [4, 4]]
        assert lengths.tolist() == [1, 2]
        assert store.find(["100"]).tolist() == [-1]


@pytest.mark.parametrize("kept", [0, 200])
def test_a_damaged_shard_is_encoded_again(kept):
    (first := cache.FeatureCache("x")).fill(numbers(6), features, "")
    (shard,) = first.folder.glob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:kept])
    (second := cache.FeatureCache("x")).fill(numbers(6), features, "")
    assert second.read(second.find(["5"]))[0].unique().tolist() == [5]


def test_a_shard_that_cannot_be_opened_just_now_is_kept(monkeypatch):
    (first := cache.FeatureCache("x")).fill(numbers(6), features, "")
    with monkeypatch.context() as patch:
        patch.setattr("pyarrow.memory_map", Mock(side_effect=OSError(errno.EMFILE, "Too many open files")))
        assert cache.FeatureCache("x").find(["5"]).tolist() == [-1]
    assert len(list(first.folder.glob("*.arrow"))) == 1
    assert cache.FeatureCache("x").find(["5"])[0] >= 0


def test_a_cache_that_would_not_fit_is_refused_after_one_batch(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, free=1000))
    encoded = []
    with pytest.raises(InputError, match=r"(?s)GB free.*EIGENLENS_CACHE"):
        cache.FeatureCache("x").fill(numbers(999), lambda keys: encoded.extend(keys) or features(keys), "")
    assert len(encoded) == cache.BATCH


def test_a_copied_dataset_encodes_nothing_again_and_indexing_reuses_what_training_cached(run, data, opened):
    folder = run.experiment("triplets")
    shutil.copytree(data / "scenes", "copy")
    tiny.picture(Path("copy/images/new.png"))
    opened.clear()
    run.experiment("triplets", "--data.root", "copy", "--seed_everything", 1)
    run("index", folder, "copy/images", "--out", "index", "--trainer.precision", 32)
    assert [Path(path).name for path in opened] == ["new.png"]


def test_a_pictures_hash_is_remembered_by_its_status(monkeypatch):
    monkeypatch.setattr(pictures, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(pictures, "file_digest", hashing := Mock(wraps=pictures.file_digest))
    for name in "ab":
        tiny.picture(Path(f"old/{name}.png"))
    first = pictures.examine(["old/a.png", "old/b.png"])[0]
    Path("old").rename("new")
    moved = pictures.examine(["new/a.png", "new/b.png"])[0]
    assert hashing.call_count == 2
    assert [picture.identity for picture in moved.values()] == [
        picture.identity for picture in first.values()
    ]
    Path("new/b.png").write_bytes(Path("new/a.png").read_bytes())
    assert len({picture.identity for picture in pictures.examine(list(moved))[0].values()}) == 1


def hold_the_cache():
    cache = FeatureCache("held")
    cache.fill([("a", 1)], lambda some: [torch.ones(1, 4)], "")
    Path("ready").touch()
    time.sleep(120)


def test_pruning_takes_only_what_is_idle(run, empty_cache, tiny_clip, data):
    assert "0.0 MB" in run("cache")
    eigenlens.evaluate(tiny_clip, data / "scenes/pairs", precision=32)
    for name, days in (("features-1/old", 40), ("features-2/recent", 3)):
        (folder := empty_cache / name).mkdir(parents=True)
        (folder / "shard").write_bytes(bytes(2_000_000))
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    (empty_cache / "mine").mkdir()
    listing = run("cache")
    assert re.search(r"clip\d*: text features, cpu, float32 .* now", listing)
    assert re.search(r"features-1/old +2.0 MB +40 days ago", listing)
    assert "Pruned 1 entries, of 2.0 MB" in run("cache", "--prune")
    assert "recent" in run("cache")
    assert "recent" not in (listing := run("cache", "--prune", "--days", 0))
    assert "text features" in listing
    assert (empty_cache / "mine").exists()


@pytest.mark.slow
def test_pruning_spares_a_running_job_but_not_a_killed_one(run, empty_cache):
    job = start([], hold_the_cache)
    while job.is_alive() and not Path("ready").exists():
        time.sleep(0.05)
    assert "Pruned 0" in run("cache", "--prune", "--days", 0)
    assert list(empty_cache.glob("*/held/*.arrow"))
    job.kill()
    job.join()
    assert "Pruned 1" in run("cache", "--prune", "--days", 0)
    assert [path.name for path in empty_cache.rglob("*") if path.is_file()] in ([], ["gate"])
