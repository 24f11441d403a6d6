"""What an evaluation found, in a form that needs no model."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor


class Ranks(NamedTuple):
    """One entry for each question of a task, in order. Those with unreadable files come last."""

    rank: Tensor
    """Of the best answer, from 1, behind every tie. Infinite where none can be retrieved."""
    copies: Tensor
    """How many of those ties are byte-identical copies of that answer."""


@dataclass(frozen=True)
class Result:
    """One split, evaluated."""

    split: str
    summary: dict[str, float]
    """The benchmark's metrics, in percent."""
    ranks: dict[str, Ranks] = field(repr=False)
    """By each task's prefix, such as ``t2i_``."""

    @property
    def metrics(self) -> dict[str, float]:
        """The summary, keyed as in ``results.json``: ``test/recall@1``."""
        return {f"{self.split}/{name}": value for name, value in self.summary.items()}
