"""One pass over a dataset that gathers all that an audit reports."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, logsumexp

from eigenlens.auditing import findings, repairs
from eigenlens.auditing.features import all_parts
from eigenlens.auditing.findings import Finding
from eigenlens.auditing.judge import Judge
from eigenlens.auditing.signals import Placed
from eigenlens.auditing.verdicts import SAMPLE, Verdicts
from eigenlens.core.errors import require
from eigenlens.core.records import Item
from eigenlens.datamodules import RetrievalData
from eigenlens.datamodules.noise import Part
from eigenlens.models import Replicas

DOUBTFUL = 0.2
"""From this probability a row gets suggestions, and is offered for review."""
SUGGESTIONS = 3
_SHIFTED = 0.95
"""The least probability of a row in a shifted block."""


class Coverage(NamedTuple):
    """The parts whose errors the estimate includes, by where the wrong part came from."""

    random: list[str]
    look_alike: list[str]
    parts: list[str]
    """All that can be wrong."""


class Examination:
    """What is known of each of the data's samples.

    Args:
        models: Their backbone has not trained on them.
        data: Set up.
        splits: Each sample's split.

    Attributes:
        suspicion: (N,) the log-odds of being wrong.
        fields: (N,) the part that is likeliest to be.
        suggestions: For doubtful rows, by their places, the best replacements of that part.
        findings: Everything else.
    """

    def __init__(self, models: Replicas, data: RetrievalData, splits: pd.Series) -> None:
        self.samples, self.parts, self._splits = data.samples, all_parts(data.parts), splits.to_numpy()
        require(
            all(Part(side).values(self.samples).any() for side in ("query", "target")),
            "An audit compares rows with each other, so it needs two with different queries and targets.",
        )
        self.verdicts = verdicts = Verdicts(models, self.samples, data.parts, data.cache)
        self._log_odds = verdicts.log_odds(np.arange(len(self.samples)), data.cache)
        self.suspicion = logsumexp(self._log_odds, axis=1).astype(float)
        self.fields = np.array(verdicts.names, object)[self._log_odds.argmax(axis=1)]
        self.suggestions: dict[int, list[Item]] = {}
        self.findings = [*findings.repeats(verdicts.reader.twins)]
        self.findings += findings.among_pictures(self.samples, self.parts, splits)
        for judge, rows in self._blocks():
            placed = Placed(verdicts.reader.read(rows), judge.space)
            self._find_shifts(judge, placed, rows)
            self._suggest(judge, placed, rows)

    @property
    def probability(self) -> np.ndarray:
        return expit(self.suspicion)

    def interval(self) -> tuple[float, float]:
        """At 95%, for the mean probability."""
        share, (low, high) = float(self.probability.mean()), self.verdicts.interval()
        return (min(low, share), max(high, share)) if self.coverage().random else (0.0, 1.0)

    def coverage(self) -> Coverage:
        """What at least half of the judges cover."""
        judges, names = self.verdicts.judges.values(), self.verdicts.names

        def covered(alike: bool) -> list[str]:
            counts = [sum((at, alike) in judge.covered for judge in judges) for at in range(len(names))]
            return [
                name for name, count in zip(names, counts, strict=True) if count and 2 * count >= len(judges)
            ]

        return Coverage(
            covered(False),
            covered(True),
            [names[at] for at in sorted({at for x in judges for at in x.parts})],
        )

    def items(self, name: str, rows: np.ndarray) -> list[Item]:
        """One part of some rows."""
        part = self.parts[name]
        return [part.alone(item) for item in self.samples.items(part.side, rows)]

    def _blocks(self) -> Iterator[tuple[Judge, np.ndarray]]:
        for subset, judge in self.verdicts.judges.items():
            rows = np.flatnonzero(self.samples.subset == subset)
            yield from ((judge, block) for block in np.array_split(rows, -(-len(rows) // SAMPLE)))

    def _find_shifts(self, judge: Judge, placed: Placed, rows: np.ndarray) -> None:
        for part, step, block in repairs.shifts(judge, placed):
            name, own, donors = self.verdicts.names[part], rows[block], rows[block + step]
            self.fields[own], self.suspicion[own] = name, np.maximum(self.suspicion[own], logit(_SHIFTED))
            self.findings += [
                Finding("shifted", at, other, name) for at, other in zip(own, donors, strict=True)
            ]
            self.suggestions |= {
                at: [x] for at, x in zip(own.tolist(), self.items(name, donors), strict=True)
            }

    def _suggest(self, judge: Judge, placed: Placed, rows: np.ndarray) -> None:
        """From the row's own split, so that a fix leaks nothing; and never a picture that the row has."""
        for part in judge.parts:
            name = self.verdicts.names[part]
            doubt = np.exp(self._log_odds[rows, part] - np.logaddexp(0, self.suspicion[rows]))
            doubtful = (self.probability[rows] >= DOUBTFUL) & (self.fields[rows] == name)
            for split in np.unique(self._splits[rows][doubtful]):
                donors = np.flatnonzero(self._splits[rows] == split)
                wrong = donors[doubtful[donors]]
                best = rows[repairs.replacements(judge, placed, part, wrong, donors, doubt, SUGGESTIONS + 2)]
                offered = iter(self.items(name, best.ravel()))
                owned = zip(*(self.items(other, rows[wrong]) for other in self.parts), strict=True)
                for at, own in zip(rows[wrong].tolist(), owned, strict=True):
                    found = self.suggestions.setdefault(at, [])
                    taken = {item.by_content() for item in (*own, *found)}
                    found += [x for x in [next(offered) for _ in best[0]] if x.by_content() not in taken]
                    del found[SUGGESTIONS:]
