"""What an evaluation found, in a form that needs no model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from eigenlens.core.records import Split, Task
from eigenlens.evaluation.graded import NDCG_DEPTH
from eigenlens.evaluation.recall import hits


class Ranks(NamedTuple):
    """One entry for each question of a task, in order. Those with unreadable files come last."""

    rank: Tensor
    """Of the best answer, from 1, behind every tie. Infinite where none can be retrieved."""
    copies: Tensor
    """How many of those ties are byte-identical copies of that answer."""
    average_precision: Tensor
    reciprocal_rank: Tensor
    ndcg: Tensor


@dataclass(frozen=True)
class Result:
    """One split, evaluated."""

    asked: Split = field(repr=False, compare=False)
    ranks: dict[str, Ranks] = field(repr=False)
    """By each task's prefix, such as ``t2i_``."""

    def __repr__(self) -> str:
        return f"Result({self.metrics})"

    @property
    def split(self) -> str:
        return self.asked.name

    @cached_property
    def summary(self) -> dict[str, float]:
        """The benchmark's metrics, in percent."""
        measures = (self.measures(task) for task in self.asked.tasks)
        return self.summarise(
            {name: math.fsum(x) / len(x) for found in measures for name, x in found.items()}
        )

    @property
    def metrics(self) -> dict[str, float]:
        """The summary, keyed as in ``results.json``: ``test/recall@1``."""
        return {f"{self.split}/{name}": value for name, value in self.summary.items()}

    def measures(self, task: Task) -> dict[str, np.ndarray]:
        """Each question's score in percent, by the name of their mean."""
        found = self.ranks[task.prefix]
        values = {f"recall@{k}": x for k, x in zip(task.ks, hits(*found[:2], task.ks).T, strict=True)}
        values |= dict(zip(("map", "mrr", f"ndcg@{NDCG_DEPTH}"), found[2:], strict=True))
        return {task.prefix + name: 100 * x.double().numpy() for name, x in values.items()}

    def summarise(self, means: Mapping[str, float]) -> dict[str, float]:
        """The benchmark's metrics from the means of :meth:`measures`.

        A task whose recalls the benchmark does not report as they are gets no further measures either.
        """
        recalls = {f"{task.prefix}recall@{k}" for task in self.asked.tasks for k in task.ks}
        summary = self.asked.summarise({name: x for name, x in means.items() if name in recalls})
        for task in self.asked.tasks:
            if f"{task.prefix}recall@{task.ks[0]}" in summary:
                names = (task.prefix + name for name in ("map", "mrr", f"ndcg@{NDCG_DEPTH}"))
                summary |= {name: means[name] for name in names}
        return summary
