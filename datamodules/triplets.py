"""Composed retrieval on the user's own tables."""

from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.noise import TRIPLET
from eigenlens.datamodules.tables import Row, read_gallery, read_table


class Triplets(RetrievalData):
    """``train``, ``val`` and ``test`` tables with the columns ``reference``, ``text`` and ``target``.

    The gallery is every image that a split names, plus those in ``<split>_gallery.txt``. A query never
    retrieves its own reference. A split whose ``target`` cells are all empty can only be predicted.
    """

    parts = TRIPLET
    source = "It needs train, val or test tables (.csv, .tsv, .jsonl, .parquet): reference, text, target."

    def read_train(self) -> list[Sample]:
        rows = read_table(self.root, "train", ("reference", "text", "target"))
        return [Sample(_query(row), Item(row.path("target")), row.number) for row in rows]

    def read_split(self, name: str) -> Split | None:
        rows = read_table(self.root, name, ("reference", "text", "target"))
        if not rows:
            return None
        answered = any(row.cells["target"] for row in rows)
        questions = []
        for row in rows:
            answers = (Item(row.path("target")),) if answered else ()
            reference = Item(row.path("reference"))
            # Removing a reference that is also the answer would make the query impossible.
            questions.append(Question(_query(row), answers, None if reference in answers else reference))
        named = [item for question in questions for item in (Item(question.query.image), *question.answers)]
        gallery = list(dict.fromkeys([*named, *read_gallery(self.root, name)]))
        return Split(name, [Task(questions, gallery, (1, 5, 10, 50))], {"reference_removed": True})


def _query(row: Row) -> Item:
    return Item(row.path("reference"), row.cells["text"])
