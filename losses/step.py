"""The one value that every loss and weigher receives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from eigenlens.core.processes import ALONE
from eigenlens.losses.spectral import Spectrum

MASKED = -1e9  # finite, so that 0 × ln p stays 0


def _shared[T](compute: Callable[[Any], T]) -> cached_property[T]:
    """Computed once, and with its gradient even if a weigher, which runs without, is the first to read it."""
    return cached_property(torch.enable_grad()(compute))


@dataclass
class Step:
    """One training batch, scored, over all devices. Derived quantities are computed once.

    Attributes:
        queries: (B, D) unit vectors.
        targets: (M, D) unit vectors. Target i belongs to query i; any beyond B are hard negatives.
        scores: (B, M) similarities.
        temperature: τ, by which the scores are divided.
        positive: (B, M), true where the target is a right answer to the query.
        ids: (B,) positions in the training set.
        extras: What the model offers besides, by name. A plugin lists those it reads in ``needs``.
        reliability: (B,) in [0, 1], the weighers' belief that each row is sound.
        weights: (B,) the weight of each row in :meth:`mean`.
        signals: Per-row values that plugins leave for the diagnostics. Higher means sounder.
        shared: ``shared(compute, *columns)`` is ``compute(*columns)``, with the rows shared among devices.
    """

    queries: Tensor
    targets: Tensor
    scores: Tensor
    temperature: float | Tensor
    positive: Tensor
    ids: Tensor
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    reliability: Tensor = field(init=False)
    weights: Tensor = field(init=False)
    signals: dict[str, Tensor] = field(default_factory=dict)
    shared: Callable[..., Tensor] = ALONE.shared

    def __post_init__(self) -> None:
        self.reliability = self.weights = self.scores.new_ones(len(self.scores))

    @classmethod
    def from_vectors(
        cls, queries: Tensor, targets: Tensor, temperature: float = 0.07, target_ids: Tensor | None = None
    ) -> Step:
        """Score unit vectors by their dot product, to use a loss outside the framework."""
        columns = torch.arange(len(targets), device=targets.device)
        target_ids = columns if target_ids is None else target_ids
        positive = target_ids[: len(queries), None] == target_ids
        return cls(queries, targets, queries @ targets.T, temperature, positive, columns[: len(queries)])

    @property
    def own_targets(self) -> Tensor:
        """(B, D): the targets without the hard negatives."""
        return self.targets[: len(self.queries)]

    @cached_property
    def own(self) -> Tensor:
        """(B, M), true at each row's own target."""
        return torch.eye(*self.scores.shape, dtype=torch.bool, device=self.scores.device)

    @cached_property
    def valid(self) -> Tensor:
        """(B, M), true at the own target and the negatives. A repeat of a right answer is neither."""
        return self.own | ~self.positive

    @_shared
    def log_probs(self) -> Tensor:
        """(B, M) ln p, the softmax of each row over its valid columns."""
        return (self.scores / self.temperature).masked_fill(~self.valid, MASKED).log_softmax(dim=1)

    @_shared
    def probs(self) -> Tensor:
        return self.log_probs.exp()

    @cached_property
    def potential(self) -> Tensor:
        """R (B,) in [0, 1]: one less the entropy of each row of p, relative to the highest possible."""
        entropy = -(self.probs.detach() * self.log_probs.detach()).sum(dim=1)
        columns = self.valid.sum(dim=1).clamp(min=2).to(entropy.dtype)
        return (1 - entropy / columns.log()).clamp(0, 1)

    @_shared
    def spectrum(self) -> Spectrum:
        """The spectrum of the queries stacked on their own targets."""
        return Spectrum(torch.cat([self.queries, self.own_targets]))

    @_shared
    def _transposed(self) -> Step:
        own = slice(len(self.queries))
        scores, positive = self.scores[:, own].T, self.positive[:, own].T
        return Step(self.own_targets, self.queries, scores, self.temperature, positive, self.ids)

    @property
    def reversed(self) -> Step:
        """The same batch with the targets retrieving the queries."""
        step = self._transposed
        step.reliability, step.weights = self.reliability, self.weights
        return step

    def mean(self, rows: Tensor) -> Tensor:
        """The weighted mean of per-row terms (B,)."""
        return (rows * self.weights).sum() / self.weights.sum().clamp(min=1e-6)

    def mean_of_given(self, terms: Tensor, vectors: Tensor) -> Tensor:
        """The weighted mean of terms (V, B), leaving out those whose vector (V, B, D) is absent, so zero."""
        weights = self.weights * vectors.any(dim=2)
        return (terms * weights).sum() / weights.sum().clamp(min=1e-6)
