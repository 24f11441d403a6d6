"""Rows as the frozen features of their parts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.core.samples import Samples, first_rows, number_rows
from eigenlens.datamodules.noise import Part
from eigenlens.models import Replicas

BUNDLE = 16


class Features(NamedTuple):
    """The last part is the target, and the others make up the query."""

    vectors: list[Tensor]
    """For each part, (V, D): a unit vector for each distinct value."""
    values: np.ndarray
    """(N, parts): each row's places among them."""
    owners: np.ndarray
    """(N,) from 0, equal for rows that are right for one another."""
    bundles: np.ndarray
    """(N,) see :func:`bundles`."""


def all_parts(parts: Mapping[str, Part]) -> dict[str, Part]:
    """Those that can be wrong, and whichever side has none of them. The target is the last."""
    query = {name: part for name, part in parts.items() if part.side == "query"}
    target = {name: part for name, part in parts.items() if part.side == "target"}
    return (query or {"query": Part("query")}) | (target or {"target": Part("target")})


def bundles(owners: np.ndarray) -> np.ndarray:
    """A random number from 0 for each row, shared by up to 16 rows of one owner.

    A bundle is held out or sampled whole. A large owner, such as a class, is on both sides.
    """
    order, sizes = owners.argsort(kind="stable"), np.bincount(owners)
    rank = np.empty(len(owners), np.int32)
    rank[order] = np.arange(len(owners), dtype=np.int32) - (sizes.cumsum() - sizes).astype(np.int32).repeat(
        sizes
    )
    numbers = number_rows([owners, rank // BUNDLE])
    return np.random.default_rng(0).permutation(np.arange(numbers.max() + 1, dtype=np.int32))[numbers]


class FeatureReader:
    """Reads any of the samples through a backbone that has not trained on them.

    Attributes:
        values: (N, parts), equal where rows have the same part. Copies are equal.
        twins: (N,) the first row of the same subset that has all the same parts.
    """

    def __init__(self, models: Replicas, samples: Samples, parts: Mapping[str, Part]) -> None:
        self.models, self.samples, self.parts = models, samples, list(all_parts(parts).values())
        self.values = np.stack([part.values(samples) for part in self.parts], axis=1)
        places = number_rows([samples.subset, *self.values.T])
        first, self._owners = first_rows(places), samples.owners()
        self.twins = first[places]
        self.bundles = bundles(number_rows([samples.subset[first], self._owners[first]]))[places]
        self._kept = [(pd.Index([]), torch.empty(0))] * len(self.parts)

    def read(self, rows: np.ndarray, cache: bool = False, keep: bool = False) -> Features:
        """``cache`` stores the frozen stems' outputs on disk, and ``keep`` the vectors for later calls."""
        vectors, values = [], []
        for at, part in enumerate(self.parts):
            distinct, first, places = np.unique(self.values[rows, at], True, True)
            known, kept = self._kept[at]
            found = known.get_indexer(pd.Index(distinct))
            fresh = self._encode(part, rows[first[found < 0]], cache)
            order = torch.from_numpy(np.argsort(found < 0, kind="stable").argsort())
            vectors.append(torch.cat([kept[torch.from_numpy(found[found >= 0])], fresh])[order])
            values.append(places)
            if keep:
                self._kept[at] = pd.Index(distinct), vectors[-1]
        owners = np.unique(self._owners[rows], return_inverse=True)[1]
        return Features(vectors, np.stack(values, axis=1), owners, self.bundles[rows])

    def _encode(self, part: Part, rows: np.ndarray, cache: bool) -> Tensor:
        if not len(rows):
            return torch.empty(0)
        vectors = self.models.features(part.side, self.samples.items(part.side, rows), part.field, cache)
        require(vectors.isfinite().all(), "The backbone's features are not finite, so no row can be judged.")
        return vectors
