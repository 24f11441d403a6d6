"""From one table to splits, groups and metrics that are right."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenlens
from eigenlens.backbones import OpenClip
from eigenlens.datamodules import Pairs, Triplets
from eigenlens.datamodules.loading.batches import Collation, TrainBatches
from eigenlens.datamodules.tables.rows import SPLIT_NAMES, Rows
from eigenlens.datamodules.tables.splitting import draw_rows, split_of
from eigenlens.models import DualEncoder
from eigenlens.sheets.rows import Row
from tests import tiny
from tests.running import recalls, results


@pytest.fixture
def shop():
    """60 products with two photos each, of which the first has two texts."""
    rng, rows = np.random.default_rng(0), []
    for product in range(60):
        for view in "aab":
            tiny.picture(Path(name := f"photos/{product}{view}.png"))
            rows.append((name, f"{tiny.sentence(rng)} {len(rows)}", f"p{product}"))
    return pd.DataFrame(rows, columns=["image", "text", "group"])


@pytest.fixture
def score(tiny_clip):
    return lambda table: eigenlens.evaluate(tiny_clip, table, precision=32).summary


def fit(run, *arguments):
    quick = ["--trainer.max_epochs", 1, "--trainer.precision", 32, "--trainer.callbacks", "[]"]
    return run("fit", *arguments, "--backbone", run.backbones["OpenClip"], *quick)


def test_one_table_trains_as_it_comes_and_a_workbook_with_other_headings_is_the_same_run(run, shop):
    shutil.copy("photos/0a.png", "photos/copy.png")
    shop.loc[len(shop)] = "photos/copy.png", "a copy", ""
    shop.to_csv("shop.csv", index=False)
    printed = fit(run, "shop.csv", "--trainer.default_root_dir", "csv")
    split = shop.assign(split=pd.read_csv("csv/split.csv").split)
    counts = split.split.value_counts()
    assert printed.startswith(
        f"Data: {counts.train} training rows, {counts.val} val rows, {counts.test} test rows."
    )
    assert "Pictures: 120, and 1 further copies" in printed
    assert "Device: CPU" in printed
    assert split.groupby(split.group.replace("", "p0")).split.nunique().max() == 1

    with pd.ExcelWriter("shop.xlsx", "openpyxl") as book:
        own = shop.assign(image=shop.image.str.removeprefix("photos/")).set_axis(
            ["Bild", "Name", "SKU"], axis=1
        )
        own.to_excel(book, index=False, startrow=2)
        book.sheets["Sheet1"]["A1"] = "Catalogue, May"
    message = run.fails("fit", "shop.xlsx")
    assert "`Bild`, `Name`, `SKU`" in message
    assert "--data.columns.image NAME --data.columns.text NAME" in message
    flags = ["--data.columns.image", "Bild", "--data.columns.text", "name", "--data.columns.group", "SKU"]
    fit(
        run,
        "--data.root",
        "shop.xlsx",
        *flags,
        "--data.images",
        "photos",
        "--trainer.default_root_dir",
        "xlsx",
    )
    assert results("xlsx")["metrics"] == results("csv")["metrics"]
    assert pd.read_csv("xlsx/split.csv").split.equals(split.split)
    assert "test/i2i_recall@1" in run("test", "--ckpt_path", "xlsx")


@pytest.mark.parametrize("seed", range(5))
def test_a_split_keeps_groups_and_copies_together_and_other_rows_do_not_move_it(seed):
    rng = np.random.default_rng(seed)

    def rows(count):  # "7.0" and "7.1" are copies
        pictures = rng.integers(2000, size=count).tolist()
        return [Row(0, f"{at}.{rng.integers(2)}", group=f"g{at // 3}" * (at < 999)) for at in pictures]

    def split(some, seed=seed):
        return SPLIT_NAMES[
            split_of(draw_rows(Rows.of(some), lambda name: name.partition(".")[0], seed)[0])
        ].tolist()

    first = rows(3000)
    splits = split(first)
    assert {name: count / 3000 for name, count in Counter(splits).items()} == pytest.approx(
        {"train": 0.8, "val": 0.1, "test": 0.1}, abs=0.04
    )
    keys = [row.group or row.image.partition(".")[0] for row in first]
    assert len(set(zip(keys, splits, strict=True))) == len(set(keys))
    kept = rng.permutation(3000)[:1000]
    assert split([first[at] for at in kept] + rows(500))[:1000] == [splits[at] for at in kept]
    assert split(first, seed + 1) != splits


def test_linked_rows_that_leave_a_split_empty_are_named_and_a_split_column_is_obeyed(shop):
    chain = pd.DataFrame({"reference": shop.image[:-1], "text": "next", "target": shop.image[1:].to_numpy()})
    (data := Triplets(chain)).rows("train")
    assert sum("179 rows are linked" in note for note in data.notes) == 2
    told = Triplets(chain.assign(split=["Train"] * 170 + ["validation"] * 9))
    assert [len(told.rows(name)) for name in ("train", "val", "test")] == [170, 9, 0]
    with pytest.raises(eigenlens.InputError, match="row 1: the split is `holdout`"):
        Triplets(chain.assign(split="holdout")).rows("train")


def test_groups_are_right_answers_both_ways_and_among_photos(shop, score, tiny_clip):
    model, photos = eigenlens.load(tiny_clip, precision=32), shop.drop_duplicates("image")
    texts, images = model.encode_queries(text=shop.text), model.encode_targets(image=photos.image)
    right, own = shop.group.to_numpy()[:, None] == photos.group.to_numpy(), np.eye(120, dtype=bool)
    siblings = (photos.group.to_numpy()[:, None] == photos.group.to_numpy()) & ~own
    ways = {
        "t2i": (texts @ images.T, right),
        "i2t": (images @ texts.T, right.T),
        "i2i": (images @ images.T - 9 * own, siblings),
    }
    expected = {
        f"{way}_recall@{k}": 100 * np.take_along_axis(truth, np.argsort(-scores), 1)[:, :k].any(axis=1).mean()
        for way, (scores, truth) in ways.items()
        for k in (1, 5, 10)
    }
    assert recalls(score(shop)) == pytest.approx(expected | {"rsum": sum(list(expected.values())[:6])})


def test_a_groups_photos_are_never_negatives_and_each_row_gets_a_sibling(shop, tiny_clip):
    (data := Pairs({"train": shop})).setup("fit")
    model = DualEncoder(OpenClip(tiny_clip))
    collation = Collation(model.collator("query"), model.collator("target"), siblings=True)
    batch = TrainBatches(data.samples, 32, 0, None, collation)[0]
    rows = shop.iloc[batch.ids]
    same, same_photo = (
        rows[name].to_numpy()[:, None] == rows[name].to_numpy() for name in ("group", "image")
    )
    assert np.array_equal(batch.positive, np.hstack([same, same]))
    assert np.array_equal(
        batch.siblings, np.hstack([same & ~same_photo, same_photo])
    )  # each has one other photo


def test_photo_to_photo_is_trained(run, shop):
    for split in ("train", "test"):
        shop.head(24).to_csv(f"{split}.csv", index=False)
    before = results(run.experiment("pairs_finetune", "--data.root", ".", command="test"))
    flags = ["--trainer.max_epochs", 60, "--data.batch_size", 24, "--model.backbone.text_blocks", 0]
    flags += [
        "--model.recipe",
        "{backbone_lr: 0.002, average: 0, warmup_steps: 0}",
        "--model.temperature",
        0.1,
    ]
    flags += ["--model.losses.ssc.init_args.weight", 0, "--trainer.enable_checkpointing", "false"]
    after = results(run.experiment("pairs_finetune", "--data.root", ".", *flags))
    assert after["metrics"]["test/i2i_recall@1"] > before["metrics"]["test/i2i_recall@1"] + 50


def test_every_listed_target_of_a_query_is_right(shop, score):
    table = shop.drop_duplicates("image").head(4).drop(columns="group").assign(text="the same")
    assert score(table)["t2i_recall@1"] == score(table)["i2t_recall@1"] == 100
    edits = pd.DataFrame({"reference": "photos/9a.png", "text": "the same", "target": table.image})
    assert score(edits)["recall@1"] == 100


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", ["pairs", "triplets"])
def test_renaming_copying_linking_and_reordering_change_no_metric(shop, tiny_clip, task, seed):
    rng, table = np.random.default_rng(seed), shop.head(45)
    if task == "triplets":
        table = pd.DataFrame(
            {"reference": np.roll(table.image, 7), "text": table.text, "target": table.image}
        )
    Path("other").mkdir()
    names = (f"other/{number}.png" for number in rng.permutation(999))

    def elsewhere(name):
        [shutil.copy, os.link, os.symlink][rng.integers(3)](Path(name).resolve(), new := next(names))
        return str(Path(new).absolute()) if rng.random() < 0.5 else new

    moved = table.assign(
        **{x: table[x].map(elsewhere) for x in table if x in ("image", "reference", "target")}
    )
    one, other = (
        eigenlens.evaluate(tiny_clip, x).metrics for x in (table, moved.sample(frac=1, random_state=seed))
    )
    assert one == other
    assert len(set(one.values())) > 2


def test_a_linked_root_with_absolute_and_relative_paths_has_each_picture_once(shop, tmp_path):
    Path("link").symlink_to(tmp_path)
    paths = [str(tmp_path / "link" / name) for name in shop.image.unique()[:4]]
    pd.DataFrame({"reference": paths[:2], "text": "x", "target": paths[2:]}).to_csv("test.csv", index=False)
    Path("test_gallery.txt").write_text("\n".join(shop.image.unique()[:5]))
    (task,) = Triplets("link").read_split("test").tasks
    assert len(task.gallery) == 5
    assert all(question.excluded in task.gallery for question in task.questions)


def test_overlap_with_train_is_counted_and_the_figure_without_it_given(run, shop):
    shop = shop.drop(columns="group")
    shop.head(90).to_csv("train.csv", index=False)
    shop.tail(60).to_csv("test.csv", index=False)
    clean = results(run.experiment("pairs", "--data.root", "."))
    assert "overlap" not in clean["protocol"]["test"]
    leaked = shop.head(30).assign(image=lambda x: [shutil.copy(at, f"{at}.copy.png") for at in x.image])
    pd.concat([leaked, shop.tail(60)]).to_csv("test.csv", index=False)
    printed = run(*run.arguments("pairs", "--data.root", ".", "--trainer.default_root_dir", "leaky"))
    assert "20 of its pictures are also in train, in 30 of its 90 rows" in printed
    leaky = results("leaky")
    assert leaky["protocol"]["test"]["overlap"] == {"pictures_in_train": 20, "rows_in_train": 30}
    assert {
        name.replace("unseen_", ""): x for name, x in leaky["metrics"].items() if "unseen_" in name
    } == clean["metrics"]


def test_half_an_emoji_and_a_latin_1_file_name_go_all_the_way(run, shop):
    name = os.fsdecode(b"photos/caf\xe9.png")
    Path("photos/1b.png").rename(name)
    table = (
        shop.head(12).astype(object).replace("photos/1b.png", name).assign(text=lambda x: x.text + " \ud83d")
    )
    lines = "\n".join(json.dumps(record) for record in table.to_dict("records"))
    for split in ("train", "test"):
        Path(f"{split}.jsonl").write_text(lines)
    folder = run.experiment("pairs", "--data.root", ".", figures=True)
    run("audit", folder)
    run("predict", "--ckpt_path", folder, "--trainer.precision", 32)
    assert "caf\\udce9.png" in (folder / "predictions_test.jsonl").read_text()
    run("index", folder, "photos", "--out", "index")
    run("export", "index", "--out", "x.parquet")
    found = run("search", "index", "--text", "\ud83d", "--top", 999, "--json", "--html", "page.html")
    assert str(Path(name).absolute()) in [hit["path"] for hit in json.loads(found)]
