"""Backbones from transformers, against its own forward passes."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from torch.nn.functional import normalize

import eigenlens
from eigenlens.backbones import Transformers
from eigenlens.backbones.transformers import frozen
from eigenlens.core.hardware import has_cpu_bf16
from eigenlens.models import DualEncoder
from tests import tiny_duals
from tests.running import checkpoint, results
from tests.test_networks import encode
from tests.tiny import TEXTS

KINDS = ["clip", "siglip", "siglip2"]
TRAINING = {
    "frozen": {},
    "partly": {"image_blocks": 1, "text_blocks": 1},
    "fully": {"image_blocks": "all", "text_blocks": "all"},
    "lora": {"image_blocks": "all", "text_blocks": 1, "lora_rank": 2},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {kind: tiny_duals.save(kind, tmp_path_factory.mktemp(kind)) for kind in KINDS}


@torch.no_grad()
def stock(name, paths, texts):
    model, tokenizer = (
        hf.AutoModel.from_pretrained(name),
        hf.AutoTokenizer.from_pretrained(name, padding_side="right"),
    )
    processor = hf.AutoImageProcessor.from_pretrained(
        name, backend="torchvision" if model.config.model_type == "siglip2" else "pil"
    )
    length = model.config.text_config.max_position_embeddings
    ids = tokenizer(
        [text.lower().strip() for text in texts],
        padding="max_length",
        truncation=True,
        max_length=length,
        return_tensors="pt",
    )
    outputs = model(
        input_ids=ids.input_ids, **processor([Image.open(path) for path in paths], return_tensors="pt")
    )
    return normalize(outputs.image_embeds), normalize(outputs.text_embeds)


@pytest.mark.parametrize("tokens", [False, True])
@pytest.mark.parametrize("training", TRAINING)
@pytest.mark.parametrize("kind", KINDS)
def test_the_towers_match_transformers_with_and_without_the_cache(models, items, kind, training, tokens):
    ours = Transformers(models[kind], tokens=tokens, **TRAINING[training])
    expected = stock(models[kind], [item.image for item in items], [item.text for item in items])
    for tower, vectors in zip((ours.image, ours.text), expected, strict=True):
        torch.testing.assert_close(encode(tower, items).pooled, vectors, atol=2e-5, rtol=0)
        tower.fill_cache(items[1:], torch.device("cpu"))
        assert (tower.reader(items).stemmed is None) == (training == "fully")
        torch.testing.assert_close(encode(tower, items).pooled, vectors, atol=2e-5, rtol=0)
    if tokens:
        assert encode(ours.text, items[:1]).lengths.tolist() == [1 + len(ours.words("a dog"))] == [7]


@pytest.mark.parametrize("training", list(TRAINING)[1:])
@pytest.mark.parametrize("kind", KINDS)
def test_every_trained_weight_gets_a_gradient_and_the_export_loads_in_transformers(
    models, items, kind, training
):
    model = DualEncoder(Transformers(models[kind], **TRAINING[training]))
    for weight in model.trained_parameters().values():
        weight.data += 0.05 * torch.randn_like(weight)
    queries, targets = (model(side, model.collator(side)(items[:4])).vectors for side in ("query", "target"))
    (queries @ targets.T).square().sum().backward()
    assert all(weight.grad is not None for weight in model.trained_parameters().values())
    assert all(("lora_" in name) == (training == "lora") for name in model.trained_parameters())
    model.save("saved")
    eigenlens.workflows.export_model("saved", "exported")
    torch.testing.assert_close(
        stock("exported", [x.image for x in items[:4]], TEXTS[:4]), (targets, queries), atol=5e-5, rtol=0
    )


@pytest.mark.parametrize("training", TRAINING)
@pytest.mark.parametrize(
    "experiment", ["triplets", "pairs", "scenes_sagat", "scenes_taskformer", "mmeb_clip"]
)
def test_every_module_that_takes_a_dual_encoder_trains_one(run, models, experiment, training):
    kind = KINDS[(len(experiment) + list(TRAINING).index(training)) % 3]
    flags = ["--config", "experiments/backbones/siglip2.yaml", "--model.backbone.name", models[kind]]
    flags += [
        word for key, value in TRAINING[training].items() for word in (f"--model.backbone.{key}", value)
    ]
    folder = run.experiment(experiment, *flags, figures="sagat" in experiment and training == "frozen")
    assert any(
        ".backbone." in name and "position_ids" not in name for name in checkpoint(folder)["state_dict"]
    ) == (training != "frozen")
    assert eigenlens.evaluate(folder, precision=32).metrics.items() <= results(folder)["metrics"].items()


def test_the_flag_takes_a_backbones_name_and_keeps_the_experiments_blocks(run, models, data):
    flags = ["--backbone", models["siglip"], "--trainer.max_steps", 1, "--trainer.default_root_dir", "run"]
    run("fit", data / "scenes/pairs", "--config", "pairs_finetune", *flags, "--trainer.callbacks", "[]")
    settings = eigenlens.load("run").backbone.settings()
    assert (settings["class_path"], settings["init_args"]["text_blocks"]) == (
        "eigenlens.backbones.Transformers",
        "all",
    )


@pytest.mark.slow
def test_the_real_siglip2_matches_transformers(data):
    name, paths = "google/siglip2-base-patch16-224", sorted(data.glob("scenes/images/*"))[:2]
    texts, model = ["A Red Star, at the top", "two shoes " * 50], eigenlens.load(name, precision=32)
    images, words = stock(name, paths, texts)
    np.testing.assert_allclose(model.encode_targets(image=paths), images, atol=1e-5)
    np.testing.assert_allclose(model.encode_queries(text=texts), words, atol=1e-5)


@pytest.mark.skipif(not has_cpu_bf16(), reason="this CPU has no bf16 instructions")
@torch.no_grad()
def test_frozen_siglip_blocks_in_bf16_match_the_stock_ones(models):
    block = Transformers(models["siglip"], image_blocks=1).image.blocks[0]
    for weight in block.parameters():
        weight += 0.1 * torch.randn_like(weight)
    expected = block(x := torch.randn(3, 9, block.embed_dim), None)
    with torch.autocast("cpu", torch.bfloat16):
        assert frozen.applies(block, x)
        torch.testing.assert_close(frozen.run_block(block, x).float(), expected, atol=0.06, rtol=0)
        assert not frozen.applies(block.requires_grad_(), x)
