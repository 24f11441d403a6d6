"""What a wrong row should have been: the best replacements in the data, and blocks that slipped by a row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from eigenlens.auditing.judge import Judge
from eigenlens.auditing.signals import Placed

_SPARE = 0.02
"""A part that a sound row uses is this much less likely to be the missing one than a wrong row's."""
_POOR, _CLEARLY = 0.7, 0.5
"""In standard deviations of the rows' fits."""
_IN_BLOCK = 0.8
"""The share of a shifted block's rows that fit clearly better once it is put back."""
_BLOCK_COST = 15.0
"""The log-odds against a block at any one place."""


def replacements(
    judge: Judge,
    rows: Placed,
    part: int,
    wrong: np.ndarray,
    donors: np.ndarray,
    doubt: np.ndarray,
    count: int,
) -> np.ndarray:
    """For each of ``wrong``, the ``donors`` whose ``part`` fits it best: (len(wrong), count or fewer).

    ``doubt`` is each row's probability that this part of it belongs elsewhere.
    """
    values, first, places = np.unique(rows.values[donors, part], True, True)
    prior = torch.from_numpy(np.bincount(places, _SPARE + doubt[donors])).log().float()
    best = np.empty((len(wrong), min(count, len(values))), int)
    heads = [each[judge.parts.index(part)] for each in judge.heads]
    offered = [head.part_variates(rows.reduced[part][values], rows.space.columns == part) for head in heads]
    for fold, some in rows.by_fold(wrong, 512):
        rest = heads[fold].variates(rows.joined(rows.values[wrong[some]]))[1]
        scores = heads[fold].log_ratio(offered[fold], rest, all_pairs=True) + prior
        best[some] = scores.topk(best.shape[1]).indices.numpy()
    return donors[first[best]]


class Shift(NamedTuple):
    part: int
    step: int
    """Each row's own part stands this many rows further down."""
    rows: np.ndarray
    """Those of the block that it has made wrong."""


def shifts(judge: Judge, rows: Placed) -> list[Shift]:
    """The runs in which nearly every row fits poorly, and clearly better with its neighbour's part.

    ``rows`` are in the table's order. Where runs overlap, the one with the most evidence stands.
    """
    found = [each for part in judge.parts for each in _shifts_of(judge, rows, part)]
    taken, kept = np.zeros(len(rows.values), bool), []
    for _, shift in sorted(found, key=lambda each: -each[0]):
        if taken[span := slice(shift.rows[0], shift.rows[-1] + 1)].mean() < 0.5:
            kept.append(shift._replace(rows=shift.rows[~taken[shift.rows]]))
            taken[span] = True
    return kept


def _shifts_of(judge: Judge, rows: Placed, part: int) -> Iterator[tuple[float, Shift]]:
    """In a sorted table neighbours often fit by chance. How often is seen from those on the other side."""
    everyone = np.arange(len(rows.values))
    donors = {step: (everyone + step).clip(0, len(everyone) - 1) for step in (-1, 0, 1)}
    fits = {step: _fits(judge, rows, part, each) for step, each in donors.items()}
    scores = {step: (each / fits[0].std(axis=0).clip(min=1e-6)).mean(axis=1) for step, each in fits.items()}
    usual = max(np.median(each) for each in scores.values())
    changed = {
        step: np.flatnonzero(_is_new(rows, part, donors[step]) & (rows.owners[donors[-step]] != rows.owners))
        for step in (-1, 1)
    }
    poor = scores[0] < usual - _POOR
    better = {step: (poor & (scores[step] > scores[0] + _CLEARLY))[each] for step, each in changed.items()}
    for step, places in changed.items():
        chance = np.clip(better[-step].sum() / max(1, len(better[-step])), 0.04, 0.5)
        evidence = np.log(np.where(better[step], _IN_BLOCK / chance, (1 - _IN_BLOCK) / (1 - chance)))
        for start, stop in runs(evidence, _BLOCK_COST):
            yield evidence[start:stop].sum(), Shift(part, step, places[start:stop])


def _is_new(rows: Placed, part: int, donors: np.ndarray) -> np.ndarray:
    """Whether the donor's part is something that the row does not have yet, in this place or another."""
    values = rows.values[donors, part]
    differs = values != rows.values[:, part]
    for other in (a + b - part for a, b in rows.comparable if part in (a, b)):
        differs &= _cosines(rows.vectors[part][values], rows.vectors[other][rows.values[:, other]]) < 0.999
    return differs


def _fits(judge: Judge, rows: Placed, part: int, donors: np.ndarray) -> np.ndarray:
    """By the heads; and for pairs by the backbone too, which needs no sound rows to learn from."""
    values, fits = rows.values.copy(), np.empty(len(donors))
    values[:, part] = values[donors, part]
    for fold, some in rows.by_fold(np.arange(len(donors))):
        head = judge.heads[fold][judge.parts.index(part)]
        own, rest = head.variates(rows.joined(values[some]))
        fits[some] = head.log_ratio(own, rest).numpy()
    if len(rows.vectors) > 2 or not rows.comparable:
        return fits[:, None]
    return np.stack([fits, _cosines(rows.vectors[0][values[:, 0]], rows.vectors[1][values[:, 1]])], axis=1)


def _cosines(first: torch.Tensor, second: torch.Tensor) -> np.ndarray:
    return torch.einsum("nd,nd->n", first, second).numpy()


def runs(gains: np.ndarray, cost: float) -> list[tuple[int, int]]:
    """The stretches whose gains, less ``cost`` for each, have the highest total (Viterbi)."""
    outside, inside, start = 0.0, -np.inf, 0
    closed: tuple | None = None  # the best stretches so far, as a linked list
    earlier: tuple | None = None
    for at, gain in enumerate(gains.tolist()):
        if outside - cost >= inside:
            inside, start, earlier = outside - cost, at, closed
        inside += gain
        if inside > outside:
            outside, closed = inside, (earlier, start, at + 1)
    found = []
    while closed:
        closed, *ends = closed
        found.append((ends[0], ends[1]))
    return found[::-1]
