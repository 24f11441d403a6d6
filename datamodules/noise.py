"""Seeded label noise: parts of some training samples are exchanged between them."""

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.records import Sample


class Part(NamedTuple):
    """One field of a sample's query or target, or with no field the whole of it."""

    side: str
    field: str | None = None

    def get(self, sample: Sample) -> Any:
        item = getattr(sample, self.side)
        return getattr(item, self.field) if self.field else item

    def put(self, sample: Sample, value: Any) -> Sample:
        if self.field:
            value = getattr(sample, self.side)._replace(**{self.field: value})
        return sample._replace(**{self.side: value})


TRIPLET = {"reference": Part("query", "image"), "text": Part("query", "text"), "target": Part("target")}
PAIR = {"text": Part("query", "text")}


def inject(
    samples: Sequence[Sample], parts: Mapping[str, Part], ratio: float, seed: int
) -> tuple[list[Sample], list[str]]:
    """Corrupt ⌊ratio × N⌋ samples, an equal share in each of ``parts``.

    Each share exchanges that part among its members, and every member really changes.

    Returns:
        The samples, and for each the name of its corrupted part or an empty text.
    """
    rng = np.random.default_rng(seed)
    count = int(Fraction(str(ratio)) * len(samples))  # 0.29 * 100 is 28.999... in floats
    noisy, truth = list(samples), [""] * len(samples)
    shares = np.array_split(rng.permutation(len(samples))[:count], len(parts))
    for (name, part), share in zip(parts.items(), shares, strict=True):
        for index, value in zip(share, _derange([part.get(samples[i]) for i in share], rng), strict=True):
            if value == part.get(samples[index]):  # one value fills over half of the share
                value = other_value(samples, part, samples[index], rng)
                require(
                    value != part.get(samples[index]),
                    f"Cannot inject noise: every training sample has the same {name}. Set noise_ratio to 0.",
                )
            noisy[index], truth[index] = part.put(samples[index], value), name
    return noisy, truth


def _derange(values: list[Hashable], rng: np.random.Generator) -> list[Hashable]:
    """A random permutation that gives each place another value than it had, as far as it finds one."""
    moved = [values[source] for source in rng.permutation(len(values))]
    for place, value in enumerate(values):
        if moved[place] == value:
            for other in rng.integers(len(values), size=100):
                if value not in (moved[other], values[other]):
                    moved[place], moved[other] = moved[other], value
                    break
    return moved


def other_value(samples: Sequence[Sample], part: Part, sample: Sample, rng: np.random.Generator) -> Any:
    """A random sample's ``part`` that differs from that of ``sample``; its own if there is none."""
    own, start = part.get(sample), int(rng.integers(len(samples)))
    values = (part.get(samples[(start + offset) % len(samples)]) for offset in range(len(samples)))
    return next((value for value in values if value != own), own)
