"""Image-text datasets and their metrics."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from eigenlens.datamodules import Karpathy, PrecomputedRegions
from tests.running import recalls
from tests.test_metrics import by_dot_product


def test_5k_and_folds_match_a_plain_computation(data, monkeypatch):
    monkeypatch.setattr("eigenlens.datamodules.benchmarks.folds.FOLD", 3)
    coco = Karpathy(root=str(data / "coco"), folds=5)
    pairs, split = coco.read_pairs("test"), coco.read_split("test")
    assert (len(coco.read_train()), len(pairs)) == (25, 76)  # with restval; one image has six captions
    texts, images = split.distinct.values()
    assert len(texts) == 76
    q, k = torch.randn(76, 4), torch.randn(15, 4)
    scored = by_dot_product(split, q, k)
    right = np.array([[pair.target == image for image in images] for pair in pairs])

    def plain(columns):
        rows = right[:, columns].any(axis=1)
        scores, truth = (q @ k.T).numpy()[rows][:, columns], right[rows][:, columns]
        metrics = {}
        for name, (s, t) in {"t2i": (scores, truth), "i2t": (scores.T, truth.T)}.items():
            hits = np.take_along_axis(t, np.argsort(-s, axis=1), axis=1)
            metrics |= {f"{name}_recall@{cut}": 100 * hits[:, :cut].any(axis=1).mean() for cut in (1, 5, 10)}
        return metrics | {"rsum": sum(metrics.values())}

    folds = [plain(slice(start, start + 3)) for start in range(0, 15, 3)]
    expected = plain(slice(None)) | {
        f"1k_{name}": np.mean([fold[name] for fold in folds]) for name in folds[0]
    }
    assert coco.summarise(recalls(scored.result().summary)) == pytest.approx(expected)


def test_regions_stored_once_or_five_times_are_one_image(data):
    regions = PrecomputedRegions(root=str(data / "precomp"))
    train, test = ([pair.target.regions for pair in regions.read_pairs(split)] for split in ("train", "test"))
    assert [image.row for image in train] == [at // 5 for at in range(25)]
    assert [image.row for image in test] == [at // 5 * 5 for at in range(60)]
    assert test[0].file.endswith("testall_ims.npy")


def test_bad_pair_data_names_the_cause(run, data):
    assert "5 folds need 15 test images" in run.fails(*run.arguments("regions_sagat", "--data.folds", 5))
    assert "region_width" in run.fails(*run.arguments("regions_sagat", "--model.backbone.region_width", 9))
    assert "tokens to true" in run.fails(*run.arguments("scenes_sagat", "--model.backbone.tokens", "false"))
    root = shutil.copytree(data / "precomp", Path("precomp"))
    arguments = run.arguments("regions_sagat", "--data.root", root)
    (root / "dev_caps.txt").write_text("one\ntwo\n")
    assert "2 captions for the 15 rows" in run.fails(*arguments)
    (root / "train_ims.npy").write_bytes((root / "train_ims.npy").read_bytes()[:-100])
    assert "train_ims.npy is truncated" in run.fails(*arguments)


@pytest.mark.parametrize(
    ("experiment", "method"), [("scenes_sagat", "rankvr"), ("scenes_sagat", "rankvr_plus"), ("pairs", "tme")]
)
def test_noise_methods_and_the_audit_work_on_pairs(run, experiment, method):
    folder = run.experiment(experiment, "--data.noise_ratio", 0.25, method=method)
    assert "AUC" in run("audit", folder)


def test_ssc_works_in_composed_retrieval(run):
    folder = run.experiment("triplets", "--model.losses", "{ssc: {class_path: eigenlens.losses.SSC}}")
    assert "train/ssc" in (folder / "metrics.csv").read_text()
