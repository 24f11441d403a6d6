"""What the datasets for retrieval by sketch and text share."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.core.errors import first_few, require
from eigenlens.core.imaging import find_images
from eigenlens.core.records import Item, Question, Sample, Sketch, Split, Task
from eigenlens.core.samples import Samples
from eigenlens.core.words import commonest, words
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.loading.sketching import SketchAugmentation, views
from eigenlens.datamodules.noise import Part

KS = (1, 5, 10)


class SketchData(RetrievalData):
    """A dataset only has to define :meth:`read_rows`. A row without a sketch gets a synthetic one.

    Args:
        augmentation: How training queries are varied.
        label_words: Where the dataset has no labels, label each picture with those of this many commonest
            words that its captions have.
        sketch_folder: Synthetic sketches of your own, named like the photos, in place of the traced ones.
        studies: Also test with 20 to 80% of the strokes, and of the words.
    """

    parts = {"sketch": Part("query", "sketch"), "text": Part("query", "text"), "target": Part("target")}  # noqa: RUF012
    drawn_by = "human"
    """Who made the sketches that the dataset brings."""

    def __init__(
        self,
        augmentation: SketchAugmentation | None = None,
        label_words: int = 0,
        sketch_folder: str | None = None,
        studies: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(label_words >= 0, f"label_words must be 0 or more, not {label_words}.")
        self.augment = self.augmentation = augmentation or SketchAugmentation()
        self.label_words, self.sketch_folder, self.studies = label_words, sketch_folder, studies

    def read_rows(self, split: str) -> list[Sample]:
        """The rows of ``train``, ``val`` or ``test``; none if the folder lacks that split."""
        raise NotImplementedError

    @cached_property
    def _own_sketches(self) -> dict[str, str]:
        folder = self.root / Path(str(self.sketch_folder)).expanduser()
        require(folder.is_dir(), f"sketch_folder: there is no folder {folder}.")
        return {Path(path).stem: path for path in find_images(folder)}

    def with_sketches(self, rows: list[Sample]) -> list[Sample]:
        photos = {row.target.image or "" for row in rows if not row.query.sketch}
        if self.sketch_folder:
            lacking = sorted(photo for photo in photos if Path(photo).stem not in self._own_sketches)
            require(not lacking, f"{self.sketch_folder} has no sketch named like:\n{first_few(lacking)}")
            made = {photo: Sketch(self._own_sketches[Path(photo).stem]) for photo in photos}
        else:
            made = {photo: Sketch(photo, traced=True) for photo in photos}
        return [
            row._replace(query=row.query._replace(sketch=row.query.sketch or made[str(row.target.image)]))
            for row in rows
        ]

    def read_train(self) -> Iterable[Sample]:
        return self.with_sketches(self.read_rows("train"))

    def noisy_parts(self, samples: Samples) -> Mapping[str, Part]:
        written = any(sample.query.text for sample in samples)
        return {name: part for name, part in self.parts.items() if written or name != "text"}

    def add_noise(self, samples: Samples) -> tuple[Samples, pd.Categorical]:
        """Labels belong to the target after the noise, or they would give the truth away."""
        noisy, injected = super().add_noise(samples)
        by_words = self.label_words and not len(samples.labels.flatten())
        labels: dict[Item, set[str]] = {}
        for sample in _labelled_by_words(list(noisy), self.label_words) if by_words else samples:
            labels.setdefault(sample.target, set()).update(sample.labels)
        return Samples.of(s._replace(labels=tuple(sorted(labels[s.target]))) for s in noisy), injected

    def variants(self, query: Item) -> Iterable[Item]:
        return self.augmentation.forms(query)

    def origins(self, given: Iterable[bool]) -> str:
        """Who made a split's sketches, from whether each row brings one."""
        return " and ".join(sorted({self.drawn_by if brought else "synthetic" for brought in given}))

    def read_split(self, name: str) -> Split | None:
        given = self.read_rows(name)
        if not given:
            return None
        rows = self.with_sketches(given)
        gallery = list(dict.fromkeys(row.target for row in rows))
        is_last = name == "test" or not self.read_rows("test")
        tasks = [
            Task([Question(view(row.query), (row.target,)) for row in rows], gallery, KS, prefix)
            for prefix, view in views(self.studies and is_last).items()
        ]
        return Split(name, tasks, {"sketches": self.origins(bool(row.query.sketch) for row in given)})


def _labelled_by_words(samples: list[Sample], count: int) -> list[Sample]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    texts = [sample.query.text or "" for sample in samples]
    classes = set(commonest(texts, count, but=ENGLISH_STOP_WORDS))
    return [
        sample._replace(labels=tuple(classes.intersection(words(text))))
        for sample, text in zip(samples, texts, strict=True)
    ]
