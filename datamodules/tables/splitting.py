"""Splitting one table into train, val and test, without separating what belongs together."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import xxhash
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eigenlens.sheets.rows import Row

SHARES = {"train": 0.8, "val": 0.1, "test": 0.1}
MOST_VAL = 2000


def linked(ends: np.ndarray, nodes: int) -> np.ndarray:
    """The number of each node's connected component, given (E, 2) edges."""
    return connected_components(
        coo_array((np.ones(len(ends), bool), ends.T), (nodes, nodes)), directed=False
    )[1]


def split_rows(
    rows: Sequence[Row], identity: Callable[[str], str], seed: int, shares: Mapping[str, float] = SHARES
) -> tuple[list[str], int]:
    """Each row's split, and the size of the largest set of rows that had to stay together.

    Rows that share a group or a picture form a set. Its split follows from a hash of its group's name, or
    else of its picture, and from nothing else. So other rows can come and go without moving it.
    """
    nodes: dict[tuple[int, str], int] = {}
    ends, own = [], []
    for row in rows:
        # The lowest key of a set names it: a group before a photo, and a photo before a sketch.
        keys = [(0, row.group)] * bool(row.group) + [
            (1 + (at is row.sketch), identity(at)) for at in row.pictures()
        ]
        numbers = [nodes.setdefault(key, len(nodes)) for key in keys]
        own.append(numbers[0])
        ends += [(numbers[0], other) for other in numbers[1:]]
    component = linked(np.array(ends, int).reshape(-1, 2), len(nodes))
    names: dict[int, tuple[int, str]] = {}
    for key, number in zip(nodes, component.tolist(), strict=True):
        names[number] = min(key, names.get(number, key))
    draws = np.empty(len(names))
    for number, (_, name) in names.items():
        draws[number] = xxhash.xxh3_64_intdigest(name.encode(errors="surrogatepass"), seed) / 2**64
    splits = np.array(list(shares), object)[
        np.cumsum(list(shares.values()))[:-1].searchsorted(draws, "right")
    ]
    return splits[component[own]].tolist(), int(np.bincount(component[own]).max())


def cut_val(rows: Sequence[Row], identity: Callable[[str], str], seed: int, share: float) -> list[str]:
    """``train`` or ``val`` for each training row. A large table gives up about ``MOST_VAL`` rows.

    Triplets can chain a whole table together. Then only the rows of one target stay together.
    """
    share = min(share, MOST_VAL / len(rows))
    shares = {"val": share, "train": 1 - share}
    splits = split_rows(rows, identity, seed + 1, shares)[0]
    if not 0.4 < splits.count("val") / (share * len(rows)) < 2:
        splits = split_rows(
            [Row(row.number, row.image or row.target) for row in rows], identity, seed + 1, shares
        )[0]
    return splits
