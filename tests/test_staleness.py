"""Old results are never passed off as current."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from eigenlens.workflows import identity
from tests import tiny
from tests.running import results
from tests.test_training import Crash


def same_size_other_picture(root):
    for path in root.glob("images/*.png"):  # a PNG ends where its data does, so padding is harmless
        size = path.stat().st_size
        Image.new("RGB", (8, 8), (int(path.stem), 0, 0)).save(path)
        path.write_bytes(path.read_bytes().ljust(size, b"\0"))


def other_labels(root):
    pd.read_csv(path := root / "sketches/train.csv").assign(labels=["a", "b"] * 8).to_csv(path, index=False)


@pytest.mark.parametrize("edit", [same_size_other_picture, other_labels])
def test_edited_data_is_another_run(run, data, edit):
    root = shutil.copytree(data / "scenes", Path("own"))
    folder = run.experiment("sketches", "--data.root", "own/sketches")
    arguments = run.arguments("sketches", "--data.root", "own/sketches", "--trainer.default_root_dir", folder)
    assert "already finished" in run(*arguments)
    before = (folder / "results.json").read_bytes()
    edit(root)
    assert "the data's content" in run.fails(*arguments)
    run("test", "--ckpt_path", folder / "checkpoints/last.ckpt", "--trainer.precision", 32)
    assert (folder / "results.json").read_bytes() == before


def test_edited_regions_and_edited_backbone_files_are_another_run(run, data):
    root, name = shutil.copytree(data / "precomp", Path("own")), tiny.clip(Path("clip"))
    flags = ["--data.root", root, "--model.backbone.name", name]
    arguments = run.arguments(
        "regions_sagat", *flags, "--trainer.default_root_dir", run.experiment("regions_sagat", *flags)
    )
    tiny.clip(Path("clip"), seed=1)
    assert "the backbone's files" in run.fails(*arguments)
    (root / "train_ims.npy").write_bytes((root / "train_ims.npy").read_bytes()[:-4] + bytes(4))
    assert "the data's content" in run.fails(*arguments)


def test_editing_a_file_that_a_users_loss_imports_is_another_run(run, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    Path("deep").mkdir()
    Path("deep/constants.py").write_text("FACTOR = 1")
    Path("helping.py").write_text(
        "def factor():\n    from deep import constants\n    return constants.FACTOR"
    )
    Path("importing.py").write_text(
        "import helping\nfrom eigenlens.losses import InfoNCE\n"
        "class Scaled(InfoNCE):\n    def rows(self, step):\n"
        "        return super().rows(step) * helping.factor()"
    )
    flags = ["--model.losses", "{a: {class_path: importing.Scaled}}"]
    arguments = run.arguments(
        "triplets", *flags, "--trainer.default_root_dir", run.experiment("triplets", *flags)
    )
    assert "already finished" in run(*arguments)
    Path("deep/constants.py").write_text("FACTOR = 2")
    assert "the code of importing.Scaled" in run.fails(*arguments)


def test_an_unfinished_checkpoint_says_so(run, data, monkeypatch):
    monkeypatch.setattr(Crash, "step", 4)
    flags = ["--trainer.max_epochs", 15, "--trainer.callbacks", "[{class_path: tests.test_training.Crash}]"]
    with pytest.raises(ConnectionAbortedError):
        run(*run.arguments("triplets", *flags, "--trainer.default_root_dir", "killed"))
    for command in (
        ["audit", "killed"],
        ["index", "killed", data / "scenes/images", "--out", "index"],
        ["test", "--ckpt_path", "killed", "--trainer.default_root_dir", "tested"],
    ):
        run(*command)
        assert "unfinished run: it was saved at step 3 of 45" in run.notes
    assert results("tested")["protocol"]["unfinished"] == "saved at step 3 of 45"
    run("audit", run.experiment("triplets"))
    assert "unfinished" not in run.notes


def test_search_says_when_the_photos_have_moved_or_changed_and_takes_their_new_place(run, tiny_clip):
    for name in ("a", "sub/b"):
        tiny.picture(Path(f"photos/{name}.png"))
    run("index", tiny_clip, "photos", "--out", "index")
    Path("photos").rename("moved")
    run("search", "index", "--text", "red")
    assert "is gone. If the pictures have moved, pass their new folder with --images" in run.notes
    printed = run("search", "index", "--text", "red", "--images", "moved")
    assert [Path(line.split()[-1]).exists() for line in printed.splitlines()[1:]] == [True, True]
    assert not run.notes
    shutil.copy("moved/a.png", "moved/sub/b.png")
    run("search", "index", "--text", "red", "--images", "moved")
    assert "b.png has changed since it was indexed" in run.notes
    assert "does not hold" in run.fails("search", "index", "--text", "red", "--images", "index")


@pytest.mark.parametrize("lost", ["results.json", "report.html"])
def test_a_run_killed_at_its_very_end_is_finished_and_tidied_by_the_rerun(run, lost):
    folder = run.experiment("triplets", figures=True)
    before = results(folder)["metrics"]
    (folder / lost).rename(folder / f".{lost}.{'0' * 32}.partial")
    run(*run.arguments("triplets", "--trainer.default_root_dir", folder))
    assert (results(folder)["metrics"], (folder / "report.html").exists()) == (before, True)
    assert not list(folder.rglob("*.partial"))


def test_a_python_behind_a_link_is_not_the_users_own_code(tmp_path, monkeypatch):
    (real := tmp_path / "real").mkdir()
    (link := tmp_path / "link").symlink_to(real)
    (real / "its_library.py").write_text("version = 1")
    Path("linked_loss.py").write_text("import its_library")
    monkeypatch.setattr(identity.sysconfig, "get_path", lambda _: str(link))
    for folder in (link, Path.cwd()):
        monkeypatch.syspath_prepend(folder)
    before = identity._source_digest("linked_loss.Loss")
    (real / "its_library.py").write_text("version = 2")
    assert identity._source_digest("linked_loss.Loss") == before
