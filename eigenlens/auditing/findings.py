"""What is amiss in a dataset besides its wrong rows: repeats, copies, overlap and idle edits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.auditing.copies import same_to_the_eye
from eigenlens.core.pictures import identity
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import Part

TITLES = {
    "shifted": "are in a block where one column has slipped by a row",
    "repeat": "repeat another row",
    "same picture": "have a reference that is their target",
    "overlap": "have a picture that an earlier split has too",
    "near-copy": "have a picture that is another one, resized or compressed again",
    "copy": "have a picture that is another file, byte for byte",
}
"""Each kind, as said of some rows."""


class Finding(NamedTuple):
    kind: str
    at: int
    """The place of its row among the samples."""
    other: int
    """That of a row to see it beside, or the same."""
    field: str = ""


def repeats(twins: np.ndarray) -> Iterator[Finding]:
    return (
        Finding("repeat", at, twins[at]) for at in np.flatnonzero(twins != np.arange(len(twins))).tolist()
    )


def among_pictures(samples: Samples, parts: Mapping[str, Part], splits: pd.Series) -> Iterator[Finding]:
    """Of several copies, the first counts as the original, and train comes before val and test."""
    uses = _uses(samples, parts)
    if uses.empty:
        return
    distinct = uses.drop_duplicates("content")
    uses["look"] = same_to_the_eye(distinct.picture.tolist())[pd.factorize(uses.content)[0]]
    uses["split"] = pd.Categorical(splits, ["train", "val", "test"]).codes[uses.place]
    uses = uses.sort_values(["split", "place"], kind="stable")
    for kind, equal, different in (
        ("overlap", "look", "split"),
        ("near-copy", "look", "content"),
        ("copy", "content", "file"),
    ):
        first = uses.groupby(equal)[["place", different]].transform("first")
        later = uses.assign(other=first.place)[uses[different] != first[different]].drop_duplicates("place")
        yield from map(Finding, [kind] * len(later), later.place, later.other, later.field, strict=True)
    looks = uses.pivot(index="place", columns="field", values="look")
    if "reference" in looks:
        yield from (Finding("same picture", at, at) for at in looks.index[looks.reference == looks.target])


def _uses(samples: Samples, parts: Mapping[str, Part]) -> pd.DataFrame:
    """A line for each picture of each row. A traced sketch is no picture of its own."""
    lines = []
    for name, part in parts.items():
        for at, item in enumerate(map(part.alone, samples.items(part.side, np.arange(len(samples))))):
            if picture := item.image or (item.sketch and not item.sketch.traced and item.sketch.file):
                lines.append((at, name, picture, str(picture), identity(picture)))
    return pd.DataFrame(lines, columns=["place", "field", "picture", "file", "content"], dtype=object).astype(
        {"place": int}
    )
