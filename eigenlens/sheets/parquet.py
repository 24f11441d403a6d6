"""Parquet files as rows, a few at a time. The pictures in their cells stay where they are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eigenlens.core import containers
from eigenlens.core.errors import InputError


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is truncated, or is not a readable Parquet file: {error}")


def read_parquet(path: Path) -> pa.Table:
    try:
        return pq.read_table(path)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def read_schema(path: Path) -> pa.Schema:
    try:
        return pq.read_schema(path)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def holds_pictures(kind: pa.DataType) -> bool:
    """Bytes, or Hugging Face's struct of bytes and a path."""
    is_struct = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
    return is_struct or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def parquet_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    """A cell with a picture becomes its address."""
    held, start = [holds_pictures(field.type) for field in read_schema(path)], 0
    try:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(128 if any(held) else 8192, use_threads=False):
                columns = [
                    _addresses(cells, path, at, start) if held[at] else cells.to_pylist()
                    for at, cells in enumerate(batch.columns)
                ]
                yield from zip(*columns, strict=True)
                start += len(batch)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, error) from error


def _addresses(cells: pa.Array, path: Path, column: int, start: int) -> list[str | None]:
    names: list[Any] = [None] * len(cells)
    if pa.types.is_struct(cells.type):
        names = (
            pc.struct_field(cells, "path").to_pylist() if cells.type.get_field_index("path") >= 0 else names
        )
        cells = pc.struct_field(cells, "bytes")
    return [
        containers.address(path, name or "", column, start + at) if is_held else name
        for at, (name, is_held) in enumerate(zip(names, cells.is_valid().to_pylist(), strict=True))
    ]
