"""The real rows as a mixture of sound rows and of each kind of decoy."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import minimize, nnls
from scipy.special import ndtr, ndtri
from torch import Tensor

from eigenlens.evaluation.detection import auc

TAIL = 0.3
"""Few sound rows are as decoy-like as this share of the decoys."""
PENALTY = 0.3
RARE = 0.002
"""The allowance for sound rows in a tail is too rough to explain away a share below this."""
MOST = 0.95
"""The highest share of wrong rows that is entertained."""


class Classifier(NamedTuple):
    """For each kind of decoy, the log of its density over that of the sound rows."""

    mean: Tensor
    spread: Tensor
    weights: Tensor
    bias: Tensor

    def __call__(self, signals: Tensor) -> Tensor:
        return _basis((signals - self.mean) / self.spread) @ self.weights + self.bias

    @classmethod
    def fit(cls, real: Tensor, decoys: Sequence[Tensor], shares: np.ndarray) -> Self:
        """A logistic regression of real rows against each kind. It knows that the former hold ``shares``."""
        signals, kinds = torch.cat([real, *decoys]), len(decoys)
        mean, spread = signals.mean(dim=0), signals.std(dim=0).clamp(min=1e-4)
        basis = _basis((signals - mean) / spread)
        centre, (variances, axes) = basis.mean(dim=0), torch.linalg.eigh(basis.T.cov())
        whitener = axes / (variances + 0.02).sqrt()
        inputs = torch.cat([(basis - centre) @ whitener, torch.ones(len(basis), 1)], dim=1).T.contiguous()
        sizes = torch.tensor([len(real), *map(len, decoys)])
        labels = torch.arange(kinds + 1).repeat_interleave(sizes)
        row_weights = (1 / sizes)[labels]
        held = torch.tensor([1 - shares.sum(), *shares], dtype=torch.float32)[:, None]
        # Given that a row is sound or of one kind, how likely is its label?
        own = torch.where(labels == 0, held, torch.arange(kinds + 1)[:, None] == labels)
        any_label = held + (torch.arange(kinds + 1)[:, None] > 0)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.from_numpy(flat).float().view(kinds, -1)
            logits = torch.cat([torch.zeros(1, len(labels)), weights @ inputs])
            ratios = (logits - logits.amax(dim=0)).clamp_(min=-60).exp_()
            everyone, labelled = ratios * any_label, ratios * own
            total, mine = everyone.sum(dim=0), labelled.sum(dim=0)
            slope = ((everyone / total - labelled / mine)[1:] * row_weights) @ inputs.T
            decay = PENALTY * weights / len(real)
            value = (total / mine).log().double() @ row_weights.double() + (decay * weights).sum() / 2
            return float(value), (slope + decay).double().numpy().ravel()

        start = np.zeros(kinds * len(inputs))
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-6}).x
        weights = torch.from_numpy(found).float().view(kinds, -1).T
        return cls(mean, spread, whitener @ weights[:-1], weights[-1] - centre @ whitener @ weights[:-1])


def _basis(scores: Tensor) -> Tensor:
    scores = scores.clamp(-3.5, 3.5)
    return torch.cat([scores, scores.abs(), scores.square() / 2], dim=1)


class Estimate(NamedTuple):
    shares: np.ndarray
    """(K,) of each kind among the real rows."""
    separations: np.ndarray
    """(K,) the AUC of each kind's decoys against the sound rows alone."""
    low: float
    high: float
    """A 95% interval for the sum of the shares."""


class Tails:
    """Estimates each kind's share from how many real rows reach the tail of its decoys.

    Args:
        real: (N, K) how much each real row is like each kind.
        decoys: The same for the decoys of each kind.
    """

    def __init__(self, real: np.ndarray, decoys: Sequence[np.ndarray]) -> None:
        edges = [np.quantile(own[:, kind], 1 - TAIL) for kind, own in enumerate(decoys)]
        self._reached, self._sizes = real >= edges, np.array([len(own) for own in decoys])
        self._rates = np.array([(own >= edges).mean(axis=0) for own in decoys]).T
        self._aucs = np.array(
            [
                [_auc(own[:, kind], rows[:, kind]) for rows in (real, *decoys)]
                for kind, own in enumerate(decoys)
            ]
        )

    def estimate(self, kinds: list[int]) -> Estimate:
        """As if the wrong rows were only of these kinds.

        Some sound rows reach a tail too, and the more the less the two are apart. Two normal
        distributions with that AUC overstate their number, so half of it is taken. The interval allows for
        none of them, and for all.
        """
        strays = np.zeros(len(self._sizes))
        highest = shares = self._solve(kinds, strays)
        for _ in range(5):
            distance = np.sqrt(2) * ndtri(self._separations(shares).clip(0.5, 1 - 1e-9))
            strays = (1 - shares.sum()) * ndtr(ndtri(TAIL) - distance)
            shares = self._solve(kinds, strays)
        separations, shares = self._separations(shares), self._solve(kinds, strays / 2)
        shares = np.maximum(shares, np.minimum(highest / 2, RARE))
        worth = np.linalg.pinv(self._rates[np.ix_(kinds, kinds)]).sum(axis=0)
        count = len(self._reached)
        of_rows = ((self._reached[:, kinds] @ worth).var() + 1 / TAIL**2 / count) / count
        margin = 1.96 * np.sqrt(of_rows + (shares**2 * (1 - TAIL) / TAIL / self._sizes).sum())
        low, high = self._solve(kinds, strays).sum() - margin, highest.sum() + margin
        return Estimate(shares, separations, max(0.0, low), min(1.0, high))

    def _solve(self, kinds: list[int], strays: np.ndarray) -> np.ndarray:
        shares = np.zeros(len(self._sizes))
        if kinds:
            reached = self._reached.mean(axis=0) - strays
            shares[kinds] = nnls(self._rates[np.ix_(kinds, kinds)], reached[kinds])[0]
        return shares * MOST / max(MOST, shares.sum())

    def _separations(self, shares: np.ndarray) -> np.ndarray:
        """The AUC against the real rows is a mean of those against their components. Luck is taken off."""
        found = self._aucs[:, 0]
        luck = np.sqrt(found * (1 - found) / self._sizes.clip(max=len(self._reached)))
        return (found - luck - self._aucs[:, 1:] @ shares) / (1 - shares.sum())


def _auc(higher: np.ndarray, lower: np.ndarray) -> float:
    return auc(np.r_[higher, lower], np.arange(len(higher) + len(lower)) < len(higher))
