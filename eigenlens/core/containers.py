"""Pictures inside tars and Parquet files, read in place.

The address of one is ``FILE::NAME@A+B``: in a tar its offset and size, in Parquet its column and row.
"""

import re
from collections import OrderedDict
from pathlib import Path
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_ADDRESS = re.compile(r"(.*\.(tar|parquet))::[^/]*@(\d+)\+(\d+)", re.IGNORECASE | re.DOTALL)
KEPT_BYTES = 2**29
"""Parquet is read a row group at a time. A process keeps this much of the latest."""
_groups: OrderedDict[tuple[Any, ...], pa.ChunkedArray] = OrderedDict()
_lock = Lock()


def address(file: Path, name: str, first: int, second: int) -> str:
    base = name.replace("\\", "/").rpartition("/")[2]
    return f"{file}::{base}@{first}+{second}"


def file_of(picture: str) -> str:
    """The file that holds it, which may be its own."""
    return found[1] if "::" in picture and (found := _ADDRESS.fullmatch(picture)) else picture


def name_of(picture: str) -> str:
    return picture.removeprefix(file_of(picture) + "::").rpartition("@")[0]


def content(picture: str) -> bytes | None:
    """Its bytes, unless it is a file of its own. Raises ``OSError``."""
    if (held := getattr(picture, "content", None)) is not None:
        return held
    if "::" not in picture or not (found := _ADDRESS.fullmatch(picture)):
        return None
    path, first, second = Path(found[1]), int(found[3]), int(found[4])
    if found[2].lower() == "parquet":
        return _cell(path, first, second)
    with path.open("rb", buffering=0) as file:
        file.seek(first)
        return file.read(second)


def _cell(path: Path, column: int, row: int) -> bytes:
    status = path.stat()
    version = (path, status.st_mtime_ns, status.st_size, column)
    with _lock:
        key = next((key for key in reversed(_groups) if key[0] == version and row in key[1]), None)
        if key is None:
            rows, cells = _row_group(path, column, row)
            _groups[key := (version, rows)] = cells
            while len(_groups) > 1 and sum(each.nbytes for each in _groups.values()) > KEPT_BYTES:
                _groups.popitem(last=False)
        _groups.move_to_end(key)
        cell = _groups[key][row - key[1].start].as_py()
    return (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def _row_group(path: Path, column: int, row: int) -> tuple[range, pa.ChunkedArray]:
    try:
        with pq.ParquetFile(path) as file:
            start = 0
            for group in range(file.num_row_groups):
                rows = range(start, start := start + file.metadata.row_group(group).num_rows)
                if row in rows:
                    return rows, file.read_row_group(group, [file.schema_arrow.names[column]], False)[0]
    except (pa.ArrowException, IndexError) as error:
        raise OSError(0, str(error)) from error
    raise OSError(0, "no such row")
