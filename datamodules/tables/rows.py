"""A table's rows as arrays, so that millions of them fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa

from eigenlens.core.samples import Pool, Samples
from eigenlens.sheets.rows import PICTURES, Row

SPLIT_NAMES = np.array(["", "train", "val", "test"], object)
_TEXTS = ("text", "labels", "group")
_BLOCK = 2**15


@dataclass(frozen=True, eq=False)
class Rows:
    """Iterating gives each :class:`Row`. Make one with :meth:`of`."""

    number: np.ndarray
    split: np.ndarray
    """Places in ``SPLIT_NAMES``."""
    pictures: dict[str, np.ndarray]
    """For each role that some row has: places in ``addresses``, or -1."""
    addresses: list[str]
    texts: pa.Table
    """``text``, ``labels`` and ``group``, and then the columns of ``by``."""

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        pool, splits, rest = Pool({"": 0}), {name: at for at, name in enumerate(SPLIT_NAMES)}, iter(rows)
        numbers: dict[str, list[np.ndarray]] = {
            name: [np.empty(0, np.int32)] for name in ("number", "split", *PICTURES)
        }
        texts = []
        while block := list(islice(rest, _BLOCK)):
            columns = dict(zip(Row._fields, zip(*block, strict=True), strict=True))
            numbers["number"].append(np.array(columns["number"], np.int32))
            numbers["split"].append(np.array([splits[name] for name in columns["split"]], np.int8))
            for role in PICTURES:
                codes = (
                    np.array([pool[at] for at in columns[role]], np.int32)
                    if any(columns[role])
                    else np.int32(0)
                )
                numbers[role].append(np.broadcast_to(codes - 1, len(block)))
            cells = [*(columns[name] for name in _TEXTS), *zip(*columns["by"], strict=True)]
            texts.append(pa.table(list(map(_as_array, cells)), [*_TEXTS, *map(str, range(len(cells) - 3))]))
        used = [role for role in PICTURES if any((codes >= 0).any() for codes in numbers[role])]
        return cls(
            np.concatenate(numbers["number"]),
            np.concatenate(numbers["split"], dtype=np.int8),
            {role: np.concatenate(numbers[role]) for role in used},
            list(pool)[1:],
            pa.concat_tables(texts) if texts else pa.table([_as_array(())] * 3, _TEXTS),
        )

    def __len__(self) -> int:
        return len(self.number)

    def __iter__(self) -> Iterator[Row]:
        addresses = [*self.addresses, ""]
        for start in range(0, len(self), _BLOCK):
            some, texts = slice(start, start + _BLOCK), self.texts.slice(start, _BLOCK)
            cells = [column.to_pylist() for column in texts.columns]
            blank = [""] * len(texts)
            columns = dict.fromkeys(PICTURES, blank) | dict(zip(_TEXTS, cells, strict=False))
            columns |= {
                role: [addresses[at] for at in codes[some].tolist()] for role, codes in self.pictures.items()
            }
            columns |= {"number": self.number[some].tolist(), "split": SPLIT_NAMES[self.split[some]].tolist()}
            further = zip(*cells[3:], strict=True) if cells[3:] else [()] * len(texts)
            yield from map(Row, *(columns[name] for name in Row._fields[:-1]), further, strict=True)

    def where(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        pictures = {role: codes[kept] for role, codes in self.pictures.items()}
        return replace(
            self,
            number=self.number[kept],
            split=self.split[kept],
            pictures=pictures,
            texts=self.texts.filter(kept),
        )

    def role(self, name: str) -> np.ndarray:
        return self.pictures.get(name, np.broadcast_to(np.int32(-1), len(self)))

    def used(self) -> np.ndarray:
        """The places in ``addresses`` of these rows' pictures."""
        found = np.zeros(len(self.addresses) + 1, bool)
        for codes in self.pictures.values():
            found[codes] = True
        return np.flatnonzero(found[:-1])

    def as_samples(self, target: str, grouped: bool) -> Samples:
        """Each row's text, with its reference if it has one, asks for its picture in the role ``target``."""
        places = np.full(len(self.addresses) + 1, -1, np.int32)
        used = self.used()
        places[used] = np.arange(len(used))
        reference, answer = (places[self.role(role)] for role in ("reference", target))
        group = self.texts["group"] if grouped else None
        return Samples.of_columns(
            self.number, reference, self.texts["text"], answer, group, self.used_addresses()
        )

    def used_addresses(self) -> list[str]:
        return [self.addresses[at] for at in self.used().tolist()]


def _as_array(texts: Iterable[str]) -> pa.Array:
    """Half an emoji is a lone surrogate, which Arrow refuses."""
    return pa.array([text.encode(errors="replace") for text in texts], pa.string())
