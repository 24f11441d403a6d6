"""FANoise's noise, and MMEB."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

from eigenlens.backbones import OpenClip
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Item
from eigenlens.datamodules import MMEB
from eigenlens.datamodules.benchmarks.mmeb_catalog import OFFICIAL, averages
from eigenlens.datamodules.loading.batches import Collation, TrainBatches
from eigenlens.datamodules.mmeb_writer import write_dataset
from eigenlens.losses import SpectralNoise
from eigenlens.models import MultimodalEmbedder
from tests.running import results


@pytest.mark.parametrize(
    ("scaling", "power"), [("uniform", 0), ("sublinear", 0.5), ("linear", 1), ("isotropic", None)]
)
@pytest.mark.parametrize(("rows", "width", "rank"), [(6, 10, 6), (12, 5, 5), (8, 10, 3), (12, 5, 2)])
def test_the_covariance_is_the_formulas(scaling, power, rows, width, rank):
    x = normalize(torch.randn(rank, width) + 1, dim=1)[torch.arange(rows) % rank]
    _, s, vt = torch.linalg.svd(x.double())
    expected = torch.eye(width).double()
    if power is not None:
        w = s[:rank] ** power / (s[:rank] ** power).mean()
        expected = vt[:rank].T @ torch.diag(w**2) @ vt[:rank]
    loss = SpectralNoise(alpha=0.3, scaling=scaling)
    noise = torch.stack([loss(x) - x for _ in range(1200)]).double() * width**0.5 / 0.3
    assert (noise.flatten(0, 1).T.cov() - expected).norm() < 0.07 * expected.norm()
    assert (noise[:, 0].T @ noise[:, 1] / len(noise)).norm() < 0.15 * expected.norm()  # rows are independent


@pytest.mark.parametrize(
    "x", [torch.ones(4, 8), torch.zeros(4, 8), torch.ones(1, 8), torch.eye(8).bfloat16()]
)
def test_the_noise_is_finite_carries_no_gradient_and_is_absent_in_evaluation(x):
    x, loss = x.clone().requires_grad_(), SpectralNoise()
    with torch.autocast("cpu", torch.bfloat16):
        noisy = loss(x)
    noisy.sum().backward()
    assert noisy.isfinite().all()
    assert torch.equal(x.grad, torch.ones_like(x))
    assert loss.eval()(x) is x


def test_every_average_is_a_plain_mean_over_datasets():
    assert (len(OFFICIAL), sum(entry.held_out for entry in OFFICIAL.values())) == (36, 16)
    found = averages({"VOC2007": 10, "N24News": 20, "ImageNet-A": 60, "GQA": 70}, OFFICIAL)
    expected = {"": 40, "in_distribution_": 15, "out_of_distribution_": 65, "classification_": 30, "vqa_": 70}
    assert found.items() >= {f"{name}precision@1": value for name, value in expected.items()}.items()


def fitted(root, **options):
    data = MMEB(root=str(root), **options)
    data.setup("fit")
    return data


def test_the_official_layout(data):
    mmeb = fitted(data / "mmeb")
    assert len(mmeb.samples) == 3 * 8  # the sibling files are not read
    assert {sample.subset for sample in mmeb.samples} == {"ImageNet_1K", "WebQA", "MSCOCO"}
    assert all(sample.query.text.endswith("\n") for sample in mmeb.samples)
    assert sum(len(sample.negatives) for sample in mmeb.samples) == 8
    assert not any(sample.negatives for sample in fitted(data / "mmeb", hard_negatives=False).samples)
    assert len(fitted(data / "mmeb", train_rows=5).samples) == 15
    assert mmeb.splits["test"].protocol["coverage"] == "partial: 4 of MMEB's 36 datasets"


def test_all_36_datasets_are_a_full_run_unless_rows_are_capped(run, data):
    folder = shutil.copytree(data / "mmeb", Path("all")) / "MMEB-eval"
    for name in OFFICIAL:
        if not (folder / name).exists():
            shutil.copytree(folder / "GQA", folder / name)
    full = results(run.experiment("mmeb_clip", "--data.root", "all", command="test"))
    assert full["protocol"]["test"]["coverage"].startswith("full: 36")
    assert len(full["metrics"]) == 36 + 4 + 3
    printed = run(*run.arguments("mmeb_clip", "--data.root", "all", "--data.eval_rows", 2, command="test"))
    assert "coverage: partial: 36 of MMEB's 36 datasets, 2 queries each" in printed


def test_noise_stays_within_a_dataset(data):
    clean, noisy = (fitted(data / "mmeb", noise_ratio=ratio) for ratio in (0, 0.5))
    assert list(noisy.injected).count("target") == 12
    for before, after, injected in zip(clean.samples, noisy.samples, noisy.injected, strict=True):
        assert (before.target != after.target) == bool(injected)
        assert after.target in {sample.target for sample in clean.samples if sample.subset == after.subset}


def test_rows_can_come_in_runs_from_one_dataset(data, tiny_clip):
    samples = fitted(data / "mmeb").samples
    collate = MultimodalEmbedder(OpenClip(tiny_clip)).collator("query")
    batches = TrainBatches(samples, 8, 0, None, Collation(collate, collate), together=4)
    runs = torch.cat([batches[number].ids for number in range(3)]).view(6, 4).tolist()
    assert sorted(at for run in runs for at in run) == list(range(24))
    assert all(len({samples[at].subset for at in run}) == 1 for run in runs)


def test_a_collapsed_model_scores_nothing(run, monkeypatch):
    def collapsed(self, parts):
        return Embeddings(torch.ones(len(parts["text"].values), 4) / 2)

    monkeypatch.setattr(MultimodalEmbedder, "embed_queries", collapsed)
    assert set(results(run.experiment("mmeb_clip", command="test"))["metrics"].values()) == {0}


def test_precision_is_among_each_querys_own_candidates(run, data, tiny_clip):
    model, measured = (
        MultimodalEmbedder(OpenClip(tiny_clip, fit="pad")),
        results(run.experiment("mmeb_clip", command="test")),
    )
    for task in fitted(data / "mmeb").splits["test"].tasks:
        hits = []
        for question in task.questions:
            offered = model.embed("target", list(dict.fromkeys(question.candidates))).vectors
            scores = offered @ model.embed("query", [question.query]).vectors[0]
            hits.append(bool(scores[0] > scores[1:].max()))
        assert measured["metrics"][f"test/{task.prefix}precision@1"] == pytest.approx(
            100 * sum(hits) / len(hits)
        )


def test_download_fetches_and_unpacks_only_what_is_asked_for(run, data, monkeypatch):
    asked = []

    def snapshot_download(repository, repo_type, local_dir, allow_patterns):
        source = data / "mmeb" / repository.removeprefix("TIGER-Lab/")
        asked.extend(allow_patterns)
        for pattern in allow_patterns:
            (local_dir / pattern).parent.mkdir(exist_ok=True)
            for path in source.glob(pattern):
                shutil.copy(path, local_dir / path.relative_to(source))
            if pattern.endswith(".zip"):
                with zipfile.ZipFile(local_dir / pattern, "w") as archive:
                    for path in source.rglob("MSCOCO/*.jpg"):
                        archive.write(path, f"MSCOCO/{path.name}")

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    flags = ["--data.datasets", "[MSCOCO]"]
    fetched = run.experiment("mmeb_clip", *flags, "--data.download", "true", "--data.root", "new")
    assert results(fetched)["metrics"] == results(run.experiment("mmeb_clip", *flags))["metrics"]
    assert set(asked) == {"MSCOCO/test-*", "images.zip", "MSCOCO/original-*", "images_zip/MSCOCO.zip"}


@pytest.mark.parametrize("cause", ["cannot be reached", "CAS service error"])
def test_a_download_that_fails_names_its_cause(run, monkeypatch, cause):
    def snapshot_download(*_, local_dir, **__):
        if "CAS" in cause:
            raise RuntimeError(cause)
        return local_dir  # as the real one does offline

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    flags = ["--data.datasets", "[MSCOCO]", "--data.download", "true", "--data.root", "new"]
    assert cause in run.fails(*run.arguments("mmeb_clip", *flags))


def test_wrong_mmeb_input_is_named(run, data):
    assert "ImageNet-1K" in run.fails(*run.arguments("mmeb_clip", "--data.datasets", "[ImageNet]"))
    assert "MMEB-train/CIRR" in run.fails(*run.arguments("mmeb_clip", "--data.datasets", "[CIRR]"))
    (path,) = shutil.copytree(data / "mmeb", Path("own")).glob("MMEB-eval/GQA/*.parquet")
    pd.read_parquet(path).drop(columns="tgt_text").to_parquet(path)
    assert "'tgt_text' is missing" in run.fails(*run.arguments("mmeb_clip", "--data.root", "own"))


def test_all_of_a_rows_hard_negatives_are_kept():
    rows = [(Item(text="q"), [Item(text=text) for text in texts]) for texts in ("abc", "d", "ef")]
    write_dataset(Path("own"), "Words", "retrieval", "train", rows)
    kept = [[item.text for item in sample.negatives] for sample in fitted("own").samples]
    assert kept == [["b", "c"], [], ["f"]]
