"""Image-text retrieval on the user's own tables."""

from eigenlens.core.records import Item, Question, Sample, Task
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import PAIR
from eigenlens.datamodules.pairs import KS, rsum
from eigenlens.datamodules.tables.base import UNSEEN, TableData
from eigenlens.datamodules.tables.questions import first_rows, photo_to_photo, right_answers
from eigenlens.datamodules.tables.rows import Rows
from eigenlens.sheets.rows import Row


class Pairs(TableData):
    """The columns ``image`` and ``text``, and optionally ``group`` and ``split``.

    An image may have any number of rows. The photos of one group are right answers for one another's texts,
    and also retrieve one another.
    """

    parts = PAIR
    required = "image", "text"

    def sample(self, row: Row) -> Sample:
        return Sample(Item(text=row.text), Item(row.image), row.number, group=row.group)

    def samples_of(self, rows: Rows) -> Samples:
        return rows.as_samples("image", grouped=True)

    def tasks(self, samples: list[Sample], more: list[Item], prefix: str) -> list[Task]:
        photos = right_answers(samples, by_group=True)
        texts: dict[Item, list[Item]] = {}
        for text, answers in photos.items():
            for photo in answers:
                texts.setdefault(photo, []).append(text)
        gallery = list(dict.fromkeys([*texts, *more]))
        asked: dict[tuple[Item, Item], int] = {}
        for sample in samples:  # a repeated row counts once
            asked.setdefault((sample.query, sample.target), sample.row)
        rows = first_rows(samples)
        to_photos = [Question(text, photos[text], row=row) for (text, _), row in asked.items()]
        to_texts = [Question(photo, tuple(texts[photo]), row=rows[photo]) for photo in texts]
        return [
            Task(to_photos, gallery, KS, f"{prefix}t2i_"),
            Task(to_texts, list(photos), KS, f"{prefix}i2t_", reverse=True),
            *photo_to_photo(samples, gallery, KS, prefix),
        ]

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        prefixes = [prefix for prefix in ("", UNSEEN) if f"{prefix}t2i_recall@1" in recalls]
        return recalls | {f"{prefix}rsum": rsum(recalls, prefix) for prefix in prefixes}
