"""Retrieval by sketch and text: what its datasets share, and the user's own tables."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from eigenlens.core.errors import first_few, require
from eigenlens.core.images import find_images
from eigenlens.core.records import Item, Question, Sample, Sketch, Split, Task
from eigenlens.core.words import commonest, words
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.noise import Part
from eigenlens.datamodules.sketching import SketchAugmentation, views
from eigenlens.datamodules.tables import read_gallery, read_table


class SketchData(RetrievalData):
    """A dataset only has to define :meth:`read_rows`. A row without a sketch gets a synthetic one.

    Args:
        augmentation: How training queries are varied.
        label_words: Label each picture with those of this many commonest words that its captions have.
            0 keeps the dataset's own labels, if any.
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

    def more_images(self, split: str) -> Sequence[Item]:
        return ()

    @cached_property
    def _own_sketches(self) -> dict[str, str]:
        folder = self.root / Path(str(self.sketch_folder)).expanduser()
        require(folder.is_dir(), f"sketch_folder: there is no folder {folder}.")
        return {Path(path).stem: path for path in find_images(folder)}

    def _with_sketches(self, rows: list[Sample]) -> list[Sample]:
        photos = {str(row.target.image) for row in rows if not row.query.sketch}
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

    def read_train(self) -> list[Sample]:
        return self._with_sketches(self.read_rows("train"))

    def add_noise(self, samples: list[Sample]) -> tuple[list[Sample], list[str]]:
        """Labels belong to the target after the noise, or they would give the truth away."""
        noisy, injected = super().add_noise(samples)
        found = _labelled_by_words(noisy, self.label_words) if self.label_words else samples
        labels: dict[Item, set[str]] = {}
        for sample in found:
            labels.setdefault(sample.target, set()).update(sample.labels)
        return [sample._replace(labels=tuple(sorted(labels[sample.target]))) for sample in noisy], injected

    def variants(self, query: Item) -> Iterable[Item]:
        return self.augmentation.forms(query)

    def read_split(self, name: str) -> Split | None:
        given = self.read_rows(name)
        if not given:
            return None
        origins = sorted({self.drawn_by if row.query.sketch else "synthetic" for row in given})
        rows = self._with_sketches(given)
        gallery = list(dict.fromkeys([*(row.target for row in rows), *self.more_images(name)]))
        is_last = name == "test" or not self.read_rows("test")
        tasks = [
            Task([Question(view(row.query), (row.target,)) for row in rows], gallery, (1, 5, 10), prefix)
            for prefix, view in views(self.studies and is_last).items()
        ]
        return Split(name, tasks, {"sketches": " and ".join(origins)})


def _labelled_by_words(samples: list[Sample], count: int) -> list[Sample]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    texts = [sample.query.text or "" for sample in samples]
    classes = set(commonest(texts, count, but=ENGLISH_STOP_WORDS))
    return [
        sample._replace(labels=tuple(classes.intersection(words(text))))
        for sample, text in zip(samples, texts, strict=True)
    ]


class Sketches(SketchData):
    """``train``, ``val`` and ``test`` tables: ``image``, ``text``, and optionally ``sketch`` and ``labels``.

    Labels are separated by semicolons or commas. ``<split>_gallery.txt`` can list further images.

    Args:
        drawn_by: Who made the files in the ``sketch`` column. The results record it.
    """

    source = "It needs train, val or test tables (.csv, .tsv, .jsonl, .parquet): image, text, sketch."
    subfolder = ""

    def __init__(self, drawn_by: Literal["human", "synthetic"] = "human", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.drawn_by = drawn_by

    def read_rows(self, split: str) -> list[Sample]:
        samples = []
        for row in read_table(self.root / self.subfolder, split, ("image", "text"), ("sketch", "labels")):
            sketch = Sketch(row.path("sketch")) if row.cells["sketch"] else None
            labels = tuple(filter(None, map(str.strip, row.cells["labels"].replace(",", ";").split(";"))))
            query = Item(text=row.cells["text"], sketch=sketch)
            samples.append(Sample(query, Item(row.path("image")), row.number, labels))
        return samples

    def more_images(self, split: str) -> Sequence[Item]:
        return read_gallery(self.root / self.subfolder, split)
