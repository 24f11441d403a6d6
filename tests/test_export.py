"""Exports, as other libraries load them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.numpy_helper import to_array
from PIL import Image

import eigenlens
from eigenlens.backbones import Blip2, OpenClip, Transformers
from eigenlens.backbones.open_clip import converting
from eigenlens.exporting import export_model
from eigenlens.models import ComposedRetriever, DualEncoder, MultimodalEmbedder, SketchTextRetriever
from eigenlens.search.gallery import Gallery
from tests import tiny, tiny_duals
from tests.running import results

ODD_TEXTS = [*tiny.TEXTS, "It's  <b>BIG</b> &amp; “blue”,\tÅngström_42", "красный 🚲 靴", "cafÃ©"]
WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(torch=None, eigenlens=None, transformers=None)
sys.path.insert(0, "out")
"""


def stirred(model):
    """As if it had been trained: a head starts at zero, which would hide its absence."""
    for weight in model.trained_parameters().values():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save("saved")
    return model.eval()


def without_torch(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH + code, *arguments], text=True)


MODELS = {
    "dual": lambda names: DualEncoder(OpenClip(names["OpenClip"], text_blocks=1), hidden=8),
    "composed": lambda names: ComposedRetriever(OpenClip(names["OpenClip"], fit="targetpad")),
    "sketch": lambda names: SketchTextRetriever(OpenClip(names["OpenClip"], image_blocks="all"), "concat", 8),
    "adapters": lambda names: ComposedRetriever(OpenClip(names["OpenClip"], taps=[0.5]), composer="combiner"),
    "layout": lambda names: SketchTextRetriever(OpenClip(names["OpenClip"], taps=[0.5], tap_grid=3)),
    "mmeb": lambda names: MultimodalEmbedder(OpenClip(names["OpenClip"])),
    "blip2": lambda names: ComposedRetriever(Blip2(names["Blip2"])),
    "clip": lambda _: DualEncoder(Transformers(tiny_duals.save("clip", Path("base")), 1, 1, lora_rank=2), 8),
    "siglip": lambda _: ComposedRetriever(Transformers(tiny_duals.save("siglip", Path("base")), 1, 1)),
    "resnet": lambda _: DualEncoder(
        OpenClip(tiny.clip(Path("base"), vision_cfg={"image_size": 32, "layers": [1] * 4, "width": 8})), 8
    ),
}


@pytest.mark.parametrize(
    "kind", [name if name == "sketch" else pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
def test_onnx_gives_the_models_scores_without_torch(backbones, items, kind):
    model = stirred(MODELS[kind](backbones))
    export_model("saved", "out", format="onnx")
    Image.new("RGB", (40, 30), "white").save("blank.png")
    files = [item.image for item in items]
    given = {"text": ODD_TEXTS, "image": (files * 2)[:9], "sketch": ["blank.png", *files, *files[:2]]}
    parts = {name: given[name] for name in model.towers("query")}
    code = "import encode, json; print(encode.scores(encode.encode_queries(**json.loads(sys.argv[1])), "
    code += "encode.encode_targets(image=sys.argv[2:])).tolist())"
    found = json.loads(without_torch(code, json.dumps(parts), *files))
    eigenlens.Index.build(model, files, "index")
    with model.inferring():
        expected = model.score(model.embed(*model.queries(**parts)), Gallery.read(Path("index")).embeddings)
    np.testing.assert_allclose(found, expected, atol=2e-5)
    assert str(Path(eigenlens.__file__).parent).encode() not in Path("out/query.onnx").read_bytes()


@pytest.mark.slow
def test_the_script_ranks_as_search_does_and_int8_nearly(run, data):
    folder, photos = run.experiment("pairs"), data / "scenes/images"
    run("index", folder, photos, "--out", "index", "--trainer.precision", 32)
    expected = json.loads(run("search", "index", "--text", "a red star", "--json", "--trainer.precision", 32))
    script = "runpy.run_path('out/encode.py', run_name='__main__')"
    run("export", folder, "--format", "onnx", "--out", "out")
    lines = without_torch(script, photos, "--text", "a red star").splitlines()
    assert [line.split()[1] for line in lines] == [hit["path"] for hit in expected]
    size = Path("out/target.onnx").stat().st_size
    run("export", folder, "--format", "onnx", "--int8", "--out", "out")
    assert Path("out/target.onnx").stat().st_size < 0.75 * size
    weights = [to_array(x) for x in onnx.load("out/target.onnx").graph.initializer]
    assert max(abs(x.astype(int)).max() for x in weights if x.dtype == np.int8) == 64  # no CPU overflows
    assert float(without_torch(script, photos, "--text", "a red star").split()[0]) == pytest.approx(
        expected[0]["score"], abs=0.03
    )


def test_open_clip_becomes_a_model_of_transformers_and_sentence_transformers(run, items):
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel, AutoProcessor

    folder = run.experiment("pairs_finetune", "--model.recipe.backbone_lr", 0.01)
    run("export", folder, "--format", "transformers", "--out", "out")
    assert "Checked" in run.notes
    model, texts, pictures = eigenlens.load(folder, precision=32), tiny.TEXTS, [Image.open(items[2].image)]
    expected = model.encode_queries(text=texts) @ model.encode_targets(image=pictures).T
    inputs = AutoProcessor.from_pretrained("out")(
        pictures, texts, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        logits = AutoModel.from_pretrained("out")(**inputs).logits_per_text
    np.testing.assert_allclose(logits * model.temperature, expected, atol=1e-4)
    theirs = SentenceTransformer("out", device="cpu")
    np.testing.assert_allclose(
        theirs.similarity(theirs.encode(texts), theirs.encode(pictures)), expected, atol=1e-4
    )
    assert f"| {results(folder)['metrics']['test/rsum']:.2f} |" in Path("out/README.md").read_text()


def test_an_export_that_differs_from_the_model_is_not_written(run, tiny_clip, monkeypatch):
    real = converting._renamed
    monkeypatch.setattr(
        converting,
        "_renamed",
        lambda weights: {name: x.flip(0) if "fc1" in name else x for name, x in real(weights).items()},
    )
    assert "does not give the model's vectors" in run.fails(
        "export", tiny_clip, "--format", "transformers", "--out", "out"
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("experiment", "flags", "cause"),
    [
        ("scenes_sagat", "--format onnx", "graph of its own"),
        ("scenes_fanoise", "--format onnx", "pictures of one size"),
        ("scenes_fanoise", "--format transformers", "Its formats: peft"),
        ("pairs", "--format transformers", "--format onnx"),
        ("pairs", "--int8", "Only ONNX"),
    ],
)
def test_a_format_that_cannot_hold_the_model_is_refused(run, experiment, flags, cause):
    folder = run.experiment(experiment, "--trainer.max_steps", 1)
    assert cause in run.fails("export", folder, *flags.split(), "--out", "out")


def test_a_vlms_adapter_passes_the_check(run):
    folder = run.experiment("scenes_fanoise", "--model.recipe.backbone_lr", 0.01)
    assert "adapter_model.safetensors" in run("export", folder, "--out", "out")
