"""How sure a difference between two results is, and the results of parts of a split.

Questions about one picture, or one group, succeed and fail together. So whole clusters are resampled.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from eigenlens.core.records import Question, Split, Task
from eigenlens.evaluation.results import Result

REPLICATES = 1000
LEAST_CLUSTERS = 10
"""Fewer give no interval that can be trusted."""
UNREADABLE = "(unreadable)"


def clusters(split: Split) -> tuple[list[np.ndarray], int]:
    """For each task, the cluster of each of its questions; and how many there are."""
    # Where each question brings its own candidates, an answer is a class that unrelated questions share.
    apart = all(question.candidates for task in split.tasks for question in task.questions)

    def cluster(task: Task, question: Question) -> Hashable:
        about = question.query if apart or task.sides[0] == "target" else next(iter(question.answers), None)
        return split.groups.get(question.row) or about

    keys = [
        [*(cluster(task, x) for x in task.questions), *((task.prefix, at) for at in range(task.lost))]
        for task in split.tasks
    ]
    labels, names = _numbered(keys)
    return labels, len(names)


def _numbered(keys: Sequence[Sequence[Hashable]]) -> tuple[list[np.ndarray], list[Hashable]]:
    numbers: dict[Hashable, int] = {}
    labels = [np.array([numbers.setdefault(key, len(numbers)) for key in task], int) for task in keys]
    return labels, list(numbers)


def _weighted(
    result: Result, labels: Sequence[np.ndarray], count: int, weights: Iterable[np.ndarray] | None = None
) -> pd.DataFrame:
    """The metrics under each weighting of the labels. By default, those of each label alone."""
    sums: dict[str, np.ndarray] = {}
    sizes = []
    for task, label in zip(result.asked.tasks, labels, strict=True):
        for name, values in result.measures(task).items():
            sums[name] = np.bincount(label, values, count)
            sizes.append(np.bincount(label, minlength=count))
    table = np.column_stack([*sums.values(), *sizes])
    above, below = np.hsplit(table if weights is None else np.array([x @ table for x in weights]), 2)
    means = above / np.where(below, below, np.nan)
    return pd.DataFrame([result.summarise(dict(zip(sums, row, strict=True))) for row in means.tolist()])


def replicates(result: Result) -> pd.DataFrame:
    """The metrics on bootstrap samples. These depend on the split alone, so any two results are paired."""
    labels, count = clusters(result.asked)
    rng = np.random.RandomState(0)  # unlike a Generator's, its stream is the same in every NumPy
    draws = (np.bincount(rng.randint(count, size=count), minlength=count) for _ in range(REPLICATES))
    found = _weighted(result, labels, count, draws).add_prefix(f"{result.split}/")
    return found if count >= LEAST_CLUSTERS else found * np.nan


def paired_intervals(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, list[float]]:
    """The 95% interval of each metric's gain, from two sets of replicates. Some may have none."""
    ends = (after - before).quantile([0.025, 0.975]).dropna(axis=1)
    return {name: ends[name].tolist() for name in after.columns if name in ends}


def by_value(result: Result, column: str) -> pd.DataFrame:
    """The metrics and the number of queries for each value of a column. The gallery stays whole."""
    values = result.asked.columns[column]
    keys = [
        [*(values[x.row] for x in task.questions), *[UNREADABLE] * task.lost] for task in result.asked.tasks
    ]
    labels, names = _numbered(keys)
    table = _weighted(result, labels, len(names)).set_axis(list(map(str, names)))
    table.insert(0, "queries", np.bincount(labels[0], minlength=len(names)))
    return table.sort_values("queries", ascending=False, kind="stable")


def merit(result: Result) -> float:
    """What models are chosen by: the mean of the tasks' MRR, which is steadier than one recall."""
    return float(np.mean([found.reciprocal_rank.mean().item() for found in result.ranks.values()]))


def is_better(result: Result, than: Result) -> bool:
    """Whether the gain in :func:`merit` is beyond chance, by a one-sided t-test with clustered errors."""
    labels, count = clusters(result.asked)
    if count < LEAST_CLUSTERS:
        return False
    residuals = np.zeros(count)
    for task, label in zip(result.asked.tasks, labels, strict=True):
        gains = (result.ranks[task.prefix].reciprocal_rank - than.ranks[task.prefix].reciprocal_rank).numpy()
        residuals += np.bincount(label, gains - gains.mean(), count) / (len(gains) * len(labels))
    error = np.sqrt(count / (count - 1) * (residuals**2).sum())
    confidence = 0.975 if count >= 50 else 0.998  # on few clusters, the best of many tries passes too easily
    return bool(merit(result) - merit(than) > stdtrit(count - 1, confidence) * error)
