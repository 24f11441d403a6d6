"""A copy of the user's tables with some rows dropped or fixed. Every other cell stays as it was."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from os.path import relpath
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenlens.core import containers
from eigenlens.core.files import atomic_write, printable, write_text
from eigenlens.sheets.formats import JSON, WORKBOOKS, Number, Sheet
from eigenlens.sheets.parquet import holds_pictures
from eigenlens.sheets.rows import PICTURES, Row, is_list, resolve

Changes = Mapping[int, Sequence[Row]]
"""What has become of some rows, by their numbers. A cell with several texts gives several."""


def changed(sheet: Sheet, places: Mapping[str, int], before: Changes, after: Changes, folder: Path) -> Sheet:
    """The sheet with the changes made. ``places`` has each role's column."""

    def rows() -> Iterator[tuple[int, Sequence[Any]]]:
        for number, cells in sheet.rows:
            old, new = before.get(number, []), after.get(number, [])
            if old == new:
                yield number, cells
                continue
            for pictures in dict.fromkeys(tuple(row.pictures()) for row in new):
                own = [row for row in new if tuple(row.pictures()) == pictures]
                copy = [*cells, *[""] * (len(sheet.headings) - len(cells))]
                for role, at in places.items():
                    if role == "text" and [row.text for row in own] != [row.text for row in old]:
                        copy[at] = [row.text for row in own] if is_list(copy[at]) else own[0].text
                    elif role in PICTURES and (picture := getattr(own[0], role)) != getattr(old[0], role):
                        copy[at] = _picture_cell(picture, copy[at], folder)
                yield number, copy

    return sheet._replace(rows=rows())


def _picture_cell(picture: str, old: Any, folder: Path) -> Any:
    content = getattr(picture, "content", None)
    path = None if content else relpath(picture, folder)
    return {"bytes": content, "path": path} if isinstance(old, dict) else content or path


def copy_name(source: Path) -> str:
    return source.with_suffix(".xlsx").name if source.suffix.lower() in WORKBOOKS else source.name


def as_frame(sheet: Sheet) -> pd.DataFrame:
    return pd.DataFrame([cells for _, cells in sheet.rows], columns=sheet.headings)


def write_copy(sheets: Sequence[Sheet], source: Path, path: Path, folder: Path) -> None:
    """In the format of ``source``, with each header in the first row. Pictures are in ``folder``."""
    suffix, (headings, rows) = source.suffix.lower(), (sheets[0].headings, sheets[0].rows)
    records = (dict(zip(headings, cells, strict=True)) for _, cells in rows)
    if suffix in WORKBOOKS:
        _write_workbook(sheets, path)
    elif suffix == ".parquet":
        _write_parquet(records, pq.read_schema(source), path, folder)
    elif suffix in JSON:
        lines = [json.dumps(_with_numbers(record), ensure_ascii=False, default=str) for record in records]
        write_text(
            path, "[\n" + ",\n".join(lines) + "\n]\n" if suffix == ".json" else "\n".join([*lines, ""])
        )
    else:
        writer = csv.writer(text := io.StringIO(), delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerows([headings, *(cells for _, cells in rows)])
        write_text(path, "\ufeff" * (not text.getvalue().isascii()) + text.getvalue())


def _write_parquet(records: Iterator[dict[str, Any]], schema: pa.Schema, path: Path, folder: Path) -> None:
    def cell(value: Any, kind: pa.DataType) -> Any:
        if not (value and holds_pictures(kind)):
            return value
        content = containers.content(picture := resolve(folder, value))
        if pa.types.is_struct(kind):
            return {"bytes": content, "path": containers.name_of(picture) or None if content else value}
        return content or Path(picture).read_bytes()

    with atomic_write(path) as file, pq.ParquetWriter(file, schema) as writer:
        while some := list(islice(records, 100 if any(map(holds_pictures, schema.types)) else 2**16)):
            cells = [
                {field.name: cell(record[field.name], field.type) for field in schema} for record in some
            ]
            writer.write_table(pa.Table.from_pylist(cells, schema))


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_numbers(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [_with_numbers(entry) for entry in value]
    return json.loads(value) if isinstance(value, Number) else value


def _write_workbook(sheets: Sequence[Sheet], path: Path) -> None:
    from xlsxwriter import Workbook

    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "default_date_format": "yyyy-mm-dd hh:mm",
    }
    with atomic_write(path) as file, Workbook(file, options) as book:
        for sheet in sheets:
            tab = book.add_worksheet(sheet.tab[:31])
            for at, cells in enumerate([sheet.headings, *(cells for _, cells in sheet.rows)]):
                tab.write_row(at, 0, [printable(cell) if isinstance(cell, str) else cell for cell in cells])
