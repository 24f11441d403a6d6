"""The Python names."""

import pickle
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import datasets
import grimp
import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from PIL import Image

import eigenlens
from eigenlens.backbones import OpenClip, backbone_settings
from eigenlens.core.records import Item, Regions, Sample, Sketch
from eigenlens.core.samples import Samples
from eigenlens.datamodules import Pairs
from eigenlens.lightning_modules import Contrastive
from tests.running import results

COLUMNS = {"image": "Foto", "text": "Titel"}


@pytest.fixture
def frame(data):
    tables = [pd.read_csv(data / f"scenes/pairs/{split}.csv") for split in ("train", "val", "test")]
    table = pd.concat(tables, ignore_index=True)
    return pd.DataFrame({"Foto": table.image.str.removeprefix("../images/"), "Titel": table.text, "Preis": 3})


@pytest.fixture
def fit(tiny_clip):
    quick = {
        "backbone": tiny_clip,
        "epochs": 2,
        "precision": 32,
        "quiet": True,
        "settings": {"trainer.callbacks": []},
    }
    return lambda table, **options: eigenlens.fit(table, **quick | options)


def test_from_a_dataframe_to_a_model_and_its_vectors(fit, frame, data):
    run = fit(frame, columns=COLUMNS, images=data / "scenes/images", out="runs/mine")
    assert run.metrics == results("runs/mine")["metrics"]
    model, path = eigenlens.load(run, precision=32), data / "scenes/images/00000.png"
    texts = model.encode_queries(text=frame.Titel)
    photos = model.encode_targets(image=[path, str(path), path.read_bytes(), Image.open(path)])
    assert (texts.shape, texts.dtype, photos.shape) == ((80, 32), np.float32, (4, 32))
    np.testing.assert_allclose(np.linalg.norm(texts, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(photos, model.encode_queries(image=path).repeat(4, axis=0), atol=1e-6)
    assert (
        eigenlens.evaluate(run, precision=32).metrics.items() < run.metrics.items()
    )  # from the run's own copy
    audited = eigenlens.audit(run).rows.sort_values("row", ignore_index=True)
    assert audited[["row", "split"]].equals(
        pd.read_csv("runs/mine/split.csv").astype(audited[["row", "split"]].dtypes)
    )


def test_a_file_a_dataframe_and_a_dataset_with_embedded_pictures_are_one_run(fit, frame, data):
    folder = data / "scenes/images"
    frame.to_csv("table.csv", index=False)
    first = fit("table.csv", columns=COLUMNS, images=folder)
    embedded = frame.assign(
        Foto=[{"bytes": (folder / name).read_bytes(), "path": None} for name in frame.Foto]
    )
    dataset = datasets.Dataset.from_pandas(embedded).cast_column("Foto", datasets.Image())
    assert fit(frame, columns=COLUMNS, images=folder).path == fit(dataset, columns=COLUMNS).path == first.path
    own = fit(dataset, columns=COLUMNS, out="own")
    assert own.metrics == first.metrics
    assert eigenlens.evaluate(own, precision=32).metrics.items() < own.metrics.items()


def test_evaluate_keeps_each_querys_rank(tiny_clip, frame, data):
    table = frame.drop_duplicates("Foto")
    result = eigenlens.evaluate(
        tiny_clip, table, columns=COLUMNS, images=data / "scenes/images", precision=32
    )
    model = eigenlens.load(tiny_clip, precision=32)
    photos = model.encode_targets(image=[data / "scenes/images" / name for name in table.Foto])
    scores = model.encode_queries(text=table.Titel) @ photos.T
    expected = (scores >= scores.diagonal()[:, None]).sum(axis=1)
    assert result.ranks["t2i_"].rank.tolist() == expected.tolist()
    assert result.metrics["test/t2i_recall@5"] == pytest.approx(100 * np.mean(expected <= 5))


def test_an_untrained_backbone_is_evaluated_on_triplets_as_the_command_does(run, tiny_clip, data):
    command = results(run.experiment("triplets", "--model.backbone.fit", "crop", command="test"))["metrics"]
    assert eigenlens.evaluate(tiny_clip, data / "scenes", precision=32).metrics == command


def test_a_module_from_a_plain_trainer_is_saved_loaded_and_indexed(tiny_clip, data):
    module, photos = Contrastive(OpenClip(tiny_clip, text_blocks=1), hidden=8), data / "scenes/images"
    before = module.retriever.encode_queries(text="a red star")
    (trainer := Trainer(max_epochs=2, accelerator="cpu", enable_progress_bar=False)).fit(
        module, Pairs(data / "scenes/pairs")
    )
    after = module.retriever.encode_queries(text="a red star")
    assert np.abs(after - before).max() > 1e-3
    module.save("saved")
    hits = eigenlens.Index.build(module.retriever, photos, "index").search(text="a red star")
    assert eigenlens.Index.open("index", precision=32).search(text="a red star") == hits
    for source in ("saved", trainer.checkpoint_callback.best_model_path):
        np.testing.assert_allclose(
            eigenlens.load(source, precision=32).encode_queries(text="a red star"), after, atol=1e-6
        )
        assert (
            eigenlens.Index.build(source, photos, "index", precision=32).changes.encoded == 0
        )  # the same model
    assert trainer.test(module, Pairs(data / "scenes/pairs"), verbose=False)[0]["test/rsum"] == pytest.approx(
        eigenlens.evaluate("saved", data / "scenes/pairs", precision=32).metrics["test/rsum"]
    )


def test_search_takes_batches_and_pictures_in_memory_and_never_returns_the_query(tiny_clip, data):
    paths = sorted(data.glob("scenes/images/*"))[:5]
    index = eigenlens.Index.build(tiny_clip, paths, "index", precision=32)
    alone = [index.search(text=text, top=3) for text in ("red", "a star")]
    for one, many in zip(alone, index.search_many(text=["red", "a star"], top=3), strict=True):
        assert dict(one) == pytest.approx(dict(many), abs=1e-5)
    similar = index.search(image=paths[0].read_bytes())
    assert sorted(hit.path for hit in similar) == list(map(str, paths[1:]))
    assert dict(index.search(image=Image.open(paths[0]))) == pytest.approx(
        dict(similar) | {str(paths[0]): 1}, abs=1e-5
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.encode_queries(), "has text, but this one has nothing"),
        (lambda model: model.encode_queries(text=[1]), "must be a string"),
        (lambda model: model.encode_targets(image=["no.png"]), "no.png: missing"),
        (lambda model: model.encode_targets(image=[b"junk"]), "not an image"),
        (lambda model: model.encode_targets(image=[np.zeros((3, 3))]), "a path, bytes or a PIL image"),
        (lambda _: eigenlens.load("runs/nothing.ckpt"), "no run, checkpoint or model"),
        (lambda _: eigenlens.fit([1, 2]), "not a list"),
        (lambda _: eigenlens.fit(pd.DataFrame({"a": [1], "b": [2]})), "headings are: `a`, `b`"),
    ],
)
def test_a_wrong_call_is_named(tiny_clip, call, message):
    with pytest.raises(eigenlens.InputError, match=message):
        call(eigenlens.load(tiny_clip))


