"""CIRR, FashionIQ and Shoes: layouts, metrics and submissions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from eigenlens.datamodules import CIRR, FashionIQ, Shoes
from tests import tiny
from tests.running import recalls, results


def names(data):
    data.setup("fit")
    return [(Path(s.query.image).stem, s.query.text, Path(s.target.image).stem) for s in data.samples]


@pytest.mark.parametrize("layout", [("cirr", "img_raw", True), ("captions", "", True), ("", "", False)])
def test_cirr_layouts(tmp_path, data, layout):
    tiny.cirr(tmp_path / "cirr", *layout)
    assert names(CIRR(str(tmp_path / "cirr"))) == names(CIRR(str(data / "cirr")))


@pytest.mark.parametrize(
    "layout", [("{}", ".png"), ("resized_image/{}", ".jpg"), ("resized_images/{}", ".jpg")]
)
def test_fashioniq_layouts(tmp_path, data, layout):
    tiny.fashioniq(tmp_path / "fiq", *layout)
    other = FashionIQ(root=str(tmp_path / "fiq"))
    assert names(other) == names(FashionIQ(root=str(data / "fashion-iq")))
    assert len(other.splits["val"].distinct["target"]) == 34  # an id in two categories is one image


def test_cirr_metrics_agree_with_scoring_its_own_submission(run, data, tmp_path):
    root = shutil.copytree(data / "cirr", tmp_path / "cirr")
    (root / "captions/cap.rc2.test1.json").unlink()  # so that `predict` answers val
    folder = run.experiment("cirr_rankvr", "--data.root", root)
    run("predict", "--ckpt_path", folder / "checkpoints/last.ckpt", "--trainer.precision", "32-true")
    entries, metrics = (
        json.loads((root / "captions/cap.rc2.val.json").read_text()),
        results(folder)["metrics"],
    )
    expected = {}
    for file, key, cuts in (
        ("recall", "recall", (1, 5, 10, 50)),
        ("recall_subset", "subset_recall", (1, 2, 3)),
    ):
        lists = json.loads((folder / f"cirr_val_{file}.json").read_text())
        for cut in cuts:
            expected[f"val/{key}@{cut}"] = 100 * np.mean(
                [e["target_hard"] in lists[str(e["pairid"])][:cut] for e in entries]
            )
    expected["val/avg"] = (expected["val/recall@5"] + expected["val/subset_recall@1"]) / 2
    assert recalls(metrics) == pytest.approx(expected)


def assert_valid_submission(folder, root):
    entries = json.loads((root / "captions/cap.rc2.test1.json").read_text())
    gallery = set(json.loads((root / "image_splits/split.rc2.test1.json").read_text()))
    for metric, length in (("recall", 50), ("recall_subset", 3)):
        path = folder / f"cirr_test1_{metric}.json"
        assert path.stat().st_size < 5e6
        lists = json.loads(path.read_text())
        assert (lists.pop("version"), lists.pop("metric"), len(lists)) == ("rc2", metric, len(entries))
        for entry in entries:
            allowed = (gallery if length == 50 else set(entry["img_set"]["members"])) - {entry["reference"]}
            found = lists[str(entry["pairid"])]
            assert len(found) == len(set(found) & allowed) == length


def test_predict_writes_cirrs_submission(run, data):
    assert_valid_submission(run.experiment("cirr_rankvr", command="predict"), data / "cirr")


def test_fashioniq_averages_its_categories_and_keeps_the_reference(run):
    result = results(run.experiment("fashioniq_rankvr"))
    metrics = result["metrics"]
    at_ten = np.mean([metrics[f"val/{category}_recall@10"] for category in ("dress", "shirt", "toptee")])
    assert metrics["val/avg"] == pytest.approx((at_ten + 100) / 2)
    assert result["protocol"]["val"]["reference_removed"] is False


def test_fashioniq_trains_on_either_order_or_either_caption(tmp_path, data):
    root = shutil.copytree(data / "fashion-iq", tmp_path / "fiq")
    entries = [
        {"candidate": "Btrain0", "target": "Btrain1", "captions": c}
        for c in (["is red.", "long ?"], ["", "short"])
    ]
    tiny.write_json(root / "captions/cap.dress.train.json", entries)
    dataset, rng = FashionIQ(root=str(root)), np.random.default_rng(0)
    both, one = dataset.read_train()[:2]
    assert both.query.text == "is red and long"
    drawn = [{dataset.augment(sample, rng).query.text for _ in range(50)} for sample in (both, one)]
    assert drawn == [{"is red and long", "long and is red", "is red", "long"}, {"short"}]


@pytest.mark.parametrize("experiment", ["cirr_rankvr", "fashioniq_rankvr"])
@pytest.mark.parametrize("root", ["nowhere", "."])
def test_missing_data_says_where_to_get_it(run, experiment, root):
    message = run.fails("fit", "--config", f"experiments/{experiment}.yaml", "--data.root", root)
    for part in ("captions/cap.", "https://github.com/", "scenes_rankvr.yaml"):
        assert part in message


def stand_in_images(paths, source):
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(source[number % len(source)])


def annotations(source, root):
    for path in source.glob("*/*.json"):
        tiny.write_json(root / path.relative_to(source), json.loads(path.read_text()))
    return root


@pytest.mark.slow
def test_the_real_cirr_annotations(run, real_data, data, tmp_path):
    root = annotations(real_data / "cirr", tmp_path / "cirr")
    for kind in ("captions/cap", "image_splits/split"):  # the training captions are not at hand
        shutil.copy(root / f"{kind}.rc2.val.json", root / f"{kind}.rc2.train.json")
    listed = {path for file in root.glob("image_splits/*") for path in json.loads(file.read_text()).values()}
    stand_in_images([root / "img_raw" / path for path in listed], sorted(data.glob("scenes/images/*")))
    folder = run.experiment(
        "cirr_rankvr", "--data.root", root, "--data.batch_size", 128, "--trainer.max_epochs", 1
    )
    assert (results(folder)["protocol"]["val"]["queries"], results(folder)["protocol"]["val"]["gallery"]) == (
        4181,
        2297,
    )
    run("predict", "--ckpt_path", folder / "checkpoints/last.ckpt", "--trainer.precision", "32-true")
    assert_valid_submission(folder, root)


@pytest.mark.slow
def test_the_real_fashioniq_annotations(run, real_data, data, tmp_path):
    root = annotations(real_data / "fashion-iq", tmp_path / "fiq")
    ids = {name for file in root.glob("image_splits/*") for name in json.loads(file.read_text())}
    assert len(ids) == 74_381
    stand_in_images([root / "images" / f"{name}.png" for name in ids], sorted(data.glob("scenes/images/*")))
    flags = ["--data.root", root, "--data.batch_size", 256, "--trainer.max_steps", 3, "--data.cache", "false"]
    protocol = results(run.experiment("fashioniq_rankvr", *flags, "--data.noise_ratio", 0.2))["protocol"]
    assert protocol["train_rows"] == 18_000
    sizes = [
        protocol["val"][f"{category}_{key}"]
        for category in ("dress", "shirt", "toptee")
        for key in ("queries", "gallery")
    ]
    assert sizes == [2017, 3817, 2038, 6346, 1961, 5373]


def test_shoes_cuts_val_by_whole_components_and_keeps_the_official_gallery(data):
    shoes = Shoes(data / "shoes")
    shoes.setup("fit")
    (val,), (test,) = shoes.splits["val"].tasks, shoes.splits["test"].tasks
    assert (len(shoes.samples), len(val.questions), len(test.questions)) == (28, 2, 12)
    trained = {item.image for sample in shoes.samples for item in sample.items()}
    assert len(val.gallery) == 3
    assert trained.isdisjoint(item.image for item in val.gallery)
    assert len(test.gallery) == 20  # two are in no triplet
    assert all(question.excluded.image == question.query.image for question in test.questions)


def test_identical_files_in_an_official_gallery_share_a_tie(run, data):
    root = shutil.copytree(data / "shoes", Path("shoes"))
    for path in root.glob("womens_flats/*/*"):
        shutil.copy(root / "womens_clogs/0/img_womens_clogs_0.jpg", path)
    result = results(run.experiment("shoes_rankvr", "--data.root", root, command="test"))
    expected = {"recall@1": 100 / 19, "recall@10": 1000 / 19, "recall@50": 100}  # 20 less the reference
    assert recalls(result["metrics"]) == pytest.approx(
        {f"test/{name}": value for name, value in (expected | {"avg": sum(expected.values()) / 3}).items()}
    )
    assert (result["protocol"]["pictures"], result["protocol"]["copies"]) == (1, 19)


@pytest.mark.slow
def test_the_real_shoes_annotations(real_data):
    shoes = Shoes(real_data / "shoes")
    (val,), (test,) = (shoes.read_split(name).tasks for name in ("val", "test"))
    assert (len(shoes.read_train()), len(val.questions)) == (8091, 899)
    assert (len(test.questions), len(test.gallery)) == (1761, 4658)
