"""Sketches, their augmentation, and TASK-former's fusion and losses."""

import math
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn.functional import normalize

from eigenlens.backbones import OpenClip
from eigenlens.core.records import Item, Sample, Sketch
from eigenlens.core.sketches import Sketchbook
from eigenlens.core.tracing import trace
from eigenlens.datamodules import COCOSketches, Flickr8kSketches, Sketches
from eigenlens.datamodules.loading.sketching import SketchAugmentation
from eigenlens.losses import AsymmetricLabels, Captioning, Context, Step
from eigenlens.models import SketchTextRetriever
from tests.running import results


def drawing(name, size=(60, 60), paper="white", offset=0):
    image = Image.new("RGBA", size, paper)
    ImageDraw.Draw(image).line([(1, 5 + offset), (30, 15 + offset), (58, 2 + offset)], "black", 2)
    image.save(name)
    return Sketch(name)


def embed(model, *items):
    return model.embed("query", items).vectors


@pytest.mark.parametrize("fusion", ["sum", "max", "concat"])
def test_fusion_and_absent_parts(tiny_clip, fusion):
    model, sketch = SketchTextRetriever(OpenClip(tiny_clip), fusion=fusion), drawing("ink.png")
    Image.new("RGB", (40, 30), "white").save("blank.png")
    drawn, written, both = embed(
        model, Item(sketch=sketch), Item(text="a dog"), Item(text="a dog", sketch=sketch)
    )
    torch.testing.assert_close(
        both, normalize(drawn.maximum(written) if fusion == "max" else drawn + written, dim=0)
    )
    torch.testing.assert_close(drawn, model.embed("target", [Item("ink.png")]).vectors[0])
    absent = embed(
        model, Item(text="", sketch=sketch), Item(text="a dog", sketch=Sketch("blank.png")), Item(text="")
    )
    torch.testing.assert_close(absent, torch.stack([drawn, written, 0 * both]))


def test_a_transparent_or_wide_sketch_is_the_same_ink_on_white_paper(tiny_clip):
    sketches = (
        drawing("square.png", offset=20),
        drawing("clear.png", paper=(0, 0, 0, 0), offset=20),
        drawing("wide.png", (60, 20)),
    )
    vectors = embed(SketchTextRetriever(OpenClip(tiny_clip)), *(Item(sketch=sketch) for sketch in sketches))
    torch.testing.assert_close(vectors, vectors[:1].expand(3, -1))


def test_a_traced_sketch_outlines_the_subject_in_few_strokes():
    photo = Image.new("RGB", (200, 200), (90, 160, 90))
    ImageDraw.Draw(photo).ellipse((50, 50, 150, 150), "red")
    photo.save("photo.png")
    strokes = trace("photo.png")
    radii = np.linalg.norm(np.concatenate(strokes) - 0.5, axis=1)
    assert 1 <= len(strokes) <= 8
    assert np.abs(radii - 0.25).max() < 0.05


@pytest.mark.parametrize("traced", [False, True])
def test_stroke_dropout_removes_ink(data, traced):
    file = str(data / "scenes" / ("images" if traced else "drawings") / "00000.png")
    ink = [(np.asarray(Sketchbook().draw(Sketch(file, traced, keep))) < 200).sum() for keep in (0.2, 0.6, 1)]
    assert 0 < ink[0] < ink[1] < ink[2]


def test_query_dropout_never_takes_both_parts():
    augment, rng = SketchAugmentation(sketch_dropout=0.2, text_dropout=0.3), np.random.default_rng(0)
    sample = Sample(Item(text="a b", sketch=Sketch("s.png")), Item("i.png"))
    queries = [augment(sample, rng).query for _ in range(2000)]
    shares = {
        key: count / 2000 for key, count in Counter((bool(q.sketch), bool(q.text)) for q in queries).items()
    }
    assert shares == pytest.approx({(True, True): 0.5, (False, True): 0.2, (True, False): 0.3}, abs=0.04)
    assert 0.6 <= min(query.sketch.keep for query in queries if query.sketch) < 0.62


def step_of(sketches, texts, images):
    step = Step.from_vectors(normalize(sketches + texts, dim=1), images)
    step.extras = {"query_sketch": sketches, "query_text": texts}
    return step


