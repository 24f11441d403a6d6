"""Rank a split's tasks in tiles, from embeddings that were computed once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.processes import ALONE, Process
from eigenlens.core.progress import progress
from eigenlens.core.records import Item, Side, Split, Task
from eigenlens.evaluation.graded import graded
from eigenlens.evaluation.ranks import answer_ranks, tied_copies
from eigenlens.evaluation.results import Ranks, Result

TILE = 2**24
"""The most scores held at once."""
LEAST_ROWS = 64
"""But fewer queries than this would spend their time reading a huge gallery from memory."""

Scorer = Callable[[Embeddings, Embeddings, bool], Tensor]
"""Scores (asked, gallery, reverse) as (len(asked), len(gallery))."""


class Embedded(NamedTuple):
    """One side of a split."""

    embeddings: Embeddings
    rows: Mapping[Item, int]
    """Where each item is among them. Copies share a row."""


class _Tile(NamedTuple):
    start: int
    scores: Tensor
    """Some questions against the whole gallery."""
    answers: Tensor
    """Their answers' positions, padded with -1."""
    contents: Tensor | None
    """A number for each position, equal for copies; None if there are none."""


class Ranking:
    """One split, embedded.

    Args:
        split: The tasks.
        sides: Its queries and its targets.
        scorer: The model's similarity.
        process: This one among those that share the work of :meth:`result`.
    """

    def __init__(
        self, split: Split, sides: Mapping[Side, Embedded], scorer: Scorer, process: Process = ALONE
    ) -> None:
        self.split, self._sides, self._scorer, self._process = split, sides, scorer, process
        self._device = sides["target"].embeddings.vectors.device

    def result(self) -> Result:
        """Each process ranks its share of the tiles, and all get the same result."""
        return Result(self.split, {task.prefix: self._ranks(task) for task in self.split.tasks})

    def _ranks(self, task: Task) -> Ranks:
        mine = {}
        for start, scores, answers, contents in self._tiles(task, self._process):
            found = answer_ranks(scores, answers).sort(dim=1).values.cpu()
            copies = tied_copies(scores, answers, contents).cpu()
            listed = torch.tensor([len(set(x.answers)) for x in task.questions[start : start + len(scores)]])
            measures = graded(found, listed.maximum((answers >= 0).sum(dim=1).cpu()), copies)
            mine[start] = torch.cat([found[None, :, 0], copies[None], measures])
        lost = torch.tensor([[torch.inf], [0], [0], [0], [0]]).expand(-1, task.lost)
        return Ranks(*torch.cat([*self._process.gather(mine), lost], dim=1))

    def answers(self, task: Task) -> Iterator[dict[Item, int | None]]:
        """Each question's right answers with their ranks. One that cannot be retrieved has none."""
        for start, scores, answers, _ in self._tiles(task):
            rows = zip(answers.tolist(), answer_ranks(scores, answers).tolist(), strict=True)
            for question, row in zip(task.questions[start : start + len(scores)], rows, strict=True):
                ranked = sorted((rank, at) for at, rank in zip(*row, strict=True) if rank < torch.inf)
                found = {task.gallery[at]: int(rank) for rank, at in reversed(ranked)}
                yield {answer: found.get(answer) for answer in question.answers}

    def top(self, task: Task, count: int) -> list[list[tuple[Item, float]]]:
        """Each question's best gallery items with their scores, best first."""
        results = []
        for tile in self._tiles(task):
            scores = tile.scores.masked_fill(tile.scores.isnan(), -torch.inf)
            values, columns = scores.topk(min(count, scores.shape[1]))
            for row in zip(columns.tolist(), values.tolist(), strict=True):
                found = zip(*row, strict=True)
                results.append([(task.gallery[at], score) for at, score in found if score > -torch.inf])
        return results

    def _score(self, task: Task, asked: Embeddings, gallery: Embeddings) -> Tensor:
        with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
            if task.among_targets:
                return asked.vectors @ gallery.vectors.T
            return self._scorer(asked, gallery, task.reverse)

    def _tiles(self, task: Task, process: Process = ALONE) -> Iterator[_Tile]:
        (asked, asked_row), (offered, offered_row) = (self._sides[side] for side in task.sides)
        rows = torch.tensor([offered_row[item] for item in task.gallery], device=self._device)
        distinct, contents = rows.unique(return_inverse=True)  # copies are scored once, so they tie exactly
        gallery = offered if len(distinct) == len(offered) else offered[distinct]
        in_order = torch.equal(distinct, rows)
        positions: dict[Item, list[int]] = {}
        for position, item in enumerate(task.gallery):
            positions.setdefault(item, []).append(position)

        def locate(items: Sequence[Item | None]) -> list[int]:
            return [at for item in dict.fromkeys(items) if item for at in positions.get(item, ())]

        height = max(LEAST_ROWS, TILE // len(rows))
        for start in progress(
            range(0, len(task.questions), height)[process.rank :: process.total], "Ranking"
        ):
            questions = task.questions[start : start + height]
            chosen = torch.tensor([asked_row[question.query] for question in questions], device=self._device)
            scores = self._score(task, asked[chosen], gallery)
            scores = scores if in_order else scores.index_select(1, contents)
            if any(question.candidates for question in questions):
                allowed = torch.zeros_like(scores, dtype=torch.bool)
                allowed[self._cells([locate(q.candidates or task.gallery) for q in questions])] = True
                scores = scores.masked_fill(~allowed, -torch.inf)
            scores[self._cells([locate([question.excluded]) for question in questions])] = -torch.inf
            answers = [locate(question.answers) for question in questions]
            most = max(1, *map(len, answers))
            padded = torch.tensor([row + [-1] * (most - len(row)) for row in answers], device=self._device)
            yield _Tile(start, scores, padded, contents if len(distinct) < len(positions) else None)

    def _cells(self, columns: list[list[int]]) -> tuple[Tensor, Tensor]:
        rows = [row for row, listed in enumerate(columns) for _ in listed]
        flat = [column for listed in columns for column in listed]
        index = torch.tensor([rows, flat], dtype=torch.long, device=self._device)
        return index[0], index[1]
