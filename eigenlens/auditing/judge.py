"""How likely each row is to be wrong.

A wrong row is easy to imitate: give a row another row's part. So wrong rows have a distribution that can be
sampled, and the real rows are a mixture of it and of sound ones.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from eigenlens.auditing.features import Features
from eigenlens.auditing.mixture import Classifier, Estimate, Tails
from eigenlens.auditing.signals import FOLDS, Placed, Signals, Space, fit_heads
from eigenlens.datamodules.look_alikes import LookAlikes

ROUNDS = 3
LEAST_ROWS = 50
DECOYS = 1000, 6000
"""Of each kind there are as many as real rows, but within these limits."""
LEAST_SEPARATION = {False: 0.75, True: 0.88}
"""The AUC from which a kind's share is estimated. Sound rows resemble look-alikes, so those need more."""


class Kind(NamedTuple):
    """A way to be wrong."""

    part: int
    look_alike: bool


class _Scored(NamedTuple):
    signals: Tensor
    folds: np.ndarray


class Judge:
    """Fitted on some rows, of which it does not know which are wrong.

    Args:
        features: The rows, all different.
        parts: Which of their parts can be wrong. Each has at least two values.

    Attributes:
        kinds: What the decoys imitate.
        covered: Those kinds that can be told from sound rows. The others are taken to be absent.
        estimate: The kinds' shares. Its interval allows for random swaps that are not covered.
        log_odds: (N, parts) that each of these rows is wrong in each part.
    """

    def __init__(self, features: Features, parts: list[int]) -> None:
        self.space, self.parts, count = Space(features), parts, len(features.values)
        self.kinds = [Kind(part, alike) for alike in (False, True) for part in parts]
        self._floor = 0.5 / max(count, 1000)  # so that a lone wrong row can still stand out
        rows, rng = Placed(features, self.space), np.random.default_rng(0)
        alike = LookAlikes(features.owners, features.vectors[-1], features.values[:, -1])
        trust, shares = np.ones(count), np.zeros(len(self.kinds))
        for number in range(ROUNDS):
            self.heads = fit_heads(rows, trust, parts)
            signals = Signals(rows, self.heads, trust)
            real = _Scored(signals(np.arange(count)), rows.folds)
            decoys = [_decoys(signals, kind, alike, trust, rng) for kind in self.kinds]
            for _ in range(1 if number else 2):  # the first fit knows no shares
                self._classifiers = _cross_fit(real, decoys, shares)
                tails = Tails(self._likeness(real, shares), [self._likeness(x, shares) for x in decoys])
                self.covered, self.estimate = self._estimate(tails, count, strict=number == ROUNDS - 1)
                shares = self.estimate.shares
            self.log_odds = self._log_odds(real)
            trust = _trust(self.log_odds)

    def score(self, features: Features) -> Tensor:
        """``log_odds`` for other rows, in whole bundles."""
        rows, everyone = Placed(features, self.space), np.arange(len(features.values))
        trust = np.full(len(everyone), 1 - self.estimate.shares.sum())
        for _ in range(2):  # a row's witnesses count for as much as they are trusted
            log_odds = self._log_odds(_Scored(Signals(rows, self.heads, trust)(everyone), rows.folds))
            trust = _trust(log_odds)
        return log_odds

    def _classify(self, rows: _Scored) -> Tensor:
        """Each row by the classifier that has not seen it."""
        every = torch.stack([classify(rows.signals) for classify in self._classifiers])
        return every[rows.folds % len(every), torch.arange(len(rows.folds))]

    def _likeness(self, rows: _Scored, shares: np.ndarray) -> np.ndarray:
        """Nearly each kind's density over that of the real rows, which tells the kinds apart.

        That ratio levels off where all rows are wrong. Dividing by a little less keeps their order.
        """
        ratios = self._classify(rows).double()
        mixed = (pad(ratios, (1, 0)) + torch.tensor([1 - shares.sum(), *shares]).log()).logsumexp(1, True)
        return (ratios - 0.9 * mixed).numpy()

    def _estimate(self, tails: Tails, count: int, strict: bool) -> tuple[list[Kind], Estimate]:
        """Random swaps stay in until the last round, since discounting wrong rows may yet set them apart."""

        def is_apart(at: int, others: list[int]) -> bool:
            separation = tails.estimate(sorted({*others, at})).separations[at]
            return count >= LEAST_ROWS and separation >= LEAST_SEPARATION[self.kinds[at].look_alike]

        def adds_rows(at: int, others: list[int]) -> bool:
            """A kind that takes over the others' rows has taken many sound ones too."""
            without, beside = (
                tails.estimate(kinds).shares[others].sum() for kinds in (others, [*others, at])
            )
            return beside >= 0.85 * without - 0.02

        swaps = list(range(len(self.parts)))
        covered = [at for at in swaps if not strict or is_apart(at, swaps)]
        alike = [at + len(swaps) for at in covered]
        covered += [at for at in alike if is_apart(at, covered) and adds_rows(at, covered)]
        high = tails.estimate(sorted({*swaps, *covered})).high if covered else 1.0
        return [self.kinds[at] for at in covered], tails.estimate(covered)._replace(high=high)

    def _log_odds(self, rows: _Scored) -> Tensor:
        shares = self.estimate.shares
        floors = [self._floor * (kind in self.covered or not kind.look_alike) for kind in self.kinds]
        prior = torch.from_numpy((shares + floors) / (1 - shares.sum())).log().float()
        return (self._classify(rows) + prior).unflatten(1, (2, -1)).logsumexp(dim=1)


def _decoys(
    signals: Signals, kind: Kind, alike: LookAlikes, trust: np.ndarray, rng: np.random.Generator
) -> _Scored:
    """Trusted rows that were spoilt in that way."""
    values, owners, folds = signals.rows.values[:, kind.part], signals.rows.owners, signals.rows.folds
    bases = rng.choice(len(trust), int(np.clip(len(trust), *DECOYS)), p=trust / trust.sum())
    if kind.look_alike:
        donors = alike.draw(bases, values, rng)
    else:  # from the same fold: the heads have not seen a real row's wrong part either
        order, sizes = folds.argsort(kind="stable"), np.bincount(folds)
        donors = order[(sizes.cumsum() - sizes)[folds[bases]] + rng.integers(sizes[folds[bases]])]
    wrong = (owners[donors] != owners[bases]) & (values[donors] != values[bases])
    wrong |= not wrong.any()  # a handful of rows may offer nothing better
    return _Scored(signals(bases[wrong], kind.part, donors[wrong]), folds[bases[wrong]])


def _cross_fit(real: _Scored, decoys: list[_Scored], shares: np.ndarray) -> list[Classifier]:
    """A classifier for each fold, fitted on the others. With many rows, two halves do."""
    count = FOLDS if len(real.folds) < 2000 else 2

    def without(rows: _Scored, fold: int) -> Tensor:
        others = torch.from_numpy(np.flatnonzero(rows.folds % count != fold))
        return rows.signals[others[:: 1 + len(others) // DECOYS[1]]] if len(others) else rows.signals

    return [
        Classifier.fit(without(real, x), [without(each, x) for each in decoys], shares) for x in range(count)
    ]


def _trust(log_odds: Tensor) -> np.ndarray:
    return (-log_odds.logsumexp(dim=1)).sigmoid().clamp(min=1e-3).double().numpy()
