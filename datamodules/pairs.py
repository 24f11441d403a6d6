"""Image-text retrieval: what its datasets share, and the user's own tables."""

from collections.abc import Sequence

from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.noise import PAIR
from eigenlens.datamodules.tables import read_gallery, read_table

KS = (1, 5, 10)


def both_ways(pairs: Sequence[Sample], prefix: str = "", more_images: Sequence[Item] = ()) -> list[Task]:
    """Each text asks for its image, and each image for any of its texts."""
    captions: dict[Item, list[Item]] = {}
    for pair in pairs:
        captions.setdefault(pair.target, []).append(pair.query)
    for_images = [Question(pair.query, (pair.target,)) for pair in pairs]
    for_texts = [Question(image, tuple(texts)) for image, texts in captions.items()]
    return [
        Task(for_images, list(dict.fromkeys([*captions, *more_images])), KS, f"{prefix}t2i_"),
        Task(for_texts, [pair.query for pair in pairs], KS, f"{prefix}i2t_", reverse=True),
    ]


class PairData(RetrievalData):
    """Texts are the queries and images the targets. A dataset only has to define :meth:`read_pairs`."""

    parts = PAIR

    def read_pairs(self, split: str) -> list[Sample]:
        """The pairs of ``train``, ``val`` or ``test``; none if the folder lacks that split."""
        raise NotImplementedError

    def read_train(self) -> list[Sample]:
        return self.read_pairs("train")

    def tasks(self, split: str, pairs: list[Sample]) -> list[Task]:
        return both_ways(pairs)

    def read_split(self, name: str) -> Split | None:
        pairs = self.read_pairs(name)
        return Split(name, self.tasks(name, pairs)) if pairs else None

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        whole = {name: value for name, value in recalls.items() if not name.startswith("fold")}
        metrics = whole | {"rsum": sum(whole.values())}
        if folds := len(recalls) // len(whole) - 1:
            means = {
                name: sum(recalls[f"fold{fold}_{name}"] for fold in range(folds)) / folds for name in whole
            }
            metrics |= {f"1k_{name}": value for name, value in means.items()} | {
                "1k_rsum": sum(means.values())
            }
        return metrics


class Pairs(PairData):
    """``train``, ``val`` and ``test`` tables with the columns ``image`` and ``text``.

    An image may have any number of rows. ``<split>_gallery.txt`` can list further images to retrieve among.
    """

    source = "It needs train, val or test tables (.csv, .tsv, .jsonl, .parquet): image, text."
    subfolder = ""

    def read_pairs(self, split: str) -> list[Sample]:
        rows = read_table(self.root / self.subfolder, split, ("image", "text"))
        return [Sample(Item(text=row.cells["text"]), Item(row.path("image")), row.number) for row in rows]

    def tasks(self, split: str, pairs: list[Sample]) -> list[Task]:
        return both_ways(pairs, more_images=read_gallery(self.root / self.subfolder, split))
