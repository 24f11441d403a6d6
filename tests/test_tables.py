"""The user's own tables give the same records however they were saved."""

import csv
import io
import json

import pandas as pd
import pytest

from eigenlens.core.errors import InputError
from eigenlens.datamodules import Triplets

HEADER = ["reference", "text", "target"]
ROWS = [
    ["img/a.png", 'café, "red"; not blue', "img/b.png"],
    ["007", "NA", "img/a.png"],
    ["img/b.png", "null", "007"],
    ["img/b.png", "2", "img/a.png"],
    ["img/a.png", "", "007"],
    ["img/a.png", "two\nlines", "007"],
]


def delimited(rows=(HEADER, *ROWS), **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def parquet():
    return pd.DataFrame(ROWS, columns=HEADER).replace({"": None}).to_parquet()


FORMS = {
    "plain": ("csv", delimited().encode()),
    "semicolons": ("csv", delimited(delimiter=";").encode()),
    "tabs": ("tsv", delimited(delimiter="\t").encode()),
    "all quoted": ("csv", delimited(quoting=csv.QUOTE_ALL).encode()),
    "byte-order mark": ("csv", delimited().encode("utf-8-sig")),
    "CRLF": ("csv", delimited().replace("\n", "\r\n").encode()),
    "Excel on Windows": ("csv", delimited().encode("cp1252")),
    "Excel's Unicode text": ("tsv", delimited(delimiter="\t").encode("utf-16")),
    "header case": ("CSV", delimited([[" Reference", "TEXT ", "Target"], *ROWS]).encode()),
    "extra columns": ("csv", delimited([["id", *HEADER, ""], *(["1", *row, ""] for row in ROWS)]).encode()),
    "blank rows": ("csv", delimited([HEADER, [], *ROWS[:2], ["", "", ""], *ROWS[2:], []]).encode()),
    "title": ("csv", delimited([["My triplets, May"], [], HEADER, *ROWS]).encode()),
    "backslashes": ("csv", delimited().replace("/", "\\").encode()),
    "JSON Lines": (
        "jsonl",
        "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode(),
    ),
    "Parquet": ("parquet", parquet()),
}


def read(folder, suffix, content):
    (folder / f"train.{suffix}").write_bytes(content)
    return Triplets(str(folder)).read_train()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(tmp_path, form):
    found = [(s.query.image, s.query.text, s.target.image) for s in read(tmp_path, *FORMS[form])]
    assert found == [
        (str(tmp_path / reference), text, str(tmp_path / target)) for reference, text, target in ROWS
    ]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    assert [sample.row for sample in read(tmp_path, *FORMS["blank rows"])] == [3, 4, 6, 7, 8, 9]


def test_a_quote_in_an_unquoted_tsv_is_a_character(tmp_path):
    samples = read(tmp_path, "tsv", b'reference\ttext\ttarget\na\t"big" one\tb\na\t"open\tb\na\tshut"\tb\n')
    assert [sample.query.text for sample in samples] == ['"big" one', '"open', 'shut"']


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("csv", b"", "no usable header"),
        ("csv", b"ref,text,target\na,b,c", "needs the columns reference, text, target"),
        ("csv", b"reference,text,target\n", "has no rows"),
        ("csv", b"reference,text,text,target\na,b,c,d", "heads two columns"),
        ("csv", b"reference,text,target\na,red, not blue,b", "row 2: 4 cells under 3 headings"),
        ("csv", b"reference,text,target\na,b,c\na,b", "row 3: no target"),
        ("csv", b"reference,text,target\n,b,c", "row 2: `reference` is empty"),
        ("csv", b'reference,text,target\na,"open,c\na,b,c\n', "row 2: a double quote is not closed"),
        ("csv", b"PK\x03\x04\x00\x00\xff\x81", "no usable header"),
        ("jsonl", b'{"reference": "a", "text": "b", "target": "c"}\n{oops', "row 2: not valid JSON"),
        ("jsonl", b"[1]", "row 1: not a JSON object"),
        ("parquet", b"nope", "not a readable Parquet file"),
    ],
)
def test_an_ambiguous_table_names_the_file_and_the_cause(tmp_path, suffix, content, message):
    with pytest.raises(InputError, match=f"train.{suffix}.*{message}"):
        read(tmp_path, suffix, content)


def test_two_tables_for_one_split_are_refused(tmp_path):
    read(tmp_path, *FORMS["plain"])
    with pytest.raises(InputError, match=r"both train\.csv and train\.tsv"):
        read(tmp_path, *FORMS["tabs"])


def test_the_gallery_is_the_named_images_and_the_listed_ones(tmp_path):
    (tmp_path / "val.csv").write_text("reference,text,target\na.png,x,b.png\n")
    (tmp_path / "val_gallery.txt").write_bytes(b"\xef\xbb\xbf./b.png\r\n\r\nmore\\c.png\r\n")
    (task,) = Triplets(str(tmp_path)).read_split("val").tasks
    assert [item.image for item in task.gallery] == [
        str(tmp_path / name) for name in ("a.png", "b.png", "more/c.png")
    ]
    assert task.questions[0].excluded == task.gallery[0]


def test_a_no_break_space_is_a_space_and_an_empty_gallery_list_is_refused(tmp_path):
    (tmp_path / "test.csv").write_text("reference,text,target\na.jpg,in\xa0red,b.jpg\n")
    assert Triplets(str(tmp_path)).read_split("test").tasks[0].questions[0].query.text == "in red"
    (tmp_path / "test_gallery.txt").write_text("\n")
    with pytest.raises(InputError, match="is empty"):
        Triplets(str(tmp_path)).read_split("test")
