"""Rank a split's tasks in tiles, from embeddings that were computed once."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.progress import progress
from eigenlens.core.records import Item, Question, Split, Task
from eigenlens.metrics.ranks import ranks
from eigenlens.metrics.recall import RecallAtK

TILE = 2**24
"""The most scores held at once."""
LEAST_ROWS = 64
"""But fewer queries than this would spend their time reading a huge gallery from memory."""

Scorer = Callable[[Embeddings, Embeddings, bool], Tensor]
"""Scores (asked, gallery, reverse) as (len(asked), len(gallery))."""


class Evaluation:
    """One split, embedded.

    Args:
        split: The tasks.
        queries: The embeddings of the split's distinct queries.
        targets: The embeddings of its distinct targets.
        scorer: The model's similarity.
    """

    def __init__(self, split: Split, queries: Embeddings, targets: Embeddings, scorer: Scorer) -> None:
        self.split, self._scorer = split, scorer
        self._sides = [
            (embeddings, {item: row for row, item in enumerate(items)})
            for embeddings, items in zip((queries, targets), split.distinct, strict=True)
        ]
        self._device = queries.vectors.device

    def recalls(self, process: int = 0, processes: int = 1) -> dict[str, float]:
        """Recall of every task. Each process ranks its share of the tiles, and all get the same result."""
        results = {}
        for task in self.split.tasks:
            metric = RecallAtK(task.ks).to(self._device)
            metric.update(torch.full((task.lost if process == 0 else 0,), torch.inf, device=self._device))
            for _, scores, answers in self.tiles(task, process, processes):
                metric.update(ranks(scores, answers))
            for k, value in zip(task.ks, metric.compute().view(-1).tolist(), strict=True):
                results[f"{task.prefix}recall@{k}"] = value
        return results

    def top(self, task: Task, count: int) -> list[list[tuple[Item, float]]]:
        """Each question's best gallery items with their scores, best first."""
        results = []
        for _, scores, _ in self.tiles(task):
            scores = scores.masked_fill(scores.isnan(), -torch.inf)
            values, columns = scores.topk(min(count, scores.shape[1]))
            for row in zip(columns.tolist(), values.tolist(), strict=True):
                found = zip(*row, strict=True)
                results.append([(task.gallery[at], score) for at, score in found if score > -torch.inf])
        return results

    def tiles(
        self, task: Task, process: int = 0, processes: int = 1
    ) -> Iterator[tuple[Sequence[Question], Tensor, Tensor]]:
        """Some questions, their scores against the whole gallery, and their answers' positions."""
        (asked, asked_row), (offered, offered_row) = self._sides[:: -1 if task.reverse else 1]
        rows = torch.tensor([offered_row[item] for item in task.gallery], device=self._device)
        # An item that the gallery lists twice is scored once, so that its copies tie exactly.
        distinct, copies = rows.unique(return_inverse=True)
        gallery = offered if len(distinct) == len(offered) else offered[distinct]
        in_order = torch.equal(distinct, rows)
        positions: dict[Item, list[int]] = {}
        for position, item in enumerate(task.gallery):
            positions.setdefault(item, []).append(position)

        def locate(items: Sequence[Item | None]) -> list[int]:
            return [at for item in dict.fromkeys(items) if item for at in positions.get(item, ())]

        height = max(LEAST_ROWS, TILE // len(rows))
        for start in progress(range(0, len(task.questions), height)[process::processes], "Ranking"):
            questions = task.questions[start : start + height]
            chosen = torch.tensor([asked_row[question.query] for question in questions], device=self._device)
            scores = self._scorer(asked[chosen], gallery, task.reverse)
            scores = scores if in_order else scores[:, copies]
            if any(question.candidates for question in questions):
                allowed = torch.zeros_like(scores, dtype=torch.bool)
                allowed[self._cells([locate(q.candidates or task.gallery) for q in questions])] = True
                scores = scores.masked_fill(~allowed, -torch.inf)
            scores[self._cells([locate([question.excluded]) for question in questions])] = -torch.inf
            answers = [locate(question.answers) for question in questions]
            most = max(1, *map(len, answers))
            padded = [row + [-1] * (most - len(row)) for row in answers]
            yield questions, scores, torch.tensor(padded, device=self._device)

    def _cells(self, columns: list[list[int]]) -> tuple[Tensor, Tensor]:
        rows = [row for row, listed in enumerate(columns) for _ in listed]
        flat = [column for listed in columns for column in listed]
        index = torch.tensor([rows, flat], dtype=torch.long, device=self._device)
        return index[0], index[1]
