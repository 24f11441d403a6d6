"""Approximate indexes against exact ones."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.nn.functional import normalize

from eigenlens import Index
from eigenlens.search import approximate
from eigenlens.search.gallery import Gallery
from tests.shops import colour_shop


@pytest.mark.parametrize("width", [30, 64])
def test_a_short_list_holds_the_best_rows(monkeypatch, width):
    monkeypatch.setattr(approximate, "SHORTLIST", 250)
    torch.manual_seed(0)
    vectors, queries = normalize(torch.randn(5000, width) + 1), normalize(torch.randn(20, width))
    shortlist = approximate.Shortlister(approximate.compress(vectors))
    lists = [shortlist(query, 10) for query in queries]
    assert {len(rows) for rows in lists} == {250}
    best = (queries @ vectors.T).topk(10).indices
    assert sum(torch.isin(*pair).sum() for pair in zip(best, lists, strict=True)) >= 198


@pytest.fixture
def shop(run, tiny_clip):
    colour_shop(40).to_csv("shop/shop.csv", index=False)
    run("index", tiny_clip, "shop/shop.csv", "--out", "exact")
    run("index", tiny_clip, "shop/shop.csv", "--out", "quick", "--approximate")


def found(run, *flags):
    return {hit["path"]: round(hit["score"], 4) for hit in json.loads(run("search", *flags, "--json"))}


def test_it_finds_the_same_pictures_with_the_same_scores(run, shop):
    photo = sorted(Path("shop/photos").iterdir())[0]
    for query in (["--text", "red"], ["--image", photo], ["--text", "red", "--top", 99]):
        assert list(found(run, "quick", *query).items()) == list(found(run, "exact", *query).items())


def test_only_the_shortlist_is_scored_unless_it_would_not_do(run, shop, monkeypatch):
    monkeypatch.setattr(approximate.Shortlister, "__call__", lambda *_: torch.tensor([3, 7, 20]))
    paths, query = Index.open("quick").paths, ["--text", "red", "--top", 3]
    assert set(found(run, "quick", *query)) == {paths[3], paths[7], paths[20]}
    for flags in (["--exact"], ["--where", "colour=lime"], ["--top", 4]):
        assert found(run, "quick", *query, *flags) == found(run, "exact", *query, *flags)


def test_it_stays_approximate_and_current(run, shop, tiny_clip):
    colour = Path("shop/shop.csv").read_text().splitlines()
    Path("shop/shop.csv").write_text("\n".join(colour[:2]))
    for folder in ("exact", "quick"):
        run("index", tiny_clip, "shop/shop.csv", "--out", folder)
    assert Gallery.read(Path("exact")).compressed is None
    assert len(Gallery.read(Path("quick")).compressed["codes"]) == 1
    assert found(run, "quick", "--text", "red", "--top", 1) == found(run, "exact", "--text", "red")


def test_codes_of_other_pictures_are_refused(run, shop):
    gallery = Gallery.read(Path("quick"))
    codes = {"codes": gallery.compressed["codes"][1:]}
    replace(gallery, compressed=gallery.compressed | codes).write(Path("damaged"))
    assert "damaged: its lists differ" in run.fails("search", "damaged", "--text", "red")


def test_without_faiss_the_extra_is_named_and_exact_search_works(run, shop, tiny_clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert "'.[faiss]'" in run.fails("index", tiny_clip, "shop/shop.csv", "--out", "new", "--approximate")
    assert not Path("new/index.pt").exists()
    assert found(run, "quick", "--text", "red", "--exact") == found(run, "exact", "--text", "red")


def test_an_unchanged_index_is_not_compressed_again(run, shop, tiny_clip, monkeypatch):
    before = found(run, "quick", "--text", "red")
    monkeypatch.setattr("eigenlens.search.building.compress", lambda _: pytest.fail("compressed again"))
    run("index", tiny_clip, "shop/shop.csv", "--out", "quick")
    assert Gallery.read(Path("quick")).compressed
    assert found(run, "quick", "--text", "red") == before
