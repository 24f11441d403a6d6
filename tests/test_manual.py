"""The commands and examples of the README and the docs, as they are written there."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import tiny
from tests.running import results

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def typed(run, data, tiny_clip):
    """Runs a line with a tiny backbone and a small Scenes in place of the real ones."""
    shutil.copytree(data / "scenes", "data/scenes")

    def run_line(line):
        arguments = shlex.split(line, comments=True)[1:]
        smaller = [
            "--model.backbone.name",
            tiny_clip,
            "--trainer.max_epochs",
            1,
            "--trainer.log_every_n_steps",
            1,
        ]
        return run(*arguments, *smaller * (arguments[0] == "fit"))

    return run_line


def test_the_readmes_commands(typed):
    demo = subprocess.check_output(["make", "-n", "-C", ROOT, "demo"], text=True)
    assert "recall@1" in typed(re.search(r"eigenlens fit.*", demo)[0])
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    printed = [typed(line) for line in lines if line.startswith("eigenlens ")]
    assert len(printed) >= 4
    assert "score" in printed[-1]
    exec(blocks("README.md", "python")[0], names := {})
    assert len(names["hits"]) == 10


def test_adding_a_loss_and_a_dataset(run, typed, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])  # the checkout has a `losses` too
    loss, dataset = blocks("docs/extending.md", "python")
    for name, text in (
        ("losses.py", loss),
        ("named.py", dataset),
        ("focal.yaml", blocks("docs/extending.md", "yaml")[0]),
    ):
        Path(name).write_text(text)
    typed(blocks("docs/extending.md", "sh")[0])
    assert pd.read_csv(next(Path("runs").glob("*/metrics.csv")))["train/focal"].max() > 0
    for name in ("train/a_dog", "train/a_cat", "test/red", "test/blue"):
        tiny.picture(Path(f"own/{name}.jpg"))
    folder = run.experiment("pairs", "--data", "named.NamedFiles", "--data.root", "own")
    assert results(folder)["protocol"]["test"]["t2i_queries"] == 2


def test_the_losses_work_without_the_framework():
    exec(blocks("docs/losses.md", "python")[0], names := {})
    assert names["delta"].shape == (64,)
    assert 1 < names["rank"] < 128


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_configs_exist(page):
    text = page.read_text()
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", text)):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
    assert [
        name for name in re.findall(r"experiments/[\w/]+\.yaml", text) if not (ROOT / name).exists()
    ] == []
