"""The training set as arrays, so that no process holds a Python object for each row."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.files import bytes_digest
from eigenlens.core.pictures import Picture, file_identity
from eigenlens.core.records import Item, Regions, Sample, Side, Sketch

COLUMNS = {"image": [0], "text": [1], "regions": [2, 3], "sketch": [4, 5], None: list(range(6))}
"""An item is six integers. These hold each of its fields, or all of it. -1 is an absent value."""
_PICTURES = COLUMNS["image"] + COLUMNS["sketch"][:1]
_BLOCK = 4096


class Pool(dict[Any, int]):
    """Numbers the values that it is asked for."""

    def __missing__(self, value: Any) -> int:
        if value is None:
            return -1
        self[value] = len(self)
        return self[value]


@dataclass(frozen=True, eq=False)
class Samples(Sequence[Sample]):
    """A sequence of :class:`Sample`. Make one with :meth:`of`."""

    query: np.ndarray
    """(N, 6) places in ``pictures``, ``texts`` and ``region_files``: see ``COLUMNS``."""
    target: np.ndarray
    row: np.ndarray
    subset: np.ndarray
    group: np.ndarray
    """Like ``subset``, places in ``texts``, where 0 is the empty one."""
    labels: pa.LargeListArray
    negatives: pa.LargeListArray
    """Six integers for each hard negative."""
    texts: pa.Array
    pictures: pa.RecordBatch
    """The address, identity and content of each."""
    region_files: list[str]

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> Self:
        if isinstance(samples, cls):
            return samples
        texts, pictures, files = Pool({"": 0}), Pool(), Pool()

        def codes(item: Item) -> tuple[int, ...]:
            image, text, regions, sketch = item
            stored = (files[regions.file], regions.row) if regions else (-1, -1)
            drawn = (pictures[sketch.file], sketch.traced) if sketch else (-1, -1)
            return pictures[image], texts[text], *stored, *drawn

        fixed, labels, negatives, ends = array("i"), array("i"), array("i"), array("q", [0, 0])
        for query, target, row, tags, wrong, subset, group in samples:
            fixed.extend((*codes(query), *codes(target), row, texts[subset], texts[group]))
            labels.extend([texts[tag] for tag in tags])
            negatives.extend([code for item in wrong for code in codes(item)])
            ends.extend((len(labels), len(negatives)))
        table, offsets = np.array(fixed, np.int32).reshape(-1, 15), np.array(ends).reshape(-1, 2).T
        return cls(
            table[:, :6],
            table[:, 6:12],
            table[:, 12],
            table[:, 13],
            table[:, 14],
            pa.LargeListArray.from_arrays(offsets[0], np.array(labels, np.int32)),
            pa.LargeListArray.from_arrays(offsets[1], np.array(negatives, np.int32)),
            pa.array([text.encode(errors="replace") for text in texts], pa.large_string()),
            _picture_table(list(pictures)),
            list(files),
        )

    @classmethod
    def of_columns(
        cls,
        row: np.ndarray,
        reference: np.ndarray,
        text: pa.ChunkedArray,
        target: np.ndarray,
        group: pa.ChunkedArray | None,
        addresses: list[str],
    ) -> Self:
        """Pairs or triplets, with no work for each row. Pictures are places in ``addresses``, or -1."""
        count = len(row)
        columns = [pa.array([""]), *text.chunks, *(group.chunks if group else ())]
        pooled = pa.chunked_array(columns).dictionary_encode()
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in pooled.chunks])[1:]
        query, answer = np.full((2, count, 6), -1, np.int32)
        query[:, 0], query[:, 1], answer[:, 0] = reference, codes[:count], target
        empty = pa.LargeListArray.from_arrays(np.zeros(count + 1, np.int64), np.empty(0, np.int32))
        none = np.zeros(count, np.int32)
        texts = pooled.chunks[-1].dictionary.cast(pa.large_string())
        groups = codes[count:].copy() if group else none
        return cls(query, answer, row, none, groups, empty, empty, texts, _picture_table(addresses), [])

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, at: Any) -> Any:
        rows = range(len(self))[at]
        return self.take(np.array(rows, int)) if isinstance(rows, range) else self.take(np.array([rows]))[0]

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), _BLOCK):
            yield from self[start : start + _BLOCK]

    def take(self, rows: np.ndarray) -> list[Sample]:
        """Many rows at once, which is much faster than one by one."""
        wrong, tags = self.negatives.take(rows), self.labels.take(rows)
        negatives = iter(self._items(wrong.flatten().to_numpy().reshape(-1, 6)))
        labels = iter(self._texts(tags.flatten().to_numpy()))
        columns = (
            self._items(self.query[rows]),
            self._items(self.target[rows]),
            self.row[rows].tolist(),
            [tuple([next(labels) for _ in range(count)]) for count in tags.value_lengths().to_pylist()],
            [
                tuple([next(negatives) for _ in range(size // 6)])
                for size in wrong.value_lengths().to_pylist()
            ],
            self._texts(self.subset[rows]),
            self._texts(self.group[rows]),
        )
        return list(map(Sample._make, zip(*columns, strict=True)))

    def items(self, side: Side, rows: np.ndarray) -> list[Item]:
        """One side of some rows."""
        return self._items(getattr(self, side)[rows])

    def distinct(self, side: Side) -> Iterator[Item]:
        """Each query once, or each target and hard negative."""
        codes = self.query if side == "query" else np.concatenate([self.target, self._negative_codes()])
        codes = codes[np.sort(first_rows(number_rows(codes.T)))]
        for start in range(0, len(codes), _BLOCK):
            yield from self._items(codes[start : start + _BLOCK])

    def contents(self, side: Side, field: str | None = None) -> np.ndarray:
        """A number from 0 for each row, equal where that side, or that field of it, is. Copies are equal."""
        identities, addresses = self.pictures["identity"].cast(pa.large_binary()), self.pictures["address"]
        known = pc.if_else(pc.equal(pc.binary_length(identities), 0), addresses, identities)
        first = np.concatenate([known.dictionary_encode().indices.to_numpy(), [-1]], dtype=np.int64)
        codes = getattr(self, side)
        return number_rows(first[codes[:, at]] if at in _PICTURES else codes[:, at] for at in COLUMNS[field])

    def owners(self) -> np.ndarray:
        """A number for each row, equal where the targets are one picture, or of one group."""
        return number_rows([self.group, np.where(self.group, 0, self.contents("target"))])

    def siblings(self) -> np.ndarray:
        """For each row, whether its group has a target with another picture."""
        pairs = np.unique(self.group.astype(np.int64) << 32 | self.contents("target"))
        return (np.bincount(pairs >> 32)[self.group] > 1) & (self.group > 0)

    def where(self, kept: np.ndarray) -> Self:
        """The rows at which ``kept`` is true."""
        if kept.all():
            return self
        fixed = {name: getattr(self, name)[kept] for name in ("query", "target", "row", "subset", "group")}
        return replace(self, **fixed, labels=self.labels.filter(kept), negatives=self.negatives.filter(kept))

    def addresses(self) -> list[str]:
        """Every picture that was among the samples when they were made."""
        return self._pictures(np.arange(len(self.pictures)))

    def with_pictures(self, pictures: Mapping[str, Picture]) -> Self:
        """The same samples, with each address that ``pictures`` has replaced by that picture."""
        return replace(self, pictures=_picture_table([pictures.get(at, at) for at in self.addresses()]))

    def uses(self, pictures: np.ndarray) -> np.ndarray:
        """For each row, whether it has any of the pictures at these places in :meth:`addresses`."""
        if not len(pictures):
            return np.zeros(len(self), bool)
        own = np.hstack([self.query[:, _PICTURES], self.target[:, _PICTURES]])
        found = np.asarray(np.isin(own, pictures).any(axis=1))
        owners = self.negatives.value_parent_indices().to_numpy()[::6]
        found[owners[np.isin(self._negative_codes()[:, _PICTURES], pictures).any(axis=1)]] = True
        return found

    def digest(self) -> str:
        """A hash of all that training sees. Where the files are plays no part."""
        arrays = [self.query, self.target, self.subset, self.group]
        for lists in (self.labels, self.negatives):
            arrays += [lists.value_lengths().to_numpy(), lists.flatten().to_numpy()]
        texts = [
            buffer for column in (self.texts, self.pictures["identity"]) for buffer in column.buffers()[1:]
        ]
        files = [file_identity(path).encode() for path in self.region_files]
        return bytes_digest(
            chain((np.ascontiguousarray(x).ravel() for x in arrays), filter(None, texts), files)
        )

    def _negative_codes(self) -> np.ndarray:
        return self.negatives.flatten().to_numpy().reshape(-1, 6)

    def _texts(self, codes: np.ndarray) -> list[Any]:
        return self.texts.take(pa.array(codes, mask=codes < 0)).to_pylist()

    def _pictures(self, codes: np.ndarray) -> list[Any]:
        if not (codes >= 0).any():
            return [None] * len(codes)
        columns = (
            column.to_pylist() for column in self.pictures.take(pa.array(codes, mask=codes < 0)).columns
        )
        return [
            address and (Picture(os.fsdecode(address), found, content) if found else os.fsdecode(address))
            for address, found, content in zip(*columns, strict=True)
        ]

    def _items(self, codes: np.ndarray) -> list[Item]:
        images, texts, drawn = (
            self._pictures(codes[:, 0]),
            self._texts(codes[:, 1]),
            self._pictures(codes[:, 4]),
        )
        return [
            Item(
                image,
                text,
                Regions(self.region_files[file], row) if file >= 0 else None,
                sketch and Sketch(sketch, bool(traced)),
            )
            for image, text, sketch, (_, _, file, row, _, traced) in zip(
                images, texts, drawn, codes.tolist(), strict=True
            )
        ]


def number_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """The rank from 0 of each row of some integer columns. Equal rows share theirs."""
    numbers = None
    for column in columns:
        if numbers is None:
            numbers = np.zeros(len(column), np.int32)
        if len(column) and (span := int(column.max()) - int(column.min()) + 1) > 1:
            numbers = _ranks(numbers.astype(np.int64) * span + (column - column.min()))
    assert numbers is not None
    return numbers


def _ranks(keys: np.ndarray) -> np.ndarray:
    """What ``np.unique`` gives as the inverse, in a fraction of its memory."""
    if keys.max() < 4 * len(keys):
        present = np.zeros(keys.max() + 1, bool)
        present[keys] = True
        return present.cumsum(dtype=np.int32)[keys] - 1
    order, ranks = keys.argsort(), np.empty(len(keys), np.int32)
    keys = keys[order]
    ranks[order[0]], ranks[order[1:]] = 0, (keys[1:] != keys[:-1]).cumsum(dtype=np.int32)
    return ranks


def first_rows(numbers: np.ndarray) -> np.ndarray:
    """Where each of :func:`number_rows`'s numbers first stands."""
    first = np.full(numbers.max(initial=-1) + 1, len(numbers), np.int32)
    np.minimum.at(first, numbers, np.arange(len(numbers), dtype=np.int32))
    return first


def _picture_table(pictures: list[str]) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "address": pa.array([os.fsencode(picture) for picture in pictures], pa.large_binary()),
            "identity": pa.array(
                [getattr(picture, "identity", "") for picture in pictures], pa.large_string()
            ),
            "content": pa.array(
                [getattr(picture, "content", None) for picture in pictures], pa.large_binary()
            ),
        }
    )
