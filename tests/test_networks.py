"""Our towers against the libraries' own forward passes."""

import open_clip
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from eigenlens.core.errors import InputError
from eigenlens.core.records import Item
from eigenlens.lightning_modules import RankVR
from eigenlens.networks import Blip2, OpenClip
from eigenlens.networks.attention import attend
from eigenlens.networks.clip import _with_right_activation
from tests import tiny

TEXTS = ["a dog", "", "make it longer and red ! " * 40, "a dog", "the cat is blue and green", "shirt"]


@pytest.fixture
def items(tmp_path):
    sizes = [(50, 41), (33, 90), (32, 32), (100, 37), (20, 24), (64, 65)]
    for number, size in enumerate(sizes):
        tiny.picture(path := tmp_path / f"{number}.png")
        Image.open(path).resize(size).save(path)
    return [Item(str(tmp_path / f"{number}.png"), text) for number, text in enumerate(TEXTS)]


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
        assert tower.reader(items).cached == (blocks != "all")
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
    assert _with_right_activation("ViT-B-32", "openai") == "ViT-B-32-quickgelu"
    assert _with_right_activation("ViT-B-32-quickgelu", "laion2b_s34b_b79k") == "ViT-B-32"


def test_a_model_that_cannot_be_loaded_is_named():
    with pytest.raises(InputError, match=r"(?s)ViT-B-32.*no_such_tag.*local copy"):
        OpenClip("ViT-B-32", "no_such_tag")
    with pytest.raises(InputError, match=r"(?s)/no/such/folder.*local copy"):
        Blip2("/no/such/folder")


@torch.no_grad()
def test_blip2_matches_transformers(tiny_blip2, items):
    from transformers import Blip2ForImageTextRetrieval

    module = RankVR(Blip2(tiny_blip2)).eval()
    module.backbone.image.fill_cache(items, torch.device("cpu"))
    queries, targets = (
        module.embed(side, {name: read(items) for name, read in module.readers(side).items()})
        for side in ("query", "target")
    )

    model = Blip2ForImageTextRetrieval.from_pretrained(tiny_blip2).eval()
    pixels = module.backbone.image.reader.preprocess([item.image for item in items]).values
    text = module.backbone.text.reader.preprocess(TEXTS)
    assert text.values.shape[1] == 32
    inputs = pixels, text.values, text.mask.long()
    tokens = model(*inputs, use_image_text_matching_head=False).image_embeds
    states = model(*inputs, use_image_text_matching_head=True).text_embeds
    composed = normalize(model.text_projection(states[:, 4]))
    assert (composed[0] - composed[3]).abs().max() > 0.01  # the same text on another image
    torch.testing.assert_close(queries.vectors, composed)
    torch.testing.assert_close(targets.vectors, normalize(tokens.mean(dim=1)))
    torch.testing.assert_close(module.score(queries, targets), (tokens @ composed.T).amax(dim=1).T)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_by_products_matches_the_fused_kernel(causal, monkeypatch):
    monkeypatch.setattr("eigenlens.networks.attention._SCORES", 400)
    inputs = torch.randn(3, 5, 2, 9, 8, requires_grad=True)
    exact = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal)
    with torch.autocast("cpu", torch.bfloat16):
        ours = attend(*inputs, causal).float()
    torch.testing.assert_close(ours, exact, atol=0.04, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), inputs) for x in (ours, exact)), atol=0.1, rtol=0.05
    )
