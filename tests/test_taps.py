"""Taps against the stock model's hidden states, and the layers that read them."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from torch.nn.functional import adaptive_avg_pool2d, normalize

import eigenlens
from eigenlens.backbones import OpenClip, Transformers
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import InputError
from eigenlens.models import ComposedRetriever, DualEncoder, SketchTextRetriever
from eigenlens.models.adapters import Adapter, Layout
from eigenlens.models.composers import Combiner
from eigenlens.workflows import Job
from eigenlens.workflows.requests import Request
from tests import tiny_duals
from tests.running import checkpoint
from tests.test_networks import encode


@pytest.mark.parametrize("grid", [1, 3])
@pytest.mark.parametrize("trained", [0, 1, 2, "all"])
@pytest.mark.parametrize("kind", ["clip", "siglip"])
@torch.no_grad()
def test_taps_are_the_stock_hidden_states_averaged_over_cells(items, kind, trained, grid):
    name = tiny_duals.save(kind, Path("base"))
    plain, ours = Transformers(name), Transformers(name, trained, taps=[0.5], tap_grid=grid)
    reader = plain.image.reader
    pixels = reader.normalize(reader.preprocess([item.image for item in items])).values
    states = hf.AutoModel.from_pretrained(name).vision_model(pixels, output_hidden_states=True).hidden_states
    patches = states[len(states) // 2][:, kind == "clip" :]
    side = round(patches.shape[1] ** 0.5)
    expected = adaptive_avg_pool2d(patches.mT.unflatten(2, (side, side)), grid).flatten(2).mT[:, None]
    for cached in ([], items[1:]):
        ours.image.fill_cache(cached, torch.device("cpu"))
        given = encode(ours.image, items)
        torch.testing.assert_close(given.taps, expected, atol=2e-5, rtol=1e-5)
        torch.testing.assert_close(given.pooled, encode(plain.image, items).pooled, atol=2e-5, rtol=0)


@pytest.mark.parametrize("composer", ["residual", "combiner"])
def test_an_untrained_composer_is_the_plain_sum_whatever_it_reads(tiny_clip, items, composer):
    plain = ComposedRetriever(OpenClip(tiny_clip), hidden=0)
    model = ComposedRetriever(OpenClip(tiny_clip, taps=[0.5], tap_grid=2), composer=composer)
    model.calibrate(lambda _: items)
    assert all(adapter.is_calibrated for adapter in model.head.adapters.values())
    for side in ("query", "target"):
        torch.testing.assert_close(model.embed(side, items).vectors, plain.embed(side, items).vectors)


def test_a_fully_centred_adapter_gives_standardised_vectors():
    pooled = normalize(torch.randn(500, 8) + 3)
    part = Tokens.of(pooled[:, None])._replace(taps=torch.randn(500, 1, 2, 3) * 7 + 2)
    adapter = Adapter(8, 6, dropout=0.0)
    adapter.calibrate(Adapter.features(part))
    adapter.centring.data.fill_(1 / 20)
    torch.testing.assert_close(normalize(adapter(part)), normalize(pooled - pooled.mean(dim=0)))
    torch.testing.assert_close(adapter.spread[8:], part.taps.flatten(1).std(dim=0), rtol=0.01, atol=0)


def test_the_combiner_mixes_by_its_gate_and_leaves_targets_alone(tiny_clip):
    combiner = Combiner(backbone := OpenClip(tiny_clip), hidden=8, dropout=0.0)
    image, text = (Tokens.of(normalize(torch.randn(5, backbone.width))[:, None]) for _ in range(2))
    combiner.mix[-1].bias.data.fill_(np.log(3))
    shift = combiner.correction[-1].bias.data.normal_() / backbone.width**0.5
    expected = normalize(0.25 * image.pooled + 0.75 * text.pooled + shift)
    torch.testing.assert_close(combiner.query(image, text).vectors, expected)
    torch.testing.assert_close(combiner.target(image).vectors, image.pooled)


def test_layouts_agree_only_where_the_same_shapes_are_in_the_same_cells():
    layout, taps = Layout((1, 49, 64), 32), torch.randn(1, 1, 49, 64)
    half = torch.cat([taps[:, :, :25], torch.randn(1, 1, 24, 64)], dim=2)
    part = Tokens.of(torch.zeros(3, 1, 4))._replace(taps=torch.cat([taps, half, taps.roll(1, dims=2)]))
    codes = normalize(layout(part)).detach()
    assert (codes @ codes[0]).tolist() == pytest.approx([1, 0.5, 0], abs=0.1)


def test_an_untrained_layout_hardly_moves_the_scores(tiny_clip, items):
    pictures, texts = [item.image for item in items], [item.text for item in items]
    plain, placed = (
        model.encode_queries(texts, sketch=pictures) @ model.encode_targets(pictures).T
        for model in (SketchTextRetriever(OpenClip(tiny_clip, taps=x, tap_grid=2)) for x in (None, [0.5]))
    )
    assert 0 < np.abs(plain - placed).max() < 1e-3


def test_a_run_keeps_its_calibration(run, items):
    folder = run.experiment("shoes_rankvr", "--model.backbone.taps", "[0.5]")
    stored, adapter = checkpoint(folder)["state_dict"], eigenlens.load(folder).head.adapters["image"]
    assert adapter.mean.abs().min() > 0
    assert adapter.linear.weight.abs().max() > 0
    assert torch.equal(adapter.mean, stored["retriever.head.adapters.image.mean"])


def test_taps_are_refused_where_nothing_would_read_them_or_they_make_no_sense(tiny_clip):
    with pytest.raises(InputError, match="reads no taps"):
        DualEncoder(OpenClip(tiny_clip, taps=[0.5]))
    with pytest.raises(InputError, match="between 0 and 1"):
        OpenClip(tiny_clip, taps=[6])


def test_a_fit_that_could_train_only_a_losss_head_is_refused(run):
    arguments = run.arguments("sketches", "--model.backbone.taps", "null")
    assert "Set model.hidden or" in run.fails(*arguments)


@pytest.mark.parametrize("overlay", [False, True])
def test_another_backbone_keeps_the_recipes_taps(run, backbones, data, overlay):
    name = backbones["Transformers"]
    flags = ["-c", "backbones/siglip2", "--model.backbone.name", name] if overlay else ["--backbone", name]
    job = Job.from_arguments(["fit", "-c", "sketches", "--data.root", str(data / "scenes/sketches"), *flags])
    backbone = job.config["model"]["init_args"]["backbone"]
    assert backbone["class_path"].endswith("Transformers")
    assert (backbone["init_args"]["taps"], backbone["init_args"]["tap_grid"]) == ([0.55], 7)


@pytest.mark.parametrize(
    "change",
    [
        ["-c", "backbones/siglip2"],
        ["--model.backbone", "Transformers"],
        ["--model.backbone={class_path: Transformers}"],
        ["--model", "{backbone: {class_path: Transformers}}", "--data", "{root: elsewhere}"],
    ],
)
def test_another_class_of_backbone_keeps_the_taps(change):
    backbone = (
        Request.parse(["fit", "-c", "triplets", *change]).options().dump()["model"]["init_args"]["backbone"]
    )
    assert backbone["class_path"].endswith("Transformers")
    assert backbone["init_args"]["taps"] == [0.1, 0.25, 0.4, 0.65, 0.9]
