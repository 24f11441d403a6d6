"""Our towers against the libraries' own forward passes."""

import json

import open_clip
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from eigenlens.backbones import Blip2, OpenClip, TextReader
from eigenlens.backbones.attention import attend
from eigenlens.backbones.open_clip.loading import preprocessing_of, with_right_activation
from eigenlens.core.errors import InputError
from eigenlens.models import ComposedRetriever
from tests import tiny
from tests.tiny import TEXTS


def encode(tower, items):
    return tower(tower.reader(items))


def stock(name, items):
    model, _, preprocess = open_clip.create_model_and_transforms(name)
    pixels = torch.stack([preprocess(Image.open(item.image)) for item in items])
    return model.eval(), pixels, open_clip.tokenize(TEXTS)


@pytest.mark.parametrize("tokens", [False, True])
@pytest.mark.parametrize("blocks", [0, 1, 3, "all"])
def test_clip_towers_match_open_clip_with_and_without_the_cache(tiny_clip, items, blocks, tokens):
    model, pixels, ids = stock(tiny_clip, items)
    ours = OpenClip(tiny_clip, image_blocks=blocks, text_blocks=blocks, tokens=tokens)
    for tower, expected in ((ours.image, model.encode_image(pixels)), (ours.text, model.encode_text(ids))):
        torch.testing.assert_close(encode(tower, items).pooled, normalize(expected))
        tower.fill_cache(items, torch.device("cpu"))
        assert (tower.reader(items).raw is None) == (blocks != "all")
        torch.testing.assert_close(encode(tower, items).pooled, normalize(expected))


def test_gradients_of_fully_trained_towers_match_open_clip(tiny_clip, items):
    model, pixels, ids = stock(tiny_clip, items)
    ours = OpenClip(tiny_clip, image_blocks="all", text_blocks="all")
    (model.encode_image(pixels, True) @ model.encode_text(ids, True).T).square().sum().backward()
    (encode(ours.image, items).pooled @ encode(ours.text, items).pooled.T).square().sum().backward()
    for tower, source in ((ours.image, model.visual), (ours.text, model)):
        for name, parameter in tower.model.named_parameters():
            torch.testing.assert_close(parameter.grad, source.get_parameter(name).grad, atol=1e-4, rtol=1e-3)


def test_only_the_top_blocks_and_the_head_are_trained(tiny_clip):
    trained = {name for name, p in OpenClip(tiny_clip, image_blocks=1).named_parameters() if p.requires_grad}
    assert {name.removeprefix("image.model.").rsplit(".", 1)[0][:23] for name in trained} == {
        "proj",
        "ln_post",
        "transformer.resblocks.2",
    }


@pytest.mark.parametrize("blocks", [0, "all"])
def test_other_architectures_run_whole(tmp_path, items, blocks):
    vision = {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "head_width": 8}
    text = {"width": 32, "heads": 2, "layers": 1, "no_causal_mask": True, "pool_type": "last"}
    name = tiny.clip(tmp_path / "resnet", vision_cfg=vision, text_cfg=text, quick_gelu=False)
    model, pixels, ids = stock(name, items)
    ours = OpenClip(name, image_blocks=blocks, text_blocks=blocks)
    torch.testing.assert_close(encode(ours.image, items).pooled, model.encode_image(pixels, True))
    torch.testing.assert_close(encode(ours.text, items).pooled, model.encode_text(ids, True))
    with pytest.raises(InputError, match="image_blocks to 0 or all"):
        OpenClip(name, image_blocks=1)


def test_the_activation_follows_the_weights():
    assert with_right_activation("ViT-B-32", "openai") == "ViT-B-32-quickgelu"
    assert with_right_activation("ViT-B-32-quickgelu", "laion2b_s34b_b79k") == "ViT-B-32"


def test_a_model_that_cannot_be_loaded_is_named():
    with pytest.raises(InputError, match=r"(?s)ViT-B-32.*no_such_tag.*local copy"):
        OpenClip("ViT-B-32", "no_such_tag")
    with pytest.raises(InputError, match=r"(?s)/no/such/folder.*local copy"):
        Blip2("/no/such/folder")