def test_the_label_loss_is_the_asymmetric_loss_over_the_given_vectors():
    labels, loss = [("a",), ("a", "c"), ("b",)], AsymmetricLabels(hidden=8)
    loss.build(Context(4, [Sample(Item(), Item(), labels=row) for row in labels]))
    vectors = normalize(torch.randn(3, 3, 4), dim=2)
    vectors[0, 1] = 0
    terms = []
    for vector, row in zip(vectors.flatten(0, 1), labels * 3, strict=True):
        for label, p in zip("abc", loss.head(2 * vector).sigmoid().tolist(), strict=True):
            shifted = max(p - 0.05, 0)
            term = -(1 - p) * math.log(p) if label in row else -(shifted**4) * math.log(1 - shifted)
            terms += [term] if vector.any() else []
    assert loss(step_of(*vectors)).item() == pytest.approx(np.mean(terms), rel=1e-4)


def test_the_decoder_learns_to_write_each_caption_without_the_texts_vector():
    texts, loss = ["a red dog", "a blue cat sleeps", "fish"], Captioning(layers=1, heads=2, width=32)
    loss.build(Context(8, [Sample(Item(text=text), Item()) for text in texts]))
    sketches, written, images = normalize(torch.randn(3, 3, 8), dim=2)
    written.requires_grad_()
    optimizer = torch.optim.Adam(loss.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        loss(step_of(sketches, written, images)).backward()
        optimizer.step()
    assert loss.generate(sketches) == loss.generate(images) == texts
    assert written.grad is None


def test_labels_and_the_sketches_origin(data):
    coco, flickr = (
        COCOSketches(root=str(data / "coco")),
        Flickr8kSketches(root=str(data / "flickr8k"), label_words=50),
    )
    for dataset in (coco, flickr):
        dataset.setup("fit")
    assert [sample.labels for sample in coco.samples[::5]] == [
        ("cat", "dog"),
        ("cat", "dog"),
        ("cat",),
        ("cat", "dog"),
        (),
    ]
    assert [coco.protocol()[split]["sketches"] for split in ("val", "test")] == ["synthetic", "human"]
    assert flickr.protocol()["test"]["sketches"] == "synthetic"
    assert "dog" in flickr.samples[0].labels
    assert "and" not in flickr.samples[0].labels


def test_a_folder_of_own_sketches_replaces_the_traced_ones(data):
    table = pd.read_csv(data / "scenes/sketches/train.csv")
    shutil.copytree(data / "scenes", "own")
    table.drop(columns="sketch").to_csv("own/sketches/train.csv", index=False)
    own = Sketches(root="own/sketches", sketch_folder="../drawings")
    own.setup("fit")
    assert [Path(s.query.sketch.file).resolve() for s in own.samples] == [
        (own.root / f).resolve() for f in table.sketch
    ]


def test_the_studies_end_at_the_ordinary_figures(run):
    folder = run.experiment("scenes_taskformer", "--data.studies", "true", command="test", figures=True)
    table = pd.read_csv(folder / "completeness.csv").set_index(["study", "percent_kept"])["recall@5"]
    metrics = results(folder)["metrics"]
    assert len(table) == 11
    assert table["strokes", 100] == table["words", 100] == metrics["test/recall@5"]
    assert table["words", 0] == metrics["test/sketch_only_recall@5"]
    assert (folder / "figures/completeness.png").exists()


def test_a_checkpoint_is_tested_on_another_dataset(run, data):
    path = run.experiment("flickr8k_taskformer") / "checkpoints/last.ckpt"
    printed = run(
        "test",
        "--ckpt_path",
        path,
        "--config",
        "experiments/sketches.yaml",
        "--data.root",
        data / "scenes/sketches",
    )
    assert "test/sketch_only_recall@1" in printed
    assert "test sketches: human" in printed


def test_the_users_labels_are_used_and_caption_words_only_stand_in_for_none(data):
    table = pd.read_csv(shutil.copytree(data / "scenes", Path("own")) / "sketches/train.csv")
    for kept, expected in (
        (table.assign(labels="mine; too"), {"mine", "too"}),
        (table.assign(labels="", text="a Dog"), {"dog"}),
    ):
        kept.to_csv("own/sketches/train.csv", index=False)
        (own := Sketches("own/sketches", label_words=200)).setup("fit")
        assert {label for sample in own.samples for label in sample.labels} == expected


def test_sketches_without_texts_train_and_the_terms_left_out_are_named(run, data):
    for path in shutil.copytree(data / "scenes", Path("own")).glob("sketches/*.csv"):
        pd.read_csv(path)[["image", "sketch"]].to_csv(path, index=False)
    folder = run.experiment("sketches", "--data.root", "own/sketches", "--data.noise_ratio", 0.5)
    assert "`labels` is left out: there are no labels" in run.notes
    assert "`caption` is left out: there are no texts" in run.notes
    assert list(pd.read_csv(folder / "metrics.csv").filter(like="train/")) == [
        "train/loss",
        "train/contrastive",
    ]
    assert not any("text_only" in name for name in results(folder)["metrics"])
