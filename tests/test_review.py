"""From an audit through decisions to a cleaned table, and to training on either."""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import eigenlens
from eigenlens.datamodules import Pairs, Triplets
from eigenlens.sheets.review import Decision, Review
from tests.running import results
from tests.shops import colour_shop, read


def rows_of(data):
    rows = [row for split in ("train", "val", "test") for row in data.rows(split)]
    return sorted((row.split, row.text, *(Path(at).name for at in row.pictures())) for row in rows)


@pytest.fixture
def audit(tiny_clip):
    def call(table="shop/shop.csv", **options):
        return eigenlens.audit(table, **{"backbone": tiny_clip, "out": "found"} | options)

    return call


def test_decisions_survive_sorting_and_renaming_and_equal_the_cleaned_copy(run, audit, tiny_clip):
    table = colour_shop(300, wrong=45)
    audit()
    review = read("found/review.csv").assign(mine="a note")
    review.loc[:3, "decision"] = ["Drop", "keep", "fix", "fix"]
    review.loc[3, "replacement"] = "=my own, words"
    review.to_csv("found/review.csv", sep=";", index=False)
    edited = Path("found/review.csv").read_bytes()
    Path("shop/photos").rename("shop/pictures")
    table = table.assign(filename=table.filename.str.replace("photos", "pictures")).sort_values("sku")
    table.to_csv("shop/shop.csv", index=False)

    found = audit(overwrite=True)
    expected = table.set_index("filename")
    names = review.target.str.replace("photos", "pictures")
    expected.loc[names[2:4], "title"] = review.replacement[2:4].to_numpy()
    assert read(found.cleaned).set_index("filename").equals(expected.drop(names[0]))
    assert found.rows.decision.value_counts().to_dict() == {"": 296, "fix": 2, "drop": 1, "keep": 1}
    assert Path("found/review.csv").read_bytes() == edited
    assert rows_of(Pairs("shop/shop.csv", review="found/review.csv")) == rows_of(
        Pairs(found.cleaned, images="shop")
    )

    flags = ["--backbone", tiny_clip, "--trainer.max_steps", 1, "--trainer.default_root_dir", "run"]
    assert "1 rows dropped, 2 fixed" in run(
        "fit", "shop/shop.csv", "--data.review", "found/review.csv", *flags
    )
    protocol = results("run")["protocol"]
    assert protocol["train_rows"] + protocol["val"]["rows"] + protocol["test"]["rows"] == 299
    assert eigenlens.evaluate("run").metrics.items() <= results("run")["metrics"].items()


def test_only_undecided_training_rows_are_dropped_by_probability(audit):
    colour_shop(600, wrong=120)
    rows = audit().rows
    sure = rows[rows.probability > 0.8]
    training = sure[sure.split == "train"]
    Review.record(Path("found/review.csv"), training.key.iloc[0], Decision("keep"))
    assert len(sure) > len(training) > 20
    assert set(rows.sku) - set(read(audit(drop_above=0.8).cleaned).sku) == set(training.sku[1:])


WRITERS = {
    "tsv": (lambda table, path: table.to_csv(path, sep="\t", index=False), lambda path: read(path, sep="\t")),
    "xlsx": (
        lambda table, path: table.to_excel(path, index=False, startrow=2),
        lambda path: pd.read_excel(path, dtype={"sku": str}, engine="openpyxl"),
    ),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "json": (
        lambda table, path: table.to_json(path, orient="records"),
        lambda path: pd.DataFrame(json.loads(path.read_text())),
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_cleaned_copy_keeps_the_format_and_every_other_cell(audit, suffix):
    table, (write, read_back) = (
        colour_shop(12).assign(Price=lambda x: -x.index - 0.5, Café="é"),
        WRITERS[suffix],
    )
    write(table, path := f"shop/own.{suffix}")
    keys = audit(path).rows.set_index("sku").key
    Review.record(Path("found/review.csv"), keys[table.sku[0]], Decision("drop"))
    Review.record(Path("found/review.csv"), keys[table.sku[1]], Decision("fix", "text", "=1+1"))
    Review.record(Path("found/review.csv"), keys[table.sku[2]], Decision("fix", "target", "photos/0.png"))
    table.loc[1, "title"], table.loc[2, "filename"] = "=1+1", "photos/0.png"
    cleaned = audit(path).cleaned
    pd.testing.assert_frame_equal(read_back(cleaned), table[1:].reset_index(drop=True))
    if suffix == "xlsx":
        assert openpyxl.load_workbook(cleaned).active["C2"].data_type == "s"


def test_one_of_several_texts_is_dropped_from_a_frame_with_pictures_in_it(audit):
    table = colour_shop(6)
    frame = pd.DataFrame(
        {
            "image": [Path("shop", x).read_bytes() for x in table.filename],
            "text": [[x, f"and {x}"] for x in table.sku],
        }
    )
    keys = audit(frame).rows.set_index("text").key
    Review.record(Path("found/review.csv"), keys[table.sku[0]], Decision("drop"))
    cleaned = audit(frame).cleaned
    assert cleaned.text.tolist() == [[f"and {table.sku[0]}"], *frame.text[1:]]
    assert cleaned.image.equals(frame.image)


def test_a_repeat_is_dropped_once_and_only_in_its_own_split(audit, data):
    shutil.copytree(data / "scenes", "own")
    line = Path("own/train.csv").read_text().splitlines()[1] + "\n"
    for name in ("train", "test"):
        Path(f"own/{name}.csv").write_text(Path(f"own/{name}.csv").read_text() + line)
    for key in audit("own").rows.query("findings.str.contains('repeat')").key:
        Review.record(Path("found/review.csv"), key, Decision("drop"))
    original = rows_of(Triplets(data / "scenes"))
    assert rows_of(Triplets("own", review="found/review.csv")) == original
    assert rows_of(Triplets(audit("own").cleaned, images="own")) == original


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("KEY,delete", "row 2: the decision is `delete`"),
        ("17,drop", "row 2: `17` is not a key"),
        ("KEY,keep\nKEY,drop", "row 3 contradicts"),
        ("KEY,fix,text", "give the `replacement`"),
        ("KEY,fix,price,3", "fixes `price`"),
        ("KEY,fix,image,gone.png", "gone.png"),
        (f"v2-{'0' * 16},drop", "newer format"),
        (f"v1-{'0' * 16},drop", "another table's"),
    ],
)
def test_a_bad_review_is_refused(run, audit, lines, cause):
    colour_shop(30)
    Path("review.csv").write_text(
        "key,decision,field,replacement\n" + lines.replace("KEY", audit().rows.key[0])
    )
    assert cause in run.fails("fit", "shop/shop.csv", "--data.review", "review.csv")
