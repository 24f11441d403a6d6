"""From a sheet's cells to rows of texts and pictures."""

import io
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from eigenlens.core.errors import InputError
from eigenlens.core.files import printable
from eigenlens.core.pictures import in_memory
from eigenlens.sheets.formats import Sheet
from eigenlens.sheets.headings import ROLES, Wanted, plain

PICTURES = ("image", "reference", "target", "sketch")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


_LISTS = list, tuple, np.ndarray


class Row(NamedTuple):
    """One row of a table. A picture is its address, and whatever is absent is empty."""

    number: int
    image: str = ""
    text: str = ""
    reference: str = ""
    target: str = ""
    sketch: str = ""
    labels: str = ""
    group: str = ""
    split: str = ""
    by: tuple[str, ...] = ()

    def pictures(self) -> list[str]:
        return [picture for picture in (self.image, self.reference, self.target, self.sketch) if picture]


@lru_cache(2**16)
def resolve(folder: Path | str, name: str) -> str:
    """The absolute path that a cell names."""
    if "://" in name:
        return name
    return os.path.normpath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH118, a Path is slow


def read_rows(sheet: Sheet, wanted: Wanted, folder: Path, split: str = "") -> Iterator[Row]:
    """The rows that are not blank. One whose text is a list becomes a row for each text."""
    places, base, header = wanted.places(sheet.headings, sheet.name), str(folder), _names(sheet.headings)
    columns = [(ROLES.index(role), at, role in PICTURES) for role, at in places.items()]
    least, first = 1 + max(places[role] for role in wanted.required), places[wanted.required[0]]
    further = wanted.further_places(sheet.headings, sheet.name)

    def refusal(number: int, cause: str) -> InputError:
        return InputError(f"{sheet.name}, row {number}: {cause}")

    for number, cells in sheet.rows:
        values: list[Any] = [""] * len(ROLES)
        for slot, at, is_picture in columns:
            if at < len(cells):
                values[slot] = _picture(cells[at], base) if is_picture else cell_text(cells[at])
        if not any(values) or (len(cells) > first and _repeats(cells, first, header)):
            continue
        values[-1] = split or values[-1]
        row = Row(number, *values)
        if further:
            row = row._replace(by=tuple(cell_text(cells[at]) if at < len(cells) else "" for at in further))
        if len(cells) < least:
            absent = ", ".join(role for role in wanted.required if places[role] >= len(cells))
            raise refusal(number, f"no {absent}. It needs the columns {', '.join(wanted.required)}.")
        if not getattr(row, wanted.required[0]):
            raise refusal(number, f"`{sheet.headings[first]}` is empty. Name an image.")
        if "split" in places:
            if plain(row.split) not in SPLITS:
                raise refusal(number, f"the split is `{row.split}`. Write train, val or test in every row.")
            row = row._replace(split=SPLITS[plain(row.split)])
        if "text" in places and places["text"] < len(cells) and is_list(texts := cells[places["text"]]):
            yield from (row._replace(text=cell_text(text)) for text in list(texts) or [""])
        else:
            yield row


def own_cells(sheet: Sheet) -> dict[int, dict[str, str]]:
    """By each row's number, its cells as texts under their headings. Of a picture only the path is kept."""

    def shown(cell: Any) -> str:
        if isinstance(cell, dict) and "bytes" in cell:
            return cell.get("path") or ""
        if isinstance(cell, bytes | Image.Image):
            return ""
        return printable(cell if isinstance(cell, str) else cell_text(cell))

    names = [name + "_" * sheet.headings[:at].count(name) for at, name in enumerate(sheet.headings)]
    return {
        number: {name: shown(cell) for name, cell in zip(names, cells, strict=False) if name.strip("_ ")}
        for number, cells in sheet.rows
    }


def _names(cells: Sequence[Any]) -> list[str]:
    return [plain(cell) for cell in cells if plain(cell)]


def _repeats(cells: Sequence[Any], first: int, header: list[str]) -> bool:
    """Whether this is the header again, as in files that were joined."""
    return isinstance(cells[first], str) and "." not in cells[first] and _names(cells) == header


def is_list(cell: Any) -> bool:
    return isinstance(cell, _LISTS)


def cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()
    if is_list(cell):
        return ";".join(map(cell_text, cell))
    if isinstance(cell, float) and cell.is_integer():  # a spreadsheet has no integers
        return str(int(cell))
    return "" if pd.isna(cell) else str(cell)


def _picture(cell: Any, folder: str) -> str:
    if isinstance(cell, str):
        return (name := cell.strip()) and resolve(folder, name)
    if isinstance(cell, dict):  # Hugging Face's struct
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes | Image.Image):
        return in_memory(cell)
    return _picture(cell_text(cell), folder)


def as_parquet(sheet: Sheet, wanted: Wanted) -> bytes:
    """The columns of a table in memory that a task reads, as a file that gives the same rows."""
    places, rows = wanted.places(sheet.headings, sheet.name), [cells for _, cells in sheet.rows]
    columns = {}
    for role, at in [
        *(("", at) for at in wanted.further_places(sheet.headings, sheet.name)),
        *places.items(),
    ]:
        cells = [row[at] for row in rows]
        if role in PICTURES:
            found = [_picture(cell, "") for cell in cells]
            values: list[Any] = [{"bytes": getattr(x, "content", None), "path": str(x)} for x in found]
            columns[sheet.headings[at]] = pa.array(
                values, pa.struct({"bytes": pa.large_binary(), "path": pa.string()})
            )
        else:
            values = [[cell_text(x) for x in (cell if is_list(cell) else [cell])] for cell in cells]
            values = [[text.encode(errors="replace").decode() for text in texts] for texts in values]
            several = any(len(texts) != 1 for texts in values)
            columns[sheet.headings[at]] = pa.array(values if several else [texts[0] for texts in values])
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()