@pytest.mark.parametrize("passes", [1, 2])
@torch.no_grad()
def test_blip2_matches_transformers(tiny_blip2, items, passes):
    from transformers import Blip2ForImageTextRetrieval

    ours = ComposedRetriever(Blip2(tiny_blip2, passes, strip_punctuation=False)).eval()
    ours.backbone.image.fill_cache(items, torch.device("cpu"))
    queries, targets = (ours.embed(side, items) for side in ("query", "target"))

    model, pictures = (
        Blip2ForImageTextRetrieval.from_pretrained(tiny_blip2).eval(),
        ours.backbone.image.reader,
    )
    pixels = pictures.normalize(pictures.preprocess([item.image for item in items])).values
    text = ours.backbone.text.reader.preprocess(TEXTS)
    assert text.values.shape[1] == 32
    inputs = pixels, text.values, text.mask.long()
    tokens = model(*inputs, use_image_text_matching_head=False).image_embeds
    if passes == 1:
        states = model(*inputs, use_image_text_matching_head=True).text_embeds[:, 4]
    else:
        seen = model.qformer(
            model.query_tokens.expand(6, -1, -1), encoder_hidden_states=model.vision_model(pixels)[0]
        )
        rows = zip(seen.last_hidden_state, text.values, text.lengths, strict=True)
        states = torch.stack([text_layers(model, first, ids[:length])[4] for first, ids, length in rows])
    composed = normalize(model.text_projection(states))
    assert (composed[0] - composed[3]).abs().max() > 0.01  # the same text on another image
    torch.testing.assert_close(queries.vectors, composed)
    torch.testing.assert_close(targets.vectors, normalize(tokens.mean(dim=1)))
    torch.testing.assert_close(ours.score(queries, targets), (tokens @ composed.T).amax(dim=1).T)


def text_layers(model, first, ids):
    """The Q-Former as plain BERT on one unpadded row: no cross-attention, the text's feed-forward layers."""
    words = model.embeddings.word_embeddings(ids) + model.embeddings.position_embeddings.weight[: len(ids)]
    x = model.qformer.layernorm(torch.cat([first, words]))[None]
    for layer in model.qformer.encoder.layer:
        x = layer.attention(x)
        x = layer.output(layer.intermediate(x), x)
    return x[0]


def test_blip2_drops_the_punctuation_that_lavis_drops(tiny_blip2):
    read = Blip2(tiny_blip2).text.reader.preprocess
    assert torch.equal(read(['"Red" (dog); cat!']).values, read(["red dog cat"]).values)
    assert read(["red, dog"]).total == read(["red dog"]).total + 1


def test_a_file_of_weights_gets_its_architectures_preprocessing():
    assert preprocessing_of("MobileCLIP2-S0", None)["std"] == (1, 1, 1)
    assert preprocessing_of("ViT-L-14", "laion2b_s32b_b82k")["mean"] == (0.5, 0.5, 0.5)
    with pytest.raises(InputError, match=r"(?s)differ in their preprocessing.*backbone.preprocess"):
        preprocessing_of("ViT-L-14", None)


def test_the_backbone_applies_it(tmp_path, monkeypatch):
    tiny.clip(tmp_path)
    config = json.loads((tmp_path / "open_clip_config.json").read_text())["model_cfg"]
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "MobileCLIP2-S0", config)
    pixels = OpenClip("MobileCLIP2-S0", str(tmp_path / "open_clip_model.safetensors")).pixels
    assert (pixels.mean, pixels.interpolation) == ((0, 0, 0), "bilinear")


@pytest.mark.parametrize("fit", ["crop", "squash"])
def test_an_input_that_is_not_square(tmp_path, items, fit):
    vision = {"image_size": [48, 16], "layers": 1, "width": 32, "head_width": 16, "patch_size": 8}
    name = tiny.clip(tmp_path / "tall", vision_cfg=vision)
    model, _, preprocess = open_clip.create_model_and_transforms(
        name, image_resize_mode={"crop": "shortest"}.get(fit, fit)
    )
    expected = model.encode_image(torch.stack([preprocess(Image.open(item.image)) for item in items]), True)
    assert (encode(OpenClip(name, fit=fit).image, items).pooled * expected).sum(dim=1).min() > 0.999
    assert encode(OpenClip(name, fit="pad").image, items).pooled.shape == (6, 32)


def test_odd_texts_are_read(tiny_clip, tiny_blip2):
    for reader in (OpenClip(tiny_clip).text.reader, Blip2(tiny_blip2).text.reader):
        assert torch.equal(*(reader.preprocess([f"a dog {end}"]).values for end in ("\ud83d", "?")))
    lengths = []
    TextReader(lambda texts: lengths.extend(map(len, texts)) or torch.ones(1, 1)).preprocess(["ab" * 32_000])
    assert lengths == [4096]


@pytest.mark.parametrize("causal", [False, True])
def test_attention_by_products_matches_the_fused_kernel(causal, monkeypatch):
    monkeypatch.setattr("eigenlens.backbones.attention._SCORES", 400)
    inputs = torch.randn(3, 5, 2, 9, 8, requires_grad=True)
    exact = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal)
    with torch.autocast("cpu", torch.bfloat16):
        ours = attend(*inputs, causal).float()
    torch.testing.assert_close(ours, exact, atol=0.04, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), inputs) for x in (ours, exact)), atol=0.1, rtol=0.05
    )