def test_a_backbones_name_chooses_its_class(backbones, tiny_clip):
    assert backbone_settings("ViT-B-16:laion400m_e32")["init_args"] == {
        "name": "ViT-B-16",
        "pretrained": "laion400m_e32",
    }
    assert backbone_settings("ViT-B-32")["init_args"]["pretrained"] == "openai"
    assert backbone_settings(tiny_clip.removeprefix("local-dir:"))["init_args"] == {"name": tiny_clip}
    kinds = [type(eigenlens.load(backbones[name])).__name__ for name in ("OpenClip", "Blip2", "VLM")]
    assert kinds == ["DualEncoder", "ComposedRetriever", "MultimodalEmbedder"]


def test_a_collator_is_picklable_and_holds_no_weights(backbones, data):
    items = [Item(str(data / "scenes/images/00000.png"), "red")]
    for name in ("OpenClip", "Blip2", "VLM"):
        collate = eigenlens.load(backbones[name]).collator("target")
        pickled = pickle.dumps(collate)
        assert b"Parameter" not in pickled
        torch.testing.assert_close(
            pickle.loads(pickled)(items)["image"].raw.values, collate(items)["image"].raw.values
        )


@pytest.mark.parametrize("seed", range(3))
def test_samples_in_arrays_are_the_samples_that_went_in(seed):
    rng = np.random.default_rng(seed)

    def item():
        choices = (
            [None, "a.png", "caf\udce9.png"],
            [None, "", "é"],
            [None, Regions("x.npy", 3)],
            [None, Sketch("a.png", True)],
        )
        return Item(*(options[rng.integers(len(options))] for options in choices))

    rows = [
        Sample(
            item(),
            item(),
            row,
            ("é", "b")[: rng.integers(3)],
            (item(), item())[: rng.integers(3)],
            "s",
            "g" * (row % 2),
        )
        for row in range(40)
    ]
    samples, kept = pickle.loads(pickle.dumps(Samples.of(rows))), rng.random(40) < 0.5
    assert list(samples) == rows
    assert (samples[-1], list(samples.where(kept))) == (
        rows[-1],
        [row for row, keep in zip(rows, kept, strict=True) if keep],
    )
    assert list(samples.distinct("query")) == list(dict.fromkeys(row.query for row in rows))
    uses = [any("a.png" in item.files() for item in row.items()) for row in rows]
    assert samples.uses(np.array([samples.addresses().index("a.png")])).tolist() == uses


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "from eigenlens import load, Index; import eigenlens.losses",
            "lightning open_clip transformers peft sklearn cv2 pandas",
        ),
        ("from eigenlens import fit, evaluate, audit", "open_clip peft sklearn cv2"),
    ],
)
def test_heavy_libraries_are_imported_only_by_what_uses_them(code, absent):
    code += f"; import sys; print([name for name in {absent.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_import_is_declared():
    root = Path(__file__).parents[1]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    lines = [
        *project["dependencies"],
        *(x for name in ("app", "faiss", "onnx") for x in project["optional-dependencies"][name]),
    ]
    declared = {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in lines}
    imported = grimp.build_graph("eigenlens", include_external_packages=True, cache_dir=None).modules
    outside = {
        name for name in imported if not name.startswith("eigenlens") and name not in sys.stdlib_module_names
    }
    owners = {
        name: {x.lower().replace("_", "-") for x in names} for name, names in packages_distributions().items()
    }
    outside.remove("imaging")  # an export's own copy, beside its script
    assert len(outside) > 15
    assert [name for name in outside if not owners[name] & declared] == []
