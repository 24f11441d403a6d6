"""The user's own tables give the same records however they were saved."""

import csv
import io
import json

import pandas as pd
import pytest

from eigenlens.core.errors import InputError
from eigenlens.datamodules import Triplets
from eigenlens.sheets.sources import TableSource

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


def workbook(*tabs):
    """Under a title, with the text `2` as a number."""
    with pd.ExcelWriter(content := io.BytesIO(), "openpyxl") as book:
        for tab in tabs:
            rows = [["Read me"]] if tab == "Notes" else [["My triplets"], [], HEADER, *ROWS]
            rows = [[*row, *[None] * (len(HEADER) - len(row))] for row in rows]
            pd.DataFrame(rows).replace({"2": 2}).to_excel(book, sheet_name=tab, header=False, index=False)
    return content.getvalue()


FORMS = {
    "Excel": ("xlsx", workbook("Sheet1")),
    "JSON": ("json", json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1).encode()),
    "a list named as lines": (
        "jsonl",
        json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS]).encode(),
    ),
    "JSON Lines with CR": (
        "jsonl",
        "\r".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode(),
    ),
    "padded with NUL": ("csv", delimited().replace("NA", "NA\0\0").encode()),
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
    return list(Triplets(str(folder)).read_train())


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
        ("csv", b"", "needs the columns.*headings are: none"),
        (
            "csv",
            b"ref,text,target\na,b,c",
            "headings are: `ref`, `text`, `target`.*\n.*--data.columns.reference NAME",
        ),
        ("csv", b"reference,text,target\n", "has no rows"),
        ("csv", b"reference,text,text,target\na,b,c,d", "heads two columns"),
        ("csv", b"reference,text,target\na,red, not blue,b", "row 2: 4 cells under 3 headings"),
        ("csv", b"reference,text,target\na,b,c\na,b", "row 3: no target"),
        ("csv", b"reference,text,target\n,b,c", "row 2: `reference` is empty"),
        ("csv", b'reference,text,target\na,"open,c\na,b,c\n', "row 2: a double quote is not closed"),
        ("csv", b"PK\x03\x04\x00\x00\xff\x81", "not a table|not text"),
        ("jsonl", b'{"reference": "a", "text": "b", "target": "c"}\n{oops', "row 2: not valid JSON"),
        ("jsonl", b"[1]", "row 1: not a JSON object"),
        ("parquet", b"nope", "not a readable Parquet file"),
    ],
)
def test_an_ambiguous_table_names_the_file_and_the_cause(tmp_path, suffix, content, message):
    with pytest.raises(InputError, match=f"train.{suffix}.*({message})"):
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


PHRASES = {
    "cp1252": ["Robe d'été à fleurs, très légère", "Größe 42, grüner Gürtel", "café crème – “soft” €20"],
    "cp1251": ["Красные туфли на каблуке", "Синяя куртка с капюшоном", "Кожаная сумка, чёрная"],
    "cp1250": ["Żółta kurtka z kapturem", "Skórzane buty męskie, brązowe", "Červené šaty s dlouhým rukávem"],
    "gbk": ["红色高跟鞋", "蓝色连帽夹克", "黑色真皮手提包"],
    "shift_jis": ["赤いハイヒール", "青いフード付きジャケット", "黒の革のバッグ"],
}


@pytest.mark.parametrize("english", [0, 9000])
@pytest.mark.parametrize("encoding", PHRASES)
def test_a_spreadsheets_code_page_is_read_and_named(tmp_path, encoding, english):
    texts = ["a plain leather shoe with laces"] * english + PHRASES[encoding]
    (tmp_path / "train.csv").write_bytes(
        delimited([HEADER, *(["a", text, "b"] for text in texts)]).encode(encoding)
    )
    guessed, told = Triplets(tmp_path), Triplets(tmp_path, encoding=encoding)
    assert [[sample.query.text for sample in data.read_train()] for data in (guessed, told)] == [texts, texts]
    assert "--data.encoding" in guessed.notes[0]
    assert not told.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,café,b\na,crème brûlée,b\n".encode() + b"a,x\xff,b\n", "row 4: a byte is not valid UTF-8"),
        (
            b'0.png,"Dawn,b.png\n1.png,x,b.png\n2.png,screen of 27",b.png\n',
            "rows 2 to 4: a double quote opens",
        ),
    ],
)
def test_a_stray_byte_or_quote_is_refused_with_its_rows(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "csv", b"reference,text,target\n" + content)


def test_a_huge_cell_is_read(tmp_path):
    assert (
        len(read(tmp_path, "csv", delimited([HEADER, ["a", "x, " * 50_000, "b"]]).encode())[0].query.text)
        == 149_999
    )


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_list_of_texts_is_a_row_for_each_and_nan_is_empty(tmp_path, suffix):
    records = [
        dict(zip(HEADER, ("a", text, "b"), strict=True)) for text in (["one", "two; three"], float("nan"))
    ]
    content = (
        "\n".join(map(json.dumps, records)).encode()
        if suffix == "jsonl"
        else pd.DataFrame(records).to_parquet()
    )
    assert [(s.row, s.query.text) for s in read(tmp_path, suffix, content)] == [
        (1, "one"),
        (1, "two; three"),
        (2, ""),
    ]


def test_other_names_for_the_splits_are_read_and_the_rest_are_named(tmp_path):
    for name, form in (
        ("Valid.csv", "plain"),
        ("test.xlsx", "Excel"),
        ("train.json", "JSON"),
        ("train2.csv", "plain"),
    ):
        (tmp_path / name).write_bytes(FORMS[form][1])
    (tmp_path / "Test_gallery.txt").write_text("more.png")
    (tmp_path / "~$test.xlsx").write_text("Excel's lock")
    data = Triplets(tmp_path)
    assert [len(data.rows(split)) for split in ("train", "val", "test")] == [6, 6, 6]
    assert data.read_split("test").tasks[0].gallery[-1].image == str(tmp_path / "more.png")
    assert data.notes == ["Not read, since no split has that name: train2.csv."]


def test_a_workbooks_sheets_are_splits_or_must_be_one(tmp_path):
    (path := tmp_path / "book.xlsx").write_bytes(workbook("Notes", "Train", "test"))
    assert [len(Triplets(path).rows(split)) for split in ("train", "val", "test")] == [6, 0, 6]
    path.write_bytes(workbook("May", "June"))
    with pytest.raises(InputError, match="several sheets with these columns: May, June"):
        Triplets(path).rows("train")


@pytest.mark.parametrize(
    ("headings", "columns", "expected"),
    [
        ("image,text", {}, "pairs"),
        ("File name,Description", {}, "pairs"),
        ("image,sketch", {}, "sketches"),
        ("image,text,reference,target", {}, "triplets"),
        ("image,text,reference,target", {"image": "target"}, "pairs"),
        ("a,b,c", {"reference": "a", "target": "c"}, "triplets"),
        ("a,b", {"sketch": "b"}, "sketches"),
    ],
)
def test_the_columns_choose_the_experiment(tmp_path, headings, columns, expected):
    (tmp_path / "t.csv").write_text(f"{headings}\n{headings}x\n")
    assert TableSource(tmp_path / "t.csv").task(columns) == expected
