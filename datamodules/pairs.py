"""What the datasets for image-text retrieval share."""

from collections.abc import Iterable, Sequence

from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.noise import PAIR

KS = (1, 5, 10)


def both_ways(pairs: Sequence[Sample], prefix: str = "") -> list[Task]:
    """The benchmarks' protocol: each text asks for its image, and each image for any of its texts."""
    captions: dict[Item, list[Item]] = {}
    for pair in pairs:
        captions.setdefault(pair.target, []).append(pair.query)
    for_images = [Question(pair.query, (pair.target,)) for pair in pairs]
    for_texts = [Question(image, tuple(texts)) for image, texts in captions.items()]
    return [
        Task(for_images, list(captions), KS, f"{prefix}t2i_"),
        Task(for_texts, [pair.query for pair in pairs], KS, f"{prefix}i2t_", reverse=True),
    ]


def rsum(recalls: dict[str, float], prefix: str = "") -> float:
    """The sum of the six text-image recalls."""
    return sum(recalls[f"{prefix}{way}_recall@{k}"] for way in ("t2i", "i2t") for k in KS)


class PairData(RetrievalData):
    """Texts are the queries and images the targets. A dataset only has to define :meth:`read_pairs`."""

    parts = PAIR

    def read_pairs(self, split: str) -> list[Sample]:
        """The pairs of ``train``, ``val`` or ``test``; none if the folder lacks that split."""
        raise NotImplementedError

    def read_train(self) -> Iterable[Sample]:
        return self.read_pairs("train")

    def tasks(self, split: str, pairs: list[Sample]) -> list[Task]:
        return both_ways(pairs)

    def read_split(self, name: str) -> Split | None:
        pairs = self.read_pairs(name)
        return Split(name, self.tasks(name, pairs)) if pairs else None

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        return recalls | {"rsum": rsum(recalls)}
