"""Indexing in int8 against floating point."""

from pathlib import Path

import pytest
import torch
from torch.nn.functional import cosine_similarity, linear

from eigenlens import Index, InputError
from eigenlens.backbones import int8
from eigenlens.search.gallery import Gallery
from tests import tiny_duals
from tests.shops import colour_shop


@pytest.mark.parametrize("mixed", [False, True])
def test_a_few_huge_channels_leave_the_others_their_digits(mixed):
    x, weight, bias = torch.randn(4, 100, 64), torch.randn(48, 64), torch.randn(48)
    x[..., 7] *= 200
    weight[:, 7] /= 200
    x[0, 0] = 0
    given, exact = x.clone(), linear(x.double(), weight.double(), bias.double())
    with torch.autocast("cpu", enabled=mixed), int8.Int8():
        found = linear(x, weight, bias)
    assert 0.005 < (found - exact).norm() / exact.norm() < 0.1
    assert torch.equal(x, given)


@pytest.mark.parametrize("precision", [32, "bf16"])
@pytest.mark.parametrize("kind", ["open_clip", "siglip"])
def test_the_vectors_are_close_but_not_the_same(run, tiny_clip, empty_cache, monkeypatch, kind, precision):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: True)
    monkeypatch.setattr(int8, "_LEAST_ROWS", 1)
    products, multiply = [], torch._int_mm
    monkeypatch.setattr(torch, "_int_mm", lambda *pair: products.append(1) or multiply(*pair))
    colour_shop(8)
    model = tiny_clip if kind == "open_clip" else tiny_duals.save(kind, Path("model").resolve())
    for name, flags in {"exact": [], "quick": ["--int8"]}.items():
        assert not products
        run("index", model, "shop/photos", "--out", name, "--trainer.precision", precision, *flags)
    assert len(products) >= 8
    exact, quick = (Gallery.read(Path(name)).embeddings.vectors for name in ("exact", "quick"))
    assert cosine_similarity(exact, quick).min() > 0.99
    assert not torch.equal(exact, quick)


def test_a_cpu_that_would_be_slower_is_refused(tiny_clip, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    colour_shop(2)
    with pytest.raises(InputError, match="VNNI"):
        Index.build(tiny_clip, "shop/photos", "index", int8=True, device="cpu")
