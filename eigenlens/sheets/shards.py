"""Many files as one table: WebDataset tars, or the Parquet files of a Hugging Face dataset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from eigenlens.core.errors import require
from eigenlens.core.progress import progress
from eigenlens.sheets.formats import Sheet
from eigenlens.sheets.headings import plain
from eigenlens.sheets.parquet import parquet_rows, read_schema
from eigenlens.sheets.rows import SPLITS
from eigenlens.sheets.webdataset import read_tar

_NUMBERED = re.compile(r"(?:(.*?)[-_.])?\d+(?:-of-(\d+))?(?:-[0-9a-f]+)?")


@dataclass(frozen=True)
class Shards:
    paths: tuple[Path, ...]

    def sheet(self) -> Sheet:
        """Its rows are numbered through all the files."""
        first = self.paths[0]
        name = str(first) if len(self.paths) == 1 else f"{first} and the {len(self.paths) - 1:,} after it"
        if first.suffix.lower() == ".tar":
            headings = list(dict.fromkeys(chain.from_iterable(islice(self._samples(), 100))))
            return Sheet(
                name, headings, enumerate(([x.get(key) for key in headings] for x in self._samples()), 1)
            )
        headings = read_schema(first).names
        for path in self.paths:
            require(read_schema(path).names == headings, f"{path} has other columns than {first}.")
        return Sheet(name, headings, enumerate(chain.from_iterable(map(parquet_rows, self._each())), 1))

    def _each(self) -> Iterator[Path]:
        yield from progress(self.paths, "Reading", unit="shards")

    def _samples(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(map(read_tar, self._each()))


def find_shards(folder: Path) -> dict[str, Shards]:
    """By split, or under an empty name. A split is a folder of them, or the start of their names."""
    for place in (folder, folder / "data"):
        found: dict[str, list[Path]] = {}
        for path in _shards_in(place):
            start = re.split(r"[-_.]", path.name)[0]
            found.setdefault(SPLITS.get(plain(start), ""), []).append(path)
        for inner in sorted(place.glob("[!.]*/")):
            if (split := SPLITS.get(plain(inner.name))) and (paths := _shards_in(inner, any_name=True)):
                found.setdefault(split, []).extend(paths)
        if found:
            require("" not in found or len(found) == 1, f"{place} has shards with a split, and some without.")
            return {split: Shards(_complete(paths)) for split, paths in found.items()}
    return {}


def _shards_in(folder: Path, any_name: bool = False) -> list[Path]:
    """Beside tars, a Parquet file only repeats what they hold."""
    files = sorted(
        folder.glob("[!.]*.*"), key=lambda path: re.sub(r"\d+", lambda x: x[0].zfill(12), path.name)
    )
    tars = [path for path in files if path.suffix.lower() == ".tar"]
    parts = [x for x in files if x.suffix.lower() == ".parquet" and (any_name or _NUMBERED.fullmatch(x.stem))]
    return tars or parts


def _complete(paths: list[Path]) -> tuple[Path, ...]:
    total = (named := _NUMBERED.fullmatch(paths[0].stem)) and named[2]
    require(
        not total or len(paths) >= int(total),
        f"{paths[0]} is one of {int(total or 0)} files, but only {len(paths)} are there. "
        "Fetch the others, or rename these.",
    )
    return tuple(paths)
