"""The commands and examples of the README and the docs, as they are written there."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import eigenlens
from eigenlens.backbones.open_clip import loading
from eigenlens.workflows.specs import read_spec
from tests import tiny
from tests.running import results

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
        return run(*arguments, *smaller[: {"fit": None, "audit": 2}.get(arguments[0], 0)])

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


@pytest.fixture
def examples(monkeypatch):
    """Writes the files that `extending.md` shows."""
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])  # the checkout has a `losses` too
    files = re.findall(
        r"`(\w+\.(?:py|yaml))`:\n\n```\w+\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL
    )
    assert len(files) == 7
    for name, text in files:
        Path(name).write_text(text)


def test_adding_a_loss_a_weigher_and_a_backbone(run, typed, examples):
    folders = [
        typed(line).split("Run folder: ")[1].splitlines()[0] for line in blocks("docs/extending.md", "sh")
    ]
    loss, weigher, backbone = (pd.read_csv(Path(folder, "metrics.csv")) for folder in folders)
    plain = pd.read_csv(
        Path(typed("eigenlens fit -c scenes_rankvr").split("Run folder: ")[1].splitlines()[0], "metrics.csv")
    )
    assert loss["train/focal"].max() > 0
    assert weigher["train/rcl"][0] != plain["train/rcl"][0]
    assert backbone["train/rcl"][0] == pytest.approx(plain["train/rcl"][0], rel=0.05)  # the same weights
    assert "--trust_checkpoint" in run.fails("audit", folders[2])
    run("audit", folders[2], "--trust_checkpoint")


def test_adding_a_dataset_and_a_model(run, data, tiny_clip, examples):
    for name in ("train/a_dog", "train/a_cat", "test/red", "test/blue"):
        tiny.picture(Path(f"own/{name}.jpg"))
    folder = run.experiment("pairs", "--data", "named.NamedFiles", "--data.root", "own")
    assert results(folder)["protocol"]["test"]["t2i_queries"] == 2
    settings = {"model.retriever.backbone.name": tiny_clip, "model.recipe.lr": 0.1}
    gated = eigenlens.fit(data / "scenes", config="gated.yaml", epochs=2, settings=settings)
    assert eigenlens.load(gated, trust=True).gate.abs().max() > 0.05


def test_the_python_pages_examples(data, tiny_clip, monkeypatch):
    table = pd.read_csv(data / "scenes/pairs/train.csv")
    frame = pd.DataFrame(
        {"filename": [f"{int(Path(name).stem)}.jpg" for name in table.image], "title": table.text}
    )
    for name in frame.filename:
        tiny.picture(Path("photos", name))
    monkeypatch.setattr(loading, "load", lambda *x, load=loading.load: load(tiny_clip, None, None, x[-1]))
    names = {"frame": frame}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert (names["texts"] @ names["photos"].T).shape == (1, 2)
    assert len(names["index"].paths) == 16


def test_the_search_pages_example(run):
    shutil.move(run.experiment("triplets"), "RUN")
    for name in ("shirt.jpg", "photos/a.jpg", "photos/b.jpg"):
        tiny.picture(Path(name))
    exec(blocks("docs/search.md", "python")[0], names := {})
    assert sorted(Path(hit.path).name for hit in names["hits"]) == ["a.jpg", "b.jpg"]


def test_the_export_pages_example(run):
    shutil.move(run.experiment("pairs"), "RUN")
    for name in "abc":
        tiny.picture(Path(f"photos/{name}.jpg"))
    index = eigenlens.Index.build("RUN", "photos", "index")
    run("export", "index", "--out", "x.npy")
    exec(blocks("docs/export.md", "python")[0], names := {})
    assert names["best"] == [hit.path for hit in index.search(text="a red shoe", top=2)]


def test_the_results_pages_commands_and_spec(run, typed, tiny_clip):
    for name in ("infonce", "rankvr"):
        typed(f"eigenlens fit data/scenes -c methods/{name} --trainer.default_root_dir runs/{name}")
    shutil.copytree("runs/rankvr", "RUN")
    rows = pd.read_csv("data/scenes/train.csv")
    rows.assign(**{x: "data/scenes/" + rows[x] for x in ("reference", "target")}).to_csv(
        "new.csv", index=False
    )
    for line in "".join(blocks("docs/results.md", "sh")).replace("30", "2").splitlines():
        run(*shlex.split(line)[1:])
    assert "kcl" in Path("compare.html").read_text()
    assert results("runs/longer")["protocol"]["steps"] == 2 * results("RUN")["protocol"]["steps"]
    assert "start" in results("runs/next")["protocol"]
    Path("spec.yaml").write_text(blocks("docs/results.md", "yaml")[0])
    assert read_spec(Path("spec.yaml")).search.space_of("RankVR").keys() == {
        "model.temperature",
        "model.losses.kcl.init_args.weight",
    }


def test_the_losses_work_without_the_framework():
    exec(blocks("docs/losses.md", "python")[0], names := {})
    assert names["delta"].shape == (64,)
    assert 1 < names["rank"] < 128


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_configs_exist(page):
    text = page.read_text()
    assert "@@" not in text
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
