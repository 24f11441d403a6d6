"""Rows whose targets look alike. A part taken from one is much harder to notice than a random one."""

import numpy as np
import torch
from torch import Tensor

from eigenlens.core.records import Item
from eigenlens.core.samples import Samples
from eigenlens.models import MultimodalEmbedder
from eigenlens.storage import load

NEIGHBOURS = 10
_POOL = 2**14
"""The neighbours are sought among this many targets at most, so the cost grows only in step with the rows."""


class LookAlikes:
    """For each row, the rows of the ten nearest other targets.

    Args:
        owners: (N,) equal for rows that are right for one another: see ``Samples.owners``.
        vectors: (V, D) unit vectors of targets.
        places: (N,) each row's place among them.
    """

    def __init__(self, owners: np.ndarray, vectors: Tensor, places: np.ndarray) -> None:
        _, first, self._owner, self._sizes = np.unique(owners, True, True, True)
        self._rows, self._starts = self._owner.argsort(kind="stable"), self._sizes.cumsum() - self._sizes
        pool = np.sort(np.random.default_rng(0).permutation(len(first))[:_POOL])
        offered, nearest = vectors[places[first[pool]]], []
        for start in range(0, len(first), 1024):
            block = np.arange(start, min(start + 1024, len(first)))
            scores = vectors[places[first[block]]] @ offered.T
            scores.masked_fill_(torch.from_numpy(block[:, None] == pool), -2)
            nearest.append(scores.topk(max(1, min(NEIGHBOURS, len(pool) - 1))).indices)
        self._nearest = pool[torch.cat(nearest).numpy()]

    def draw(self, rows: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A look-alike of each of ``rows`` that has another value, or the row itself if none is found."""
        chosen = rows.copy()
        for _ in range(2 * NEIGHBOURS):
            left = np.flatnonzero(values[chosen] == values[rows])
            near = self._nearest[
                self._owner[rows[left]], rng.integers(self._nearest.shape[1], size=len(left))
            ]
            chosen[left] = self._rows[self._starts[near] + rng.integers(self._sizes[near])]
        return np.where(values[chosen] == values[rows], rows, chosen)


def target_vectors(samples: Samples, backbone: str) -> tuple[Tensor, np.ndarray]:
    """What an untrained backbone makes of the distinct targets, and each row's place among them.

    Region features cannot be shown to it, so there a row's text stands in.
    """
    plain = load(backbone)
    model = MultimodalEmbedder(plain.backbone, hidden=0).use_precision(plain.precision).eval()
    _, first, places = np.unique(samples.contents("target"), True, True)
    items = [Item(text=row.query.text) if row.target.regions else row.target for row in samples.take(first)]
    model.fill_cache("target", lambda: items)
    return model.features("target", items), places
