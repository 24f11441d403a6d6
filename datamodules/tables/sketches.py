"""Retrieval by sketch and text on the user's own tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from eigenlens.core.records import Item, Question, Sample, Sketch, Split, Task
from eigenlens.datamodules.loading.sketching import views
from eigenlens.datamodules.sketches import KS, SketchData
from eigenlens.datamodules.tables.base import TableData
from eigenlens.datamodules.tables.questions import photo_to_photo, right_answers
from eigenlens.datamodules.tables.rows import Rows
from eigenlens.sheets.rows import Row


class Sketches(TableData, SketchData):
    """The column ``image``, and any of ``text``, ``sketch``, ``labels``, ``group`` and ``split``.

    Labels are separated by semicolons or commas. The photos of one group are right answers for one another.

    Args:
        drawn_by: Who made the files in the ``sketch`` column. The results record it.
    """

    required = ("image",)
    optional = "text", "sketch", "labels", *TableData.optional

    def __init__(
        self,
        root: str | Path | pd.DataFrame,
        drawn_by: Literal["human", "synthetic"] = "human",
        **kwargs: Any,
    ) -> None:
        super().__init__(root=root, **kwargs)
        self.drawn_by, self._studied = drawn_by, False

    def sample(self, row: Row) -> Sample:
        labels = tuple(filter(None, map(str.strip, row.labels.replace(",", ";").split(";"))))
        query = Item(text=row.text, sketch=Sketch(row.sketch) if row.sketch else None)
        return Sample(query, Item(row.image), row.number, labels, group=row.group)

    def samples_of(self, rows: Rows) -> Iterable[Sample]:
        return self.with_sketches(list(super().samples_of(rows)))

    def read_split(self, name: str) -> Split | None:
        self._studied = self.studies and (name == "test" or not self.rows("test"))
        return super().read_split(name)

    def tasks(self, samples: list[Sample], more: list[Item], prefix: str) -> list[Task]:
        samples, tasks = self.with_sketches(samples), []
        gallery = list(dict.fromkeys([*(sample.target for sample in samples), *more]))
        answers = right_answers(samples, by_group=True)
        for name, view in views(self._studied and not prefix, any(s.query.text for s in samples)).items():
            questions = [Question(view(x.query), answers[x.query], row=x.row) for x in samples]
            tasks.append(Task(questions, gallery, KS, prefix + name))
        return tasks + photo_to_photo(samples, gallery, KS, prefix)

    def split_protocol(self, rows: list[Row]) -> dict[str, Any]:
        return super().split_protocol(rows) | {"sketches": self.origins(bool(row.sketch) for row in rows)}
