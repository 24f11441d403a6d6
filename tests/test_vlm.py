"""The VLM embedder against transformers' own forward pass."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

import eigenlens
from eigenlens.backbones import VLM
from eigenlens.backbones.vlm.prompts import SLOT
from eigenlens.core.errors import InputError
from eigenlens.core.pictures import examine
from eigenlens.core.records import IMAGE_MARK, Item
from eigenlens.models import MultimodalEmbedder
from eigenlens.workflows.configs import SHIPPED, read_yaml
from tests import tiny_vlms
from tests.running import checkpoint, results

NATIVE = ["smolvlm", "qwen", "llava"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {family: tiny_vlms.save(family, tmp_path_factory.mktemp(family)) for family in [*NATIVE, "phi"]}


@pytest.fixture
def items():
    rng = np.random.default_rng(0)
    for name, shape in (("wide", (50, 120)), ("tall", (90, 60))):
        Image.fromarray(rng.integers(256, size=(*shape, 3), dtype=np.uint8)).save(f"{name}.png")
    return [
        Item("wide.png", f"{IMAGE_MARK}\nWhat is it?\n"),
        Item(text="a much longer text than any of the others here\n"),
        Item("tall.png", f"Look: {IMAGE_MARK} and say.\n"),
        Item("wide.png", f"Ends with {IMAGE_MARK}"),
        Item(text="x"),
    ]


def stock_embedding(model, processor, item, **options):
    mark = "<|vision_start|><|image_pad|><|vision_end|>" if "qwen" in model.config.model_type else "<image>"
    images = [Image.open(item.image).convert("RGB")] if item.image else None
    inputs = processor(
        text=item.text.replace(IMAGE_MARK, mark), images=images, return_tensors="pt", **options
    )
    with torch.no_grad():
        return normalize(model(**inputs, output_hidden_states=True).hidden_states[-1][0, -1].float(), dim=0)


def stock(name):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    return AutoModelForImageTextToText.from_pretrained(
        name, dtype=torch.float32
    ), AutoProcessor.from_pretrained(name)


@pytest.mark.parametrize("family", NATIVE)
def test_a_mixed_batch_equals_the_stock_model_on_each_item(models, items, family):
    reference = stock(models[family])
    expected = torch.stack([stock_embedding(*reference, item) for item in items])
    assert torch.pdist(expected).min() > 0.05
    torch.testing.assert_close(
        MultimodalEmbedder(VLM(models[family])).embed("query", items).vectors, expected, atol=2e-5, rtol=0
    )


@pytest.mark.parametrize("family", [*NATIVE, "phi"])
def test_an_embedding_is_the_same_alone_in_a_batch_and_from_the_cache(models, items, family):
    model = MultimodalEmbedder(VLM(models[family], trust_remote_code=family == "phi"))
    alone = torch.cat([model.embed("query", [item]).vectors for item in items])
    assert torch.pdist(alone).min() > 0.01
    torch.testing.assert_close(model.embed("query", items).vectors, alone, atol=2e-5, rtol=0)
    items = [item.with_pictures(examine(["wide.png", "tall.png"])[0]) for item in items]
    model.fill_cache("query", lambda: items)
    Path("wide.png").unlink()
    torch.testing.assert_close(model.embed("query", items).vectors, alone, atol=2e-5, rtol=0)
    assert not any("lm_head" in name for name, _ in model.named_parameters())
    assert all("lora_" in name and ".text." in name for name in model.trained_parameters())


@pytest.mark.parametrize("family", NATIVE)
def test_peft_loads_the_exported_adapter(models, items, family):
    from peft import PeftModel

    model = MultimodalEmbedder(VLM(models[family]))
    for weight in model.trained_parameters().values():
        torch.nn.init.normal_(weight, std=0.2)
    model.backbone.export(Path("adapter"), 0.02)
    base, processor = stock(models[family])
    before = stock_embedding(base, processor, items[0])
    after = stock_embedding(PeftModel.from_pretrained(base, "adapter"), processor, items[0])
    assert before @ after < 0.99
    torch.testing.assert_close(model.embed("query", items[:1]).vectors[0], after, atol=2e-5, rtol=0)


def test_a_long_text_loses_words_but_never_its_picture_or_last_token(models, items):
    reader = VLM(models["smolvlm"], text_length=8).text.reader
    long, short = (
        reader([Item("wide.png", f"{text}{IMAGE_MARK}\n")]).raw.values for text in ("abcdefghij", "abc")
    )
    assert long.shape == (1, 8)
    assert (long == SLOT).sum() == 1
    assert torch.equal(long, short)


def test_one_word_wraps_the_text_and_keeps_its_request(models):
    reader = VLM(models["smolvlm"], text_length=30, one_word=True).text.reader
    assert reader.value(Item("a.png", "why?\n")) == f"U:{IMAGE_MARK}why? Answer in one word. A:"
    assert reader([Item(text="long" * 20)]).raw.values.tolist() == [
        reader.encode("U:longl Answer in one word. A:")
    ]


def test_the_mark_follows_the_picture(models, items):
    pairs = [
        (Item(text=f"{IMAGE_MARK}\nquestion"), Item(text="\nquestion")),
        (Item("wide.png", "question"), Item("wide.png", f"{IMAGE_MARK}\nquestion")),
        (Item(text=""), Item(text="\n")),
        (Item(text="an <image> tag"), Item(text="an   tag")),
    ]
    model = MultimodalEmbedder(VLM(models["smolvlm"]))
    torch.testing.assert_close(*(model.embed("query", side).vectors for side in zip(*pairs, strict=True)))


def test_no_kernels_are_fetched_from_the_hub(models, monkeypatch):
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: pytest.fail("it asked"))
    VLM(models["smolvlm"])


def test_remote_code_needs_the_users_own_flag(run, models):
    with pytest.raises(InputError, match="trust_remote_code true"):
        VLM(models["phi"])
    flags = ["--model.backbone.name", models["phi"], "--model.backbone.trust_remote_code", "true"]
    path = run.experiment("scenes_fanoise", *flags, "--trainer.max_steps", 1) / "checkpoints/last.ckpt"
    assert "trust_remote_code" in run.fails("test", "--ckpt_path", path)
    assert "precision@1" in run("test", "--ckpt_path", path, "--trust_checkpoint")


@pytest.mark.parametrize(
    "overlay",
    sorted(set(SHIPPED.glob("backbones/*.yaml")) - {SHIPPED / "backbones/siglip2.yaml"}),
    ids=lambda path: path.stem,
)
def test_each_of_the_papers_backbones_trains(run, models, overlay):
    name = read_yaml(overlay)["model"]["init_args"]["backbone"]["init_args"]["name"].lower()
    (family,) = [family for family in models if family in name]
    flags = ["--config", overlay, "--model.backbone.name", models[family], "--model.backbone.image_size", 64]
    flags += ["--model.backbone.trust_remote_code", family == "phi", "--trainer.precision", "bf16-mixed"]
    folder = run.experiment("mmeb_fanoise", *flags, "--trainer.max_steps", 1, "--data.datasets", "[WebQA]")
    state = checkpoint(folder)["state_dict"]
    assert all(weight.any() for name, weight in state.items() if "lora_B" in name)  # they start at zero
    assert results(folder)["protocol"]["test"]["WebQA_queries"] == 3


@pytest.mark.slow
def test_the_real_smolvlm_matches_its_stock_forward_pass(items):
    name, size = "HuggingFaceTB/SmolVLM-256M-Instruct", {"longest_edge": 128}
    model, processor = stock(name)
    processor.image_seq_len = 4
    options = {"do_image_splitting": False, "size": size, "max_image_size": size}
    expected = torch.stack([stock_embedding(model, processor, item, **options) for item in items[:2]])
    ours = MultimodalEmbedder(VLM(name, image_size=128))
    ours.backbone.use_precision(torch.float32)
    torch.testing.assert_close(ours.embed("query", items[:2]).vectors, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", NATIVE)
def test_training_in_bf16_sees_the_float32_embedding(models, items, family):
    model = MultimodalEmbedder(VLM(models[family]))
    exact = model.embed("query", items).vectors
    mixed = model.use_precision(torch.bfloat16)("query", model.collator("query")(items)).vectors
    assert not torch.equal(exact, mixed)
    assert (exact * mixed).sum(dim=1).min() > 0.995


@pytest.mark.parametrize("family", NATIVE)
def test_pixels_travel_as_bytes_and_a_thin_strip_is_read(models, family):
    Image.new("RGB", (728, 2), "red").save("strip.png")
    model = MultimodalEmbedder(VLM(models[family]))
    assert (
        model.collator("query")([Item("strip.png")])["image"].raw.values["pixel_values"].dtype == torch.uint8
    )
    assert np.linalg.norm(model.encode_queries(image="strip.png")) == pytest.approx(1)


def test_weights_whose_names_do_not_match_are_refused(models):
    path = shutil.copytree(models["smolvlm"], Path("renamed")) / "model.safetensors"
    save_file({f"other.{name}": weight for name, weight in load_file(path).items()}, path)
    with pytest.raises(InputError, match="The weights of renamed lack"):
        VLM("renamed")


@pytest.mark.parametrize("beside_its_base", [False, True])
def test_our_exported_adapter_loads_as_a_backbone(models, items, beside_its_base):
    trained = MultimodalEmbedder(VLM(models["smolvlm"]))
    for weight in trained.trained_parameters().values():
        torch.nn.init.normal_(weight, std=0.2)
    if beside_its_base:
        shutil.copytree(models["smolvlm"], "adapter")
    trained.backbone.export(Path("adapter"), 0.02)
    again = eigenlens.load("adapter", precision=32)
    torch.testing.assert_close(
        *(model.embed("query", items).vectors for model in (again, trained)), atol=2e-5, rtol=0
    )
