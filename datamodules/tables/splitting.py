"""Splitting one table into train, val and test, without separating what belongs together."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eigenlens.core.samples import first_rows
from eigenlens.datamodules.tables.rows import Rows

SHARES = {"train": 0.8, "val": 0.1, "test": 0.1}
MOST_VAL = 2000


def linked(ends: np.ndarray, nodes: int) -> np.ndarray:
    """The number of each node's connected component, given (E, 2) edges."""
    return connected_components(
        coo_array((np.ones(len(ends), bool), ends.T), (nodes, nodes)), directed=False
    )[1]


def draw_rows(rows: Rows, identity: Callable[[str], str], seed: int) -> tuple[np.ndarray, int]:
    """A number from 0 to 1 for each row, and the size of the largest set of rows that share theirs.

    Rows that share a group or a picture form a set. Its number is a hash of its group's name, or else of
    its picture, and of nothing else. So other rows can come and go without changing it.
    """
    groups, group_names = _ranked(rows.texts["group"])
    used, photos = rows.used(), np.full(len(rows.addresses) + 1, -1, np.int32)
    known = pa.array([os.fsencode(identity(rows.addresses[at])) for at in used.tolist()], pa.large_binary())
    photos[used], photo_names = _ranked(pa.chunked_array([known]))
    # The lowest node of a set names it: a group before a photo, and a photo before a sketch.
    names = pa.chunked_array([group_names, photo_names, photo_names])
    ends = [np.where(pc.equal(rows.texts["group"], "").to_numpy(), -1, groups)]
    for role, codes in rows.pictures.items():
        start = len(group_names) + len(photo_names) * (role == "sketch")
        ends.append(np.where(codes < 0, -1, photos[codes] + start))
    own = np.maximum.reduce(ends)
    links = [
        np.stack([own[other], nodes[other]], axis=1)
        for nodes in ends
        if (other := (nodes >= 0) & (nodes != own)).any()
    ]
    component = linked(np.concatenate([np.empty((0, 2), np.int32), *links]), len(names))
    lowest = first_rows(component)
    hashes = (
        xxhash.xxh3_64_intdigest(name, seed)
        for at in range(0, len(lowest), 2**16)
        for name in names.take(lowest[at : at + 2**16]).to_pylist()
    )
    draws = np.fromiter((value / 2**64 for value in hashes), float, len(lowest))
    return draws[component[own]], int(np.bincount(component[own]).max())


def _ranked(texts: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each text's place among the distinct ones, and those in order."""
    names = texts.cast(pa.large_binary()).unique().sort()
    return pc.index_in(texts.cast(pa.large_binary()), names).to_numpy(), names


def split_of(draws: np.ndarray) -> np.ndarray:
    """Places in ``SPLIT_NAMES``."""
    return (1 + np.cumsum(list(SHARES.values()))[:-1].searchsorted(draws, "right")).astype(np.int8)


def cut_val(rows: Rows, identity: Callable[[str], str], seed: int, share: float) -> np.ndarray:
    """Whether each training row becomes val. A large table gives up about ``MOST_VAL`` rows.

    Triplets can chain a whole table together. Then only the rows of one target stay together.
    """
    share = min(share, MOST_VAL / len(rows))
    chosen = draw_rows(rows, identity, seed + 1)[0] < share
    if not 0.4 < chosen.sum() / (share * len(rows)) < 2:
        ungrouped = pa.table({"group": pa.repeat("", len(rows))})
        targets = replace(
            rows, pictures={"image": rows.pictures.get("image", rows.role("target"))}, texts=ungrouped
        )
        chosen = draw_rows(targets, identity, seed + 1)[0] < share
    return chosen
