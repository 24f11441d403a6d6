"""Reading the user's own tables, however a person or a spreadsheet saved them."""

import csv
import io
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from bs4.dammit import UnicodeDammit

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import read_lines, read_text
from eigenlens.core.records import Item

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")

_Rows = Iterator[tuple[int, dict[str, Any]]]


class Row(NamedTuple):
    """One row of a table. Every cell is text."""

    table: Path
    number: int
    """As a spreadsheet numbers it, so the first under a header is 2; else the record's place from 1."""
    cells: dict[str, str]

    def path(self, column: str) -> str:
        """The absolute path that a cell names."""
        require(self.cells[column], f"{self.table}, row {self.number}: `{column}` is empty. Name an image.")
        return resolve(self.table.parent, self.cells[column])


def resolve(folder: Path, name: str) -> str:
    return os.path.normpath(folder / name.replace("\\", "/"))


def read_gallery(folder: Path, split: str) -> list[Item]:
    """The further images that ``<split>_gallery.txt`` lists, if there is one."""
    path = folder / f"{split}_gallery.txt"
    return [Item(resolve(folder, name)) for name in read_lines(path)] if path.exists() else []


def read_table(folder: Path, split: str, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows of ``<split>.csv`` or its like that are not blank; none if there is no such file."""
    names = [split + suffix for suffix in SUFFIXES]
    found = sorted(path for path in folder.glob("*.*") if path.name.lower() in names)
    if not found:
        return []
    require(len(found) == 1, f"{folder} has both {found[0].name} and {found[-1].name}. Keep one of them.")
    path = found[0]
    readers = {".jsonl": _json_rows, ".parquet": _parquet_rows}
    rows = []
    for number, cells in readers.get(path.suffix.lower(), _delimited_rows)(path, required):
        absent = [column for column in required if column not in cells]
        require(not absent, f"{path}, row {number}: no {', '.join(absent)}. {_needs(required)}")
        row = Row(path, number, {column: _text(cells.get(column)) for column in (*required, *optional)})
        row.cells["text"] = row.cells["text"].replace("\N{NO-BREAK SPACE}", " ")
        if any(row.cells.values()):
            rows.append(row)
    require(rows, f"{path} has no rows. Add some, or remove the file.")
    return rows


def _needs(required: Sequence[str]) -> str:
    return f"It needs the columns {', '.join(required)}."


def _name(column: object) -> str:
    return str(column).strip().lower()


def _text(value: object) -> str:
    if isinstance(value, list):
        return ";".join(map(str, value))
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _delimited_rows(path: Path, required: Sequence[str]) -> _Rows:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    delimiter, line, header = _find_header(path, text, required)
    for column in required:
        require(header.count(column) == 1, f"{path}, row {line}: `{column}` heads two columns. Rename one.")
    # Tab-separated files are often written without quoting, so that a quote is just a character.
    quoting = csv.QUOTE_NONE if delimiter == "\t" and not _quotes_are_sound(text) else csv.QUOTE_MINIMAL
    number = 0
    try:
        for number, cells in enumerate(_records(text, delimiter, quoting=quoting, strict=True), 1):
            if number <= line or not "".join(cells).strip() or [_name(cell) for cell in cells] == header:
                continue
            require(
                not "".join(cells[len(header) :]).strip(),
                f"{path}, row {number}: {len(cells)} cells under {len(header)} headings. "
                f"Put double quotes around a text that contains {delimiter!r}.",
            )
            yield number, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a double quote is not closed where its cell ends ({error}). "
            'Put quotes around the whole cell, and write a quote inside it as "".'
        ) from error


def _records(text: str, delimiter: str, **options: Any) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, **options)


def _quotes_are_sound(text: str) -> bool:
    try:
        return not any("\t" in cell for cells in _records(text, "\t", strict=True) for cell in cells)
    except csv.Error:
        return False


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and names of the first row that has every required column."""
    for delimiter in ",;\t|":
        for number, cells in enumerate(_records(text[:20_000], delimiter), 1):
            header = [_name(cell) for cell in cells]
            if set(required) <= set(header):
                while not header[-1]:
                    header.pop()
                return delimiter, number, header
    start = text.strip().partition("\n")[0][:80]
    raise InputError(f"{path} has no usable header: it starts with {start!r}. {_needs(required)}")


def _json_rows(path: Path, required: Sequence[str]) -> _Rows:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                record = json.loads(line, parse_int=str, parse_float=str)
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, row {number}: not valid JSON ({error.msg}).") from error
            require(isinstance(record, dict), f"{path}, row {number}: not a JSON object. {_needs(required)}")
            yield number, {_name(column): value for column, value in record.items()}


def _parquet_rows(path: Path, required: Sequence[str]) -> _Rows:
    for number, record in enumerate(read_parquet(path), 1):
        yield number, {_name(column): value for column, value in record.items()}


def read_parquet(path: Path) -> list[dict[str, Any]]:
    try:
        return pq.read_table(path).to_pylist()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
