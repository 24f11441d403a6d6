"""What the judge sees of a row. Real rows and decoys get the very same signals."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from eigenlens.auditing.features import Features
from eigenlens.auditing.heads import Head, Moments

FOLDS = 4
WIDTH = 192
"""The heads read this many principal components of each part."""
CROWD, POOL = 4, 4096


class Space:
    """What holds of some rows' features whichever are wrong: means, axes and a pool of values."""

    def __init__(self, features: Features) -> None:
        self.means = [vectors.mean(dim=0) for vectors in features.vectors]
        self.axes, self.pools = [], []
        for vectors, mean in zip(features.vectors, self.means, strict=True):
            spread, axes = torch.linalg.eigh((vectors - mean).T @ (vectors - mean) / len(vectors))
            self.axes.append(axes[:, -WIDTH:] / spread[-WIDTH:].sum().clamp(min=1e-9).sqrt())
            self.pools.append(vectors[np.random.default_rng(0).permutation(len(vectors))[:POOL].tolist()])
        self.columns = torch.cat([torch.full((axes.shape[1],), at) for at, axes in enumerate(self.axes)])


class Placed:
    """Some rows in a :class:`Space`.

    Attributes:
        reduced: For each part, its distinct values' principal components.
        folds: (N,) which heads may score each row.
        comparable: The pairs of parts whose cosine means something. Region features are of another width.
    """

    def __init__(self, features: Features, space: Space) -> None:
        self.vectors, self.values, self.owners, bundles = features
        self.space, self.folds = space, bundles % FOLDS
        self.reduced = [
            x @ axes - mean @ axes
            for x, mean, axes in zip(self.vectors, space.means, space.axes, strict=True)
        ]
        pairs = combinations(range(len(self.vectors)), 2)
        self.comparable = [(a, b) for a, b in pairs if len(space.means[a]) == len(space.means[b])]

    @cached_property
    def crowding(self) -> list[tuple[int, Tensor]]:
        """Parts, with how near each of their values is to the other side."""
        facing = [ends for a, b in self.comparable if b == len(self.vectors) - 1 for ends in ((a, b), (b, a))]
        return [(own, _crowding(self.vectors[own], self.space.pools[other])) for own, other in facing]

    def joined(self, values: np.ndarray) -> Tensor:
        return torch.cat([part[column] for part, column in zip(self.reduced, values.T, strict=True)], dim=1)

    def by_fold(self, rows: np.ndarray, size: int = 4096) -> Iterator[tuple[int, np.ndarray]]:
        """Folds, each with places in ``rows`` of up to ``size`` of its members."""
        for fold in range(FOLDS):
            places = np.flatnonzero(self.folds[rows] == fold)
            yield from ((fold, places[start : start + size]) for start in range(0, len(places), size))


def _crowding(vectors: Tensor, pool: Tensor) -> Tensor:
    """The mean cosine with the nearest of the other side. A vague text has a low one with any picture.

    The very nearest is left out. It would show that a text's own picture is in the table, as a decoy's
    always is, but a real wrong row's need not be.
    """
    nearest = [(some @ pool.T).topk(min(CROWD, len(pool))).values for some in vectors.split(1024)]
    return torch.cat(nearest)[:, min(1, len(pool) - 1) :].mean(dim=1)


def fit_heads(rows: Placed, trust: np.ndarray, parts: list[int]) -> list[list[Head]]:
    """For each fold, a head for each of ``parts``, fitted on the other folds."""
    weights = torch.from_numpy(trust).float().square()
    folds = [
        Moments.of(rows.joined(rows.values[rows.folds == x]), weights[rows.folds == x]) for x in range(FOLDS)
    ]
    others = [
        Moments(*(sum(each) - each[fold] for each in zip(*folds, strict=True))) for fold in range(FOLDS)
    ]
    return [[Head.fit(moments, rows.space.columns == part) for part in parts] for moments in others]


class Signals:
    """Computes the signals of rows, and of rows with a part from elsewhere.

    Args:
        rows: The real rows.
        heads: From :func:`fit_heads`.
        trust: (N,) how far each row counts as a witness for the others of its owner.
    """

    def __init__(self, rows: Placed, heads: list[list[Head]], trust: np.ndarray) -> None:
        self.rows, self.heads, self.trust = rows, heads, torch.from_numpy(trust).float()
        owners = torch.from_numpy(rows.owners)
        self._counts = torch.zeros(len(owners)).index_add_(0, owners, self.trust)
        self._units = [normalize(part, dim=1) for part in rows.reduced[:-1]]
        self._sums = [
            units.new_zeros(int(owners.max()) + 1, units.shape[1]).index_add_(
                0, owners, units[column] * self.trust[:, None]
            )
            for units, column in zip(self._units, rows.values.T, strict=False)
        ]

    def __call__(self, bases: np.ndarray, part: int = 0, donors: np.ndarray | None = None) -> Tensor:
        """(len(bases), S), with each row's ``part`` taken from its donor if there are any."""
        values, is_target = self.rows.values[bases], part == len(self._units)
        if donors is not None:
            values[:, part] = self.rows.values[donors, part]
        homes = donors if donors is not None and is_target else bases
        blocks = (slice(start, start + 8192) for start in range(0, len(bases), 8192))
        return torch.cat([self._block(values[at], bases[at], homes[at]) for at in blocks])

    def _block(self, values: np.ndarray, bases: np.ndarray, homes: np.ndarray) -> Tensor:
        rows = self.rows
        cosines = [
            (rows.vectors[a][values[:, a]] * rows.vectors[b][values[:, b]]).sum(dim=1)
            for a, b in rows.comparable
        ]
        crowding = [each[values[:, part]] for part, each in rows.crowding]
        return torch.stack(
            [*self._fits(values, bases), *cosines, *crowding, *self._agreements(values, homes)], dim=1
        )

    def _fits(self, values: np.ndarray, bases: np.ndarray) -> Tensor:
        """By heads that never saw the row."""
        fits = torch.empty(2 * len(self.heads[0]), len(values))
        for fold, mine in self.rows.by_fold(bases):
            joined = self.rows.joined(values[mine])
            for at, head in enumerate(self.heads[fold]):
                part, rest = head.variates(joined)
                fits[2 * at, mine] = head.log_ratio(part, rest)
                fits[2 * at + 1, mine] = cosine_similarity(part * head.correlations, rest * head.correlations)
        return fits

    def _agreements(self, values: np.ndarray, homes: np.ndarray) -> list[Tensor]:
        """With the target's other rows, such as a picture's other captions; and how much those agree."""
        owners, own, signals = self.rows.owners[homes], self.trust[homes], []
        count = (self._counts[owners] - own + 0.5)[:, None]
        for part, (units, sums) in enumerate(zip(self._units, self._sums, strict=True)):
            others = (sums[owners] - units[self.rows.values[homes, part]] * own[:, None]) / count
            signals += [(others * units[values[:, part]]).sum(dim=1), others.norm(dim=1)]
        return signals
