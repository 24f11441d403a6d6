"""Seeded label noise: parts of some training samples are exchanged between them."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.errors import require
from eigenlens.core.records import Item, Sample, Side
from eigenlens.core.samples import COLUMNS, Samples
from eigenlens.datamodules.look_alikes import LookAlikes, target_vectors

Kind = Literal["random", "look_alike", "shift"]
BACKBONE = "ViT-B-32-quickgelu"
BLOCK = 50
"""Rows that are shifted together."""


class Part(NamedTuple):
    """One field of a sample's query or target, or with no field the whole of it."""

    side: Side
    field: str | None = None

    def get(self, sample: Sample) -> Any:
        item = getattr(sample, self.side)
        return getattr(item, self.field) if self.field else item

    def alone(self, item: Item) -> Item:
        """One of its side's items, without the other fields."""
        return Item(**{self.field: getattr(item, self.field)}) if self.field else item

    def values(self, samples: Samples) -> np.ndarray:
        """An integer for each row, equal where this part is, copies included."""
        return samples.contents(self.side, self.field)

    def moved(self, samples: Samples, sources: np.ndarray) -> Samples:
        """The samples with each row's part taken from the row that ``sources`` names for it."""
        codes, columns = getattr(samples, self.side).copy(), COLUMNS[self.field]
        codes[:, columns] = codes[:, columns][sources]
        group = samples.group[sources] if self == Part("target") else samples.group  # it is the picture's
        return replace(samples, **{self.side: codes}, group=group)


TRIPLET = {"reference": Part("query", "image"), "text": Part("query", "text"), "target": Part("target")}
PAIR = {"text": Part("query", "text")}


def inject(
    samples: Samples,
    parts: Mapping[str, Part],
    ratio: float,
    seed: int,
    kind: Kind = "random",
    backbone: str = BACKBONE,
) -> tuple[Samples, pd.Categorical]:
    """Corrupt ⌊ratio × N⌋ samples of each subset, an equal share in each of ``parts``.

    Args:
        samples: The sound ones.
        parts: What to corrupt, by name.
        ratio: From 0 to 1.
        seed: Decides which rows, and how.
        kind: ``random`` exchanges the part within its share. ``look_alike`` takes it from a row with a
            similar target. Either really changes every member. ``shift`` moves it by one row within blocks,
            which leaves a row sound if its neighbour has the same part or the same target.
        backbone: Says what looks alike.

    Returns:
        The samples, and for each the name of its corrupted part or an empty text.
    """
    everything, truth = np.arange(len(samples)), np.zeros(len(samples), np.int8)
    if ratio:
        values, owners = [part.values(samples) for part in parts.values()], samples.owners()
        sources = [everything.copy() for _ in parts]
        targets = target_vectors(samples, backbone) if kind == "look_alike" else None
        for rows in (everything[samples.subset == subset] for subset in np.unique(samples.subset)):
            rng = np.random.default_rng(seed)
            count = int(Fraction(str(ratio)) * len(rows))  # 0.29 * 100 is 28.999... in floats
            alike = targets and LookAlikes(owners[rows], targets[0], targets[1][rows])
            order = _in_blocks(len(rows), rng) if kind == "shift" else rng.permutation(len(rows))
            for at, (name, share) in enumerate(
                zip(parts, np.array_split(order[:count], len(parts)), strict=True)
            ):
                own = values[at][rows]
                require(
                    not len(share) or (own != own[0]).any(),
                    f"Cannot inject noise: every training sample has the same {name}. Set noise_ratio to 0.",
                )
                if kind == "shift":
                    chosen = (share + 1) % len(rows)
                    changes = (own[chosen] != own[share]) & (owners[rows][chosen] != owners[rows][share])
                    share, chosen = share[changes], chosen[changes]
                elif alike:
                    chosen = alike.draw(share, own, rng)
                    chosen[chosen == share] = other_rows(own, share[chosen == share], rng)
                else:
                    chosen = _exchange(own, share, rng)
                sources[at][rows[share]], truth[rows[share]] = rows[chosen], at + 1
        for part, source in zip(parts.values(), sources, strict=True):
            samples = part.moved(samples, source)
    names: Any = ["", *parts]
    return samples, pd.Categorical.from_codes(truth, names)


def _in_blocks(count: int, rng: np.random.Generator) -> np.ndarray:
    """The numbers below ``count``, in shuffled blocks."""
    starts = rng.permutation(np.arange(0, count, BLOCK)).tolist()
    return np.concatenate([np.arange(start, min(start + BLOCK, count)) for start in starts])


def _exchange(values: np.ndarray, share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of ``share``, a row with another value: one of the share, as far as that can be had."""
    own, moved = values[share], share[rng.permutation(len(share))]
    for place in np.flatnonzero(values[moved] == own):
        if values[moved[place]] == own[place]:  # an earlier swap may have mended it
            others = rng.integers(len(share), size=100)
            for other in others[(values[moved[others]] != own[place]) & (own[others] != own[place])][:1]:
                moved[[place, other]] = moved[[other, place]]
    stuck = values[moved] == own  # one value fills over half of the share
    moved[stuck] = other_rows(values, share[stuck], rng)
    return moved


def other_rows(values: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of ``rows``, a random row with another value; if there is none, any row."""
    starts = rng.integers(len(values), size=len(rows))
    changes = np.flatnonzero(values != np.roll(values, 1))
    if not len(changes):
        return starts
    following = changes.take(changes.searchsorted(starts, side="right"), mode="wrap")
    return np.where(values[starts] != values[rows], starts, following)
