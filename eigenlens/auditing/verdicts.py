"""The judge over a whole dataset, at a bounded cost."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy.special import expit, logsumexp

from eigenlens.auditing.features import FeatureReader, all_parts
from eigenlens.auditing.judge import Judge
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import Part
from eigenlens.models import Replicas

SAMPLE = 100_000
"""Above this many rows, the judge is fitted on a sample, and scores the others when they are asked for."""
_UNJUDGED = -20.0


class Verdicts:
    """Each sample's probability of being wrong. Each subset has a judge of its own.

    Args:
        models: Their backbone must not have trained on the samples, and must stay as it is.
        samples: The rows. Those that repeat another get its verdict, and are no witnesses for it.
        parts: What can be wrong.
        cache: Keep the frozen features on disk.
        sample: In place of ``SAMPLE``.

    Attributes:
        names: Of the parts, with the target last.
        judges: By subset. One in which no part varies has none.
    """

    def __init__(
        self,
        models: Replicas,
        samples: Samples,
        parts: Mapping[str, Part],
        cache: bool = True,
        sample: int | None = None,
    ) -> None:
        self.reader, self.names = FeatureReader(models, samples, parts), list(all_parts(parts))
        self.samples, self.judges = samples, dict[int, Judge]()
        distinct = np.flatnonzero(self.reader.twins == np.arange(len(samples))).astype(np.int32)
        self._by_bundle = distinct[self.reader.bundles[distinct].argsort(kind="stable")]
        self._bundles = self.reader.bundles[self._by_bundle]
        self._log_odds = np.full((len(samples), len(self.names)), np.nan, np.float32)
        edge = self._bundles[size] if (size := sample or SAMPLE) < len(distinct) else len(distinct)
        fitted = np.sort(self._by_bundle[self._bundles < edge])
        for subset, rows in self._by_subset(fitted):
            varies = np.ptp(self.reader.values[rows], axis=0) > 0
            if varies[-1] and (
                open_to_error := [at for at, x in enumerate(self.names) if x in parts and varies[at]]
            ):
                self.judges[subset] = judge = Judge(self.reader.read(rows, cache, keep=True), open_to_error)
                self._store(rows, judge, judge.log_odds)

    @property
    def is_complete(self) -> bool:
        """Whether the models are no longer needed."""
        waiting = np.isnan(self._log_odds[self._by_bundle, 0])
        return not np.isin(self.samples.subset[self._by_bundle[waiting]], list(self.judges)).any()

    def log_odds(self, rows: np.ndarray, cache: bool = False) -> np.ndarray:
        """(len(rows), parts) that each is wrong in each part."""
        rows = self.reader.twins[rows]
        bundles = np.unique(self.reader.bundles[rows[np.isnan(self._log_odds[rows, 0])]])
        for start in range(0, len(bundles), 2**12):
            ends = (self._bundles.searchsorted(bundles[start : start + 2**12] + step) for step in (0, 1))
            members = np.concatenate([self._by_bundle[first:end] for first, end in zip(*ends, strict=True)])
            for subset, own in self._by_subset(np.sort(members)):
                if judge := self.judges.get(subset):
                    self._store(own, judge, judge.score(self.reader.read(own, cache)))
                else:
                    self._log_odds[own] = _UNJUDGED
        return self._log_odds[rows]

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return expit(logsumexp(self.log_odds(rows), axis=1))

    def interval(self) -> tuple[float, float]:
        """At 95%, for the share of wrong rows."""
        ends = [
            (judge.estimate.low, judge.estimate.high) if (judge := self.judges.get(subset)) else (0, 1)
            for subset in np.unique(self.samples.subset).tolist()
        ]
        low, high = np.average(ends, axis=0, weights=np.unique(self.samples.subset, return_counts=True)[1])
        return float(low), float(high)

    def _by_subset(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        subsets = self.samples.subset[rows]
        return ((subset, rows[subsets == subset]) for subset in np.unique(subsets).tolist())

    def _store(self, rows: np.ndarray, judge: Judge, log_odds: torch.Tensor) -> None:
        self._log_odds[rows] = -np.inf
        self._log_odds[rows[:, None], judge.parts] = log_odds.numpy()
