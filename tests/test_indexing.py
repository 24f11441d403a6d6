"""Indexes of tables, indexes that move, and indexing that is cut short."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import eigenlens
from eigenlens import Index
from eigenlens.models import Retriever
from eigenlens.search import resuming
from tests.running import MODULES
from tests.shops import colour_shop


@pytest.fixture
def shop(run, tiny_clip):
    table = colour_shop(40).assign(price=lambda table: table.index)
    table.rename(columns={"filename": "Bild"}).to_csv("shop/shop.csv", index=False)
    run("index", tiny_clip, "shop/shop.csv", "--data.columns.image", "Bild", "--out", "shop/index")
    return table.set_index("sku")


def skus(run, *flags, index="shop/index"):
    return [
        hit["columns"]["sku"]
        for hit in json.loads(run("search", index, "--text", "red", "--json", "--top", 99, *flags))
    ]


def test_a_filter_keeps_the_ranking_of_the_rows_that_pass(run, shop):
    everything = skus(run)
    assert sorted(everything) == sorted(shop.index)
    for conditions, passes in (
        (["Colour=red"], shop.colour == "red"),
        (["title~LI", "price>9.5"], (shop.colour == "lime") & (shop.price > 9)),
        (["price<5"], shop.price < 5),
        (["colour=teal"], shop.price < 0),
    ):
        assert skus(run, *(f"--where={x}" for x in conditions)) == [x for x in everything if passes[x]]
    assert "headings are: sku" in run.fails("search", "shop/index", "--text", "red", "--where", "size=3")
    assert "compares numbers" in run.fails("search", "shop/index", "--text", "red", "--where", "colour<3")


def test_indexing_the_table_again_follows_its_edits(run, shop, tiny_clip):
    shop[1:].assign(colour="new").to_csv("shop/shop.csv")
    assert "of which 0 were encoded" in run("index", tiny_clip, "shop/shop.csv", "--out", "shop/index")
    assert sorted(skus(run, "--where", "colour=new")) == sorted(skus(run)) == sorted(shop.index[1:])


def test_an_index_moves_with_its_pictures_or_without_them(run, shop):
    before = skus(run)
    shutil.copytree("shop/index", "far/away/index")
    assert Index.open("far/away/index").root == str(Path("shop/photos").resolve())
    shutil.move("shop", "far/moved")
    assert skus(run, index="far/moved/index") == before
    assert "gone" not in run.notes
    assert all(Path(path).is_file() for path in Index.open("far/moved/index").paths)
    assert (
        Index.open("far/away/index", images="far/moved/photos").paths == Index.open("far/moved/index").paths
    )


def test_a_frame_with_pictures_in_its_cells_and_several_rows_for_one(tiny_clip):
    table = colour_shop(3)
    pictures = [Path("shop", name).read_bytes() for name in table.filename]
    frame = pd.DataFrame({"image": [*pictures, pictures[0]], "tag": ["a", "b", "c", "d"]})
    index = Index.build(tiny_clip, frame, "index")
    (hit,) = index.search(text="red", where={"tag": "d"})
    assert Path(hit.path).read_bytes() == pictures[0]
    assert (len(index.paths), index.columns(hit.path)["tag"]) == (3, "a")


@pytest.mark.parametrize("experiment", [*MODULES[:3], "cirr_rankvr_blip2"])
def test_a_photo_finds_the_nearest_photos(run, data, experiment):
    folder = run.experiment(experiment, "--model.recipe.lr", 0.01)
    index = Index.build(folder, data / "scenes/images", "index", precision=32)
    vectors = index.model.encode_targets(image=index.paths)
    expected = sorted(vectors[1:] @ vectors[0], reverse=True)[:5]
    assert [hit.score for hit in index.search(image=index.paths[0], top=5)] == pytest.approx(
        expected, abs=1e-5
    )


def test_untrained_gives_the_runs_start(run, data):
    folder = run.experiment("scenes_rankvr", "--model.recipe.lr", 0.01)
    run("index", folder, data / "scenes/images", "--out", "index", "--untrained")
    found = eigenlens.evaluate("index/model", data / "scenes", precision=32).metrics
    assert found.items() <= eigenlens.workflows.Run(folder).untrained.items()


def test_indexing_goes_on_where_it_was_cut_short(tiny_clip, monkeypatch):
    colour_shop(40)
    monkeypatch.setattr(resuming, "STRETCH", 16)
    embed, calls = Retriever.embed, []

    def cut_short(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return embed(*arguments)

    monkeypatch.setattr(Retriever, "embed", cut_short)
    with pytest.raises(KeyboardInterrupt):
        Index.build(tiny_clip, "shop/photos", "index")
    resumed, whole = (Index.build(tiny_clip, "shop/photos", out) for out in ("index", "whole"))
    assert (resumed.changes.encoded, whole.changes.encoded) == (8, 40)
    assert resumed.search(text="red", top=40) == whole.search(text="red", top=40)
    assert sorted(path.name for path in Path("index").iterdir()) == ["index.pt", "model"]
