"""FashionIQ (Wu et al., CVPR 2021)."""

from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.files import read_json
from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks.layouts import locate, official_format
from eigenlens.datamodules.noise import TRIPLET

CATEGORIES = ("dress", "shirt", "toptee")


class FashionIQ(RetrievalData):
    """The official layout. Training pools the categories; each is evaluated on its own full gallery.

    Args:
        remove_reference: Keep a query from retrieving its own reference image. Papers differ on this.
    """

    parts = TRIPLET
    source = (
        "FashionIQ needs captions/cap.*.json, image_splits/split.*.json and images/. "
        "Get them from https://github.com/XiaoxiaoGuo/fashion-iq"
    )

    def __init__(self, remove_reference: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.remove_reference = remove_reference
        self.augment = self._wordings = _Wordings()
        self._paths: dict[str, str] = {}

    def _image(self, name: str, category: str) -> str:
        """An id that several categories list is one image."""
        if name not in self._paths:
            folders = ("images", category, f"resized_image/{category}", f"resized_images/{category}")
            files = [
                self.root / folder / (name + suffix) for folder in folders for suffix in (".jpg", ".png")
            ]
            if not Path(path := locate(files)).exists():
                return path
            self._paths[name] = path
        return self._paths[name]

    def _captions(self, category: str, split: str) -> Path:
        return self.root / "captions" / f"cap.{category}.{split}.json"

    def _triplets(self, category: str, split: str) -> list[tuple[Item, Item | None, list[str]]]:
        path = self._captions(category, split)
        require(path.exists(), self.missing(f"There is no captions/{path.name}"))
        triplets = []
        with official_format(path):
            for entry in read_json(path):
                captions = [text for caption in entry["captions"] if (text := caption.strip(".?, "))]
                query = Item(self._image(entry["candidate"], category), " and ".join(captions))
                target = Item(self._image(entry["target"], category)) if "target" in entry else None
                triplets.append((query, target, captions))
        return triplets

    def read_train(self) -> list[Sample]:
        samples: list[Sample] = []
        for category in CATEGORIES:
            for query, target, captions in self._triplets(category, "train"):
                require(target, f"{self._captions(category, 'train')} has an entry without a target.")
                assert target is not None
                self._wordings.texts[query.text] = [query.text, " and ".join(reversed(captions)), *captions]
                samples.append(Sample(query, target, len(samples) + 1))
        return samples

    def variants(self, query: Item) -> Iterable[Item]:
        return (query._replace(text=text) for text in self._wordings.texts[query.text])

    def read_split(self, name: str) -> Split | None:
        if not any(self._captions(category, name).exists() for category in CATEGORIES):
            return None
        tasks = []
        for category in CATEGORIES:
            questions = [
                Question(
                    query, (target,) if target else (), Item(query.image) if self.remove_reference else None
                )
                for query, target, _ in self._triplets(category, name)
            ]
            listing = self.root / "image_splits" / f"split.{category}.{name}.json"
            with official_format(listing):
                gallery = [Item(self._image(image, category)) for image in read_json(listing)]
            tasks.append(Task(questions, gallery, (10, 50), f"{category}_"))
        return Split(name, tasks, {"reference_removed": self.remove_reference, "gallery": "original"})

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        means = {f"recall@{k}": mean(recalls[f"{name}_recall@{k}"] for name in CATEGORIES) for k in (10, 50)}
        return recalls | means | {"avg": mean(means.values())}


class _Wordings:
    """Training sees a triplet's two captions in either order, or either alone."""

    def __init__(self) -> None:
        self.texts: dict[str | None, list[str | None]] = {}

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        texts = self.texts[sample.query.text]
        return sample._replace(query=sample.query._replace(text=texts[rng.integers(len(texts))]))
