"""Shoes (Guo et al., NeurIPS 2018), on the photos of Berg et al. (ECCV 2010)."""

from collections import Counter
from functools import cached_property
from statistics import mean

import numpy as np

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import digest, read_json, read_lines
from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks.layouts import official_format
from eigenlens.datamodules.noise import TRIPLET
from eigenlens.datamodules.tables.splitting import linked

CAPTIONS = "relative_captions_shoes.json"
KS = (1, 10, 50)


class Shoes(RetrievalData):
    """The official layout. It has no val split, so a tenth of the training triplets is set aside for one."""

    parts = TRIPLET
    source = (
        f"Shoes needs {CAPTIONS}, train_im_names.txt, eval_im_names.txt and the womens_* folders. "
        "Get them from https://github.com/XiaoxiaoGuo/fashion-retrieval"
    )

    @cached_property
    def _paths(self) -> dict[str, str]:
        found = (*self.root.glob("womens_*/*/*.jpg"), *self.root.glob("*/womens_*/*/*.jpg"))
        return {path.name: str(path) for path in found}

    def _picture(self, name: str) -> str:
        """One that is not there gets a path all the same, which the check of pictures then reports."""
        return self._paths.get(name) or str(self.root / name)

    def _names(self, split: str) -> list[str]:
        listing = self.root / f"{split}_im_names.txt"
        require(listing.exists(), self.missing(f"There is no {listing.name}"))
        return read_lines(listing)

    @cached_property
    def _triplets(self) -> dict[str, list[Sample]]:
        path = self.root / CAPTIONS
        require(path.exists(), self.missing(f"There is no {CAPTIONS}"))
        with official_format(path):
            rows = [
                (e["ReferenceImageName"], e["RelativeCaption"].strip(), e["ImageName"])
                for e in read_json(path)
            ]
        train, test = set(self._names("train")), set(self._names("eval"))
        astray = [f"{a} and {b}" for a, _, b in rows if not ({a, b} <= train or {a, b} <= test)]
        require(not astray, f"{path} pairs pictures that are not in one list of names:\n{first_few(astray)}")
        held_out = _cut([(a, b) for a, _, b in rows if a in train])
        splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
        for number, (reference, text, target) in enumerate(rows, 1):
            split = "val" if reference in held_out else "train" if reference in train else "test"
            query = Item(self._picture(reference), text)
            splits[split].append(Sample(query, Item(self._picture(target)), number))
        return splits

    def read_train(self) -> list[Sample]:
        return self._triplets["train"]

    def read_train_and_val(self) -> list[Sample]:
        return sorted(self._triplets["train"] + self._triplets["val"], key=lambda sample: sample.row)

    def read_split(self, name: str) -> Split | None:
        rows = self._triplets[name]
        if not rows:
            return None
        questions = [Question(row.query, (row.target,), Item(row.query.image)) for row in rows]
        if name == "test":
            gallery = [Item(self._picture(picture)) for picture in self._names("eval")]
        else:
            gallery = list(
                dict.fromkeys(item for row in rows for item in (Item(row.query.image), row.target))
            )
        return Split(name, [Task(questions, gallery, KS)], {"reference_removed": True})

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        return recalls | {"avg": mean(recalls.values())}


def _cut(pairs: list[tuple[str, str]]) -> set[str]:
    """The pictures of up to a tenth of ``pairs``, in whole connected components.

    Triplets share their pictures, so a random cut of the pictures would leave almost no triplet whole.
    """
    if not pairs:
        return set()
    names, ends = np.unique(pairs, return_inverse=True)
    ends = ends.reshape(-1, 2)
    component = linked(ends, len(names))
    sizes, room, chosen = Counter(component[ends[:, 0]]), len(pairs) // 10, []
    first = dict(zip(component[::-1], names[::-1], strict=True))
    for number in sorted(sizes, key=lambda number: digest(first[number])):
        if sizes[number] <= room:
            room -= sizes[number]
            chosen.append(number)
    return set(names[np.isin(component, chosen)].tolist())
