"""What a release stored must open in every later one. Never write the files in `stored/` again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eigenlens.workflows import Index, Run
from tests import fixed
from tests.running import results

STORED = Path(__file__).parent / "stored"
BACKBONES = {"fanoise": "vlm", "blip2": "blip2"}
NAMES = sorted(path.stem for path in STORED.glob("format-1/modules/*.json"))


def test_a_stored_dual_encoder_and_its_index_give_the_same_answers(run, data):
    shutil.copytree(STORED / "format-1", ".", dirs_exist_ok=True)
    fixed.backbone("clip")
    hits = Index.open("index", precision=32).search(text="a red star")
    assert dict(hits) == pytest.approx(json.loads(Path("hits.json").read_text()), abs=1e-4)
    folder = Run("run")
    assert folder.settings()["model.hidden"] == 4
    assert "test/rsum" in folder.metrics
    assert "test/rsum" in run("test", "--ckpt_path", folder.checkpoint, "--data.root", data / "scenes/pairs")


def unpack(name):
    shutil.copytree(STORED / "format-1/modules", ".", dirs_exist_ok=True)
    fixed.backbone(BACKBONES.get(name, "clip"))
    return json.loads(Path(f"{name}.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_each_stored_module_searches_indexes_and_scores_as_it_did(run, name):
    """Picture 0 is a large JPEG, so this also shows that released runs keep their own decoding."""
    stored = unpack(name)
    expected = {Path(path).name: score for path, score in stored["hits"].items()}
    opened = Index.open(f"{name}-index", precision=32)
    updated = Index.build(f"{name}-run", "data/images", "anew", precision=32)
    for index in (opened, updated):
        hits = index.search(**stored["query"])
        assert {Path(path).name: score for path, score in hits} == pytest.approx(expected, abs=2e-5)
    assert ("unfinished run: it was saved at epoch 2 of 15" in run.capsys.readouterr().err) == (
        name == "unfinished"
    )
    if name != "unfinished":
        before = Path(f"{name}-run/results.json").read_bytes()
        run(
            "test",
            "--ckpt_path",
            f"{name}-run",
            "--trainer.precision",
            32,
            "--trainer.default_root_dir",
            "again",
        )
        assert results("again")["metrics"].items() >= json.loads(before)["metrics"].items()
        assert Path(f"{name}-run/results.json").read_bytes() == before


def test_a_stored_run_is_audited_and_its_index_exported_and_added_to(run):
    unpack("rankvr")
    assert "AUC" in run("audit", "rankvr-run")
    assert pd.read_csv("rankvr-run/audit.csv").injected.count() == 4
    run("export", "rankvr-index", "--out", "vectors.parquet")
    assert len(pd.read_parquet("vectors.parquet")) == 8
    assert "another model" in run.fails("search", "rankvr-index", "--text", "x", "--run", "unfinished-run")
    Path("more").mkdir()
    Path("data/images/3.jpg").rename("more/3.jpg")
    assert "holds 9 pictures, of which 1 were" in run("index", "rankvr-run", "more", "--out", "rankvr-index")


def test_an_unfinished_stored_run_says_why_it_cannot_resume(run):
    unpack("unfinished")
    before = Run("unfinished-run").checkpoint.read_bytes()
    for flags in (["--ckpt_path", "unfinished-run"], ["--config", "unfinished-run/config.yaml"]):
        assert "0.1.0. It cannot be resumed" in run.fails("fit", *flags)
    assert Run("unfinished-run").checkpoint.read_bytes() == before


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_config_still_trains(run, name):
    unpack(name)
    flags = ["--trainer.default_root_dir", "anew", "--trainer.max_epochs", 1, "--trainer.callbacks", "[]"]
    assert "Report" in run("fit", "--config", f"{name}-run/config.yaml", *flags)
