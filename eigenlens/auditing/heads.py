"""Linear heads that say how well one part of a row fits the rest, fitted in closed form.

They are the canonical correlations between the two. Were the features Gaussian, their log-likelihood ratio
would be the best test of whether the part belongs to the row or comes from another.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular, svd

SHRINKAGE = 0.5
"""Added to the covariances' diagonals, as a share of their mean."""
DIRECTIONS = 96


class Moments(NamedTuple):
    """The weighted sums from which heads are fitted. Those of separate rows add up."""

    weight: Tensor
    total: Tensor
    products: Tensor

    @classmethod
    def of(cls, rows: Tensor, weights: Tensor) -> Self:
        return cls(weights.sum(), weights @ rows, (rows.T * weights) @ rows)


class Head(NamedTuple):
    """Maps a row's joined features to the canonical variates of one part, and to those of the rest."""

    mean: Tensor
    projection: Tensor
    """(D, 2 K)"""
    correlations: Tensor
    """(K,)"""

    @classmethod
    def fit(cls, moments: Moments, part: Tensor) -> Self:
        """``part`` (D,) is true at that part's columns."""
        weight = moments.weight.clamp(min=1e-6)
        mean = moments.total / weight
        covariance = moments.products / weight - mean.outer(mean)

        def whitener(side: Tensor) -> Tensor:
            own = covariance[side][:, side]
            shrinkage = (SHRINKAGE + len(own) / weight) * own.diagonal().mean().clamp(min=1e-6)
            eye = torch.eye(len(own))
            return solve_triangular(cholesky(own + shrinkage * eye), eye, upper=False).T

        first, second = whitener(part), whitener(~part)
        left, correlations, right = svd(first.T @ covariance[part][:, ~part] @ second, full_matrices=False)
        count = min(DIRECTIONS, len(correlations))
        projection = torch.zeros(len(mean), 2 * count)
        projection[part, :count], projection[~part, count:] = (
            first @ left[:, :count],
            second @ right.T[:, :count],
        )
        return cls(mean, projection, correlations[:count].clamp(max=0.99))

    def variates(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (rows @ self.projection - self.mean @ self.projection).chunk(2, dim=1)

    def part_variates(self, values: Tensor, part: Tensor) -> Tensor:
        """The first of :meth:`variates`, from that part's columns alone."""
        return ((values - self.mean[part]) @ self.projection[part]).chunk(2, dim=1)[0]

    def log_ratio(self, part: Tensor, rest: Tensor, all_pairs: bool = False) -> Tensor:
        """How much likelier the variates are together than apart, in logarithms and up to a constant."""
        slope = self.correlations / (1 - self.correlations**2)
        own, others = (x.square() @ (slope * self.correlations) / 2 for x in (part, rest))
        if all_pairs:
            return (rest * slope) @ part.T - own - others[:, None]
        return (part * rest) @ slope - own - others
