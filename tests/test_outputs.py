"""No command loses a file of the user's."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eigenlens import Index
from tests import tiny


@pytest.fixture
def trained(run):
    for name in ("photos/a.png", "photos/b.png", "photos/new/c.png", "others/d.png"):
        tiny.picture(Path(name))
    folder = run.experiment("pairs_finetune")
    run("index", folder, "photos", "--out", "index")
    return folder


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("export index --out train.parquet", "train.parquet"),
        ("export index --out x.npy", "x.paths.csv"),
        ("export RUN --out model", "model/open_clip_config.json"),
        ("search index --text red --html notes.html", "notes.html"),
        ("audit RUN --out audits", "audits/audit.csv"),
    ],
)
def test_only_our_own_unedited_output_is_replaced_unasked(run, trained, command, file):
    arguments, file = command.replace("RUN", str(trained)).split(), Path(file)
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    before = set(Path().rglob("*"))
    assert str(file) in run.fails(*arguments)
    assert (file.read_text(), set(Path().rglob("*"))) == ("mine", before)
    run(*arguments, "--overwrite")
    run(*arguments)
    file.write_bytes(edited := file.read_bytes() + b" and mine")
    assert "--overwrite" in run.fails(*arguments)
    assert file.read_bytes() == edited


def test_the_audit_of_other_rows_leaves_the_runs_own(run, data, trained):
    run("audit", trained)
    before = (trained / "audit.csv").read_bytes()
    table = shutil.copytree(data / "scenes", Path("other")) / "pairs/train.csv"
    pd.read_csv(table).head(20).to_csv(table, index=False)
    printed = run("audit", trained, "--data.root", "other/pairs")
    (other,) = trained.glob("audit-*/audit.csv")
    assert str(other) in printed
    assert (len(pd.read_csv(other)), (trained / "audit.csv").read_bytes()) == (20, before)


def test_another_folder_is_added_to_an_index_and_what_is_dropped_is_counted(run, trained):
    def names():
        return sorted(Path(path).name for path in Index.open("index").paths)

    assert "holds 3 pictures, of which 0" in run("index", trained, "photos/new", "--out", "index")
    assert "holds 4 pictures, of which 1" in run("index", trained, "others", "--out", "index")
    Path("others").rename("unmounted")
    Path("photos/b.png").unlink()
    assert "Dropped 1 " in run("index", trained, "photos", "--out", "index")
    assert names() == ["a.png", "c.png", "d.png"]
    assert "holds 3 pictures, of which 0" in run("index", trained, "unmounted", "--out", "index")
    run("index", trained, "photos/new", "--out", "index", "--overwrite")
    assert names() == ["c.png"]


def test_an_exported_model_is_a_folder_with_the_umasks_mode(run, trained):
    assert "names a file" in run.fails("export", trained, "--out", "model.onnx")
    assert not Path("model.onnx").exists()
    before = os.umask(0o027)
    try:
        run("export", trained, "--out", "model")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in Path("model").iterdir()} == {0o640}
    assert Path("model").stat().st_mode & 0o777 == 0o750


def test_fit_takes_over_no_folder_of_the_users_and_replaces_a_run_only_when_asked(run):
    arguments = run.arguments("triplets", "--trainer.callbacks", "[]", "--trainer.default_root_dir", "mine")
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    for flags in ([], ["--overwrite"]):
        assert "already has report.html" in run.fails(*arguments, *flags)
    Path("mine/report.html").rename("mine/notes.html")
    run(*arguments)
    assert "--overwrite" in run.fails(*arguments, "--trainer.max_epochs", 1)
    run(*arguments, "--trainer.max_epochs", 1, "--overwrite")
    assert pd.read_csv("mine/metrics.csv").step.max() == 2
    assert Path("mine/notes.html").read_text() == "mine"


def test_edited_predictions_are_kept(run, trained):
    arguments = ["predict", "--ckpt_path", trained, "--trainer.precision", 32]
    run(*arguments)
    run(*arguments)
    (trained / "predictions_test.jsonl").write_text("mine")
    assert "predictions_test.jsonl" in run.fails(*arguments)
    run(*arguments, "--overwrite")
    assert (trained / "predictions_test.jsonl").read_text() != "mine"
    assert (trained / "checkpoints/last.ckpt").exists()
