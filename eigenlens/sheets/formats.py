"""Every kind of table as headings over numbered rows of cells."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError, cause_of, require
from eigenlens.sheets.decoding import decode, lines
from eigenlens.sheets.delimited import HEADER_WITHIN, IsHeader, Rows, find_header, read_delimited
from eigenlens.sheets.parquet import parquet_rows, read_schema

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", *JSON, ".parquet", *WORKBOOKS)


class Number(str):
    """One from JSON, as it was spelt."""


class Sheet(NamedTuple):
    """A table that has not been interpreted yet. Its rows can be read once."""

    name: str
    """For messages."""
    headings: list[str]
    rows: Rows
    """Numbered as a spreadsheet does, so the first under a header is 2; else by the record's place from 1."""
    encoding: str | None = None
    """If it was guessed."""
    tab: str = ""
    """Its name within a workbook."""


def read_sheets(path: Path, is_header: IsHeader, encoding: str | None = None) -> list[Sheet]:
    """The table in a file. Of a workbook, each sheet that has the wanted headings, or else the first."""
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOKS:
            return _workbook(path, is_header)
        if suffix == ".parquet":
            return [Sheet(str(path), read_schema(path).names, enumerate(parquet_rows(path.resolve()), 1))]
        content, guessed = decode(path, encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or cause_of(error)}.") from error
    if suffix in JSON:
        return [Sheet(str(path), *_from_records(path, _json_records(path, content)), guessed)]
    require(
        "\0" not in next(lines(content), ""),
        f"{path} starts with NUL bytes, so it is not a table of a known kind: {', '.join(SUFFIXES)}.",
    )
    return [Sheet(str(path), *read_delimited(path, content, is_header), guessed)]


def from_memory(table: Any) -> Sheet:
    """A pandas DataFrame, a Hugging Face dataset or an Arrow table."""
    if isinstance(table, pd.DataFrame):
        rows = table.astype(object).itertuples(index=False, name=None)
        return Sheet("The DataFrame", [str(name) for name in table.columns], enumerate(rows, 1))
    if hasattr(table, "features"):  # in Arrow, its pictures are still the bytes that were stored
        return _from_arrow("The dataset", table.with_format("arrow")[:])
    require(
        isinstance(table, pa.Table),
        f"A table is a path, a DataFrame or a Hugging Face dataset, not a {type(table).__name__}.",
    )
    return _from_arrow("The table", table)


def _from_arrow(name: str, table: pa.Table) -> Sheet:
    rows = (zip(*(x.to_pylist() for x in batch.columns), strict=True) for batch in table.to_batches(4096))
    return Sheet(name, table.column_names, enumerate(chain.from_iterable(rows), 1))


def _workbook(path: Path, is_header: IsHeader) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(str(path))
        tabs = {
            tab: book.get_sheet_by_name(tab, load_merged_cells=False).to_python(skip_empty_area=False)
            for tab in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from error
    sheets = []
    for tab, rows in tabs.items():
        start = [[str(cell) for cell in cells] for cells in rows[:HEADER_WITHIN]] or [[]]
        at = find_header(start, is_header)
        name = f"{path} (sheet {tab})" if len(tabs) > 1 else str(path)
        sheets.append(Sheet(name, start[at], enumerate(rows[at + 1 :], at + 2), tab=tab))
    return [sheet for sheet in sheets if is_header(sheet.headings)] or sheets[:1]


def _json_records(path: Path, content: bytes) -> Iterator[tuple[int, Any]]:
    """One object to a line, or a list of them. Numbers keep their spelling."""

    def parsed(piece: str, line: int | None) -> Any:
        try:
            return json.loads(piece, parse_int=Number, parse_float=Number, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, row {line or error.lineno}: not valid JSON ({error.msg}).") from error

    if next(filter(str.strip, lines(content)), "").lstrip().startswith("["):
        return enumerate(parsed("".join(lines(content)), None), 1)
    return ((at, parsed(line, at)) for at, line in enumerate(lines(content), 1) if line.strip())


def _from_records(path: Path, numbered: Iterable[tuple[int, Any]]) -> tuple[list[str], Rows]:
    records: list[tuple[int, Mapping[str, Any]]] = []
    headings: dict[str, str] = {}
    for number, record in numbered:
        require(isinstance(record, dict), f"{path}, row {number}: not a JSON object.")
        records.append((number, {name.strip().lower(): value for name, value in record.items()}))
        for name in record:
            headings.setdefault(name.strip().lower(), name)

    def cells(record: Mapping[str, Any]) -> Sequence[Any]:
        return [record.get(name) for name in headings]

    return list(headings.values()), ((number, cells(record)) for number, record in records)
