"""Composed retrieval on the user's own tables."""

from collections.abc import Iterable
from typing import Any

from eigenlens.core.errors import require
from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import TRIPLET
from eigenlens.datamodules.tables.base import TableData
from eigenlens.datamodules.tables.questions import right_answers
from eigenlens.datamodules.tables.rows import Rows
from eigenlens.sheets.rows import Row


class Triplets(TableData):
    """The columns ``reference``, ``text`` and ``target``, and optionally ``group`` and ``split``.

    A query never retrieves its own reference. A group only keeps its rows in one split, since an edit asks
    for one version of a product. A split whose ``target`` cells are all empty can only be predicted.
    """

    parts = TRIPLET
    required = "reference", "text", "target"

    def sample(self, row: Row) -> Sample:
        return Sample(Item(row.reference, row.text), Item(row.target or None), row.number)

    def samples_of(self, rows: Rows) -> Samples:
        return rows.as_samples("target", grouped=False)

    def _require_targets(self, split: str) -> None:
        bare = self.rows(split).number[self.rows(split).role("target") < 0].tolist()
        require(
            not bare or (split != "train" and len(bare) == len(self.rows(split))),
            f"The {split} table, row {bare[:1] and bare[0]}: `target` is empty. Name an image.",
        )

    def read_train(self) -> Iterable[Sample]:
        self._require_targets("train")
        return super().read_train()

    def read_split(self, name: str) -> Split | None:
        self._require_targets(name)
        return super().read_split(name)

    def tasks(self, samples: list[Sample], more: list[Item], prefix: str) -> list[Task]:
        listed, questions = right_answers(samples, by_group=False), []
        for sample in samples:
            answers, reference = tuple(x for x in listed[sample.query] if x.image), Item(sample.query.image)
            # Removing a reference that is also the answer would make the query impossible.
            excluded = None if reference in answers else reference
            questions.append(Question(sample.query, answers, excluded, row=sample.row))
        named = [item for question in questions for item in (Item(question.query.image), *question.answers)]
        return [Task(questions, list(dict.fromkeys([*named, *more])), (1, 5, 10, 50), prefix)]

    def split_protocol(self, rows: list[Row]) -> dict[str, Any]:
        return super().split_protocol(rows) | {"reference_removed": True}
