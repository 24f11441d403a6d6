"""Rows as the frozen features of their parts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.core.samples import Samples, number_rows
from eigenlens.datamodules.noise import Part
from eigenlens.models import Retriever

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
    rank = pd.Series(owners).groupby(owners).cumcount().to_numpy()
    numbers = number_rows(np.stack([owners, rank // BUNDLE], axis=1))
    return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers]


class FeatureReader:
    """Reads any of the samples through a backbone that has not trained on them.

    Attributes:
        values: (N, parts), equal where rows have the same part. Copies are equal.
        twins: (N,) the first row of the same subset that has all the same parts.
    """

    def __init__(self, model: Retriever, samples: Samples, parts: Mapping[str, Part]) -> None:
        self.model, self.samples, self.parts = model, samples, list(all_parts(parts).values())
        self.values = np.stack([part.values(samples) for part in self.parts], axis=1)
        _, first, places = np.unique(number_rows(np.column_stack([samples.subset, self.values])), True, True)
        self.twins, self._owners = first[places], samples.owners()
        self.bundles = bundles(number_rows(np.column_stack([samples.subset, self._owners])[first]))[places]
        self._kept = [(pd.Index([]), torch.empty(0))] * len(self.parts)

    def read(self, rows: np.ndarray, cache: bool = False, keep: bool = False) -> Features:
        """``cache`` stores the frozen stems' outputs on disk, and ``keep`` the vectors for later calls."""
        vectors, values = [], []
        for at, part in enumerate(self.parts):
            distinct, first, places = np.unique(self.values[rows, at], True, True)
            known, kept = self._kept[at]
            found = known.get_indexer(pd.Index(distinct))
            fresh = self._encode(part, rows[first[found < 0]], cache)
            order = np.argsort(found < 0, kind="stable").argsort()
            vectors.append(torch.cat([kept[found[found >= 0]], fresh])[order])
            values.append(places)
            if keep:
                self._kept[at] = pd.Index(distinct), vectors[-1]
        owners = np.unique(self._owners[rows], return_inverse=True)[1]
        return Features(vectors, np.stack(values, axis=1), owners, self.bundles[rows])

    def _encode(self, part: Part, rows: np.ndarray, cache: bool) -> Tensor:
        if not len(rows):
            return torch.empty(0)
        items = self.samples.items(part.side, rows)
        if cache:
            self.model.fill_cache(part.side, items.copy)
        vectors = self.model.features(part.side, items, part.field)
        require(vectors.isfinite().all(), "The backbone's features are not finite, so no row can be judged.")
        return vectors
