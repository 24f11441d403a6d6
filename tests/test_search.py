"""From a trained run to an index, a search, an export and a report."""

import json
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image

import eigenlens
from eigenlens.evaluation import embed_split
from eigenlens.workflows import Index, Job
from tests import tiny
from tests.running import MODULES


@pytest.mark.parametrize("experiment", [*MODULES, "cirr_rankvr_blip2", "mmeb_clip"])
def test_search_ranks_as_evaluation_does(run, experiment):
    scenes = ["--data.root", run.data / "scenes/mmeb", "--model.backbone.fit", "crop"] * (
        experiment == "mmeb_clip"
    )
    folder = run.experiment(experiment, *scenes, *["--model.shortlist", 4] * ("sagat" in experiment))
    data = Job.from_arguments(["test", "--ckpt_path", str(folder)]).data
    evaluation = embed_split(eigenlens.load(folder, precision=32), *data.splits.values())
    task = next(task for task in evaluation.split.tasks if task.gallery[0].image)
    Path("images").mkdir()
    for item in task.gallery:
        Path("images", Path(item.image).name).symlink_to(item.image)
    flags = ["--trainer.precision", "32"]
    text = ["--text", task.gallery[0].text] if experiment == "mmeb_clip" else []
    run("index", folder, "images", "--out", "index", *text, *flags)
    index = Index.open("index", precision=32)
    with torch.inference_mode():
        ranked = evaluation.top(task, 6)
    for (query, *_), expected in list(zip(task.questions, ranked, strict=True))[:3]:
        parts = {"image": query.image, "text": query.text, "sketch": query.sketch and query.sketch.file}
        hits = index.search(**parts, top=6)
        assert [Path(hit.path).name for hit in hits] == [Path(item.image).name for item, _ in expected]
        assert [hit.score for hit in hits] == pytest.approx([score for _, score in expected], abs=1e-5)
    typed = [word for part, value in parts.items() if value for word in (f"--{part}", value)]
    assert json.loads(run("search", "index", *typed, "--top", 6, "--json", *flags)) == [
        hit._asdict() for hit in hits
    ]


@pytest.fixture
def indexed(run):
    for name in ("a.jpg", "b.PNG", "sub/<b>c.webp", ".hidden/d.jpg"):
        tiny.picture(Path("images", name))
    for name in ("._a.jpg", ".DS_Store", "Thumbs.db"):
        Path("images", name).write_bytes(b"junk")
    folder = run.experiment("pairs_finetune", "--model.recipe.backbone_lr", 0.01)
    assert "holds 3 pictures, of which 3" in run(
        "index", folder, "images", "--out", "index", "--trainer.precision", 32
    )
    return folder


def test_indexing_again_encodes_only_what_changed(run, indexed):
    assert Index.build(indexed, "images", "index").changes == (0, 0, 0)
    Image.new("RGB", (9, 9), "red").save("images/a.jpg")
    Path("images/b.PNG").unlink()
    tiny.picture(Path("images/e.jpg"))
    updated, fresh = (Index.build(indexed, "images", out, precision=32) for out in ("index", "new"))
    assert (updated.changes, fresh.changes) == ((2, 1, 0), (3, 0, 0))
    assert dict(updated.search(text="red")) == pytest.approx(dict(fresh.search(text="red")), abs=1e-5)


def test_an_index_refuses_another_model_and_outlives_its_run(run, indexed):
    other, before = run.experiment("pairs_finetune"), Path("index/index.pt").read_bytes()
    assert "another model" in run.fails("search", "index", "--text", "red", "--run", other)
    assert "another model" in run.fails("search", "index", "--text", "red", "--model.backbone.fit", "pad")
    assert "another model" in run.fails("index", other, "images", "--out", "index")
    assert Path("index/index.pt").read_bytes() == before
    shutil.move(indexed, "moved")
    assert len(run("search", "index", "--text", "red").splitlines()) == 4
    assert len(run("search", "index", "--text", "red", "--run", "moved").splitlines()) == 4


def test_bad_input_to_index_and_search(run, indexed):
    assert "has text, but this one has sketch" in run.fails("search", "index", "--sketch", "images/a.jpg")
    Image.new("1", (10_000, 10_000)).save("bomb.png")
    assert "89,478,485 pixels" in run.fails("search", "index", "--image", "bomb.png")
    assert "nothing" in run.fails("search", "index")
    assert "no index" in run.fails("search", "images", "--text", "x")
    assert "no pictures" in run.fails("index", indexed, "nowhere", "--out", "index")
    Path("images/broken.jpg").touch()
    assert "broken.jpg: empty" in run.fails("index", indexed, "images", "--out", "index")
    assert "holds 3" in run("index", indexed, "images", "--out", "index", "--skip_unreadable")
    torch.save({"paths": Path("an object")}, "index/index.pt")
    assert "plain data" in run.fails("search", "index", "--text", "x")
    torch.save({"paths": []}, "index/index.pt")
    assert "not an eigenlens index" in run.fails("search", "index", "--text", "x")


def test_the_search_page_is_self_contained_and_keeps_text_as_text(run, indexed):
    run("search", "index", "--text", "<script>alert(1)</script>", "--html", "page.html")
    page = BeautifulSoup(Path("page.html").read_text(), "html.parser")
    assert not page.find("script")
    assert "<script>alert(1)</script>" in page.text
    assert "sub/<b>c.webp" in page.text
    assert [image["src"][:15] for image in page("img")] == ["data:image/jpeg"] * 3


def test_exports_hold_what_search_uses(run, indexed):
    index = Index.open("index", precision=32)
    for source, out in (("index", "x.npy"), ("index", "x.parquet"), (indexed, "clip")):
        run("export", source, "--out", out)
    vectors, table = np.load("x.npy"), pd.read_parquet("x.parquet")
    assert list(pd.read_csv("x.paths.csv").path) == list(table.path) == index.paths
    assert np.array_equal(np.stack(table.embedding), vectors)
    scores = dict(zip(index.paths, vectors @ index.embed(text="red"), strict=True))
    assert dict(index.search(text="red")) == pytest.approx(scores, abs=1e-6)

    model, _, preprocess = open_clip.create_model_and_transforms("local-dir:clip")
    pixels = torch.stack([preprocess(Image.open(path)) for path in index.paths])
    with torch.no_grad():
        stock = (
            model.encode_image(pixels, normalize=True)
            @ model.encode_text(open_clip.get_tokenizer("local-dir:clip")(["red"]), normalize=True)[0]
        )
    assert stock.tolist() == pytest.approx(list(scores.values()), abs=1e-5)
    assert "image_head, text_head" in run.fails("export", run.experiment("pairs"), "--out", "heads")


def test_the_report_marks_right_and_wrong(run):
    folder = run.experiment("scenes_rankvr", figures=True)
    page = BeautifulSoup((folder / "report.html").read_text(), "html.parser")
    assert [image["alt"] for image in page(class_="figure")] == ["curves", "noise", "spectra"]
    assert all(image["src"].startswith("data:") for image in page("img"))
    examples = page(class_="cards")
    assert len(examples) == 8
    for example in examples:
        assert len(example(class_="right")) + len(example(class_="wrong")) == 5
        assert len(example(class_="right")) + ("Missed answer" in example.text) == 1


@pytest.mark.parametrize("experiment", MODULES[1:])
def test_the_audit_serves_every_module(run, experiment):
    folder = run.experiment(experiment, "--data.noise_ratio", 0.5)
    assert "AUC" in run("audit", folder)
    table = pd.read_csv(folder / "audit.csv")
    assert table.injected.count() == len(table) // 2
    assert table.target.notna().all()
