"""Readers turn items into a tower's input. They hold no weights, so worker processes can run them."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from eigenlens.core.cache import FeatureCache
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.records import Item

LONGEST_TEXT = 4096
"""Characters. A tokenizer can take minutes over one huge word, and no text tower here reads this far."""


class TowerInput(NamedTuple):
    """The distinct inputs of some items: first those whose stem's output is known, then the others."""

    stemmed: Tokens | None
    raw: Tokens | None
    inverse: Tensor
    """Each item's place among them."""
    blank: int
    """The place that stands for an absent input, or -1."""


class Reader:
    """Reads one field of each item, from the cache as far as it can."""

    part: str
    """The field of :class:`Item`."""
    absent: Any = ""
    """What stands in for an absent value, if the part is optional. It gets length 0."""
    is_optional = False
    cache: FeatureCache | None = None

    def preprocess(self, values: Sequence[Any]) -> Tokens:
        """The field's values as compact tensors."""
        raise NotImplementedError

    def normalize(self, raw: Tokens) -> Tokens:
        """The rest of the preprocessing, which runs on the tower's device."""
        return raw

    def identity(self, value: Any) -> str:
        """A text that changes whenever the value's content does."""
        return value

    def worth_caching(self, values: Iterable[Any]) -> Iterable[Any]:
        return values

    def optional(self) -> Self:
        """The same, with an empty text or no picture counting as absent."""
        twin = copy(self)
        twin.is_optional = True
        return twin

    def value(self, item: Item) -> Any:
        if (value := getattr(item, self.part)) is not None:
            return value
        require(self.is_optional, f"The model reads each item's {self.part}, which is not given here.")
        return self.absent

    def __call__(self, items: Sequence[Item]) -> TowerInput:
        values = [self.value(item) for item in items]
        distinct, stemmed, known = list(dict.fromkeys(values)), None, 0
        if self.cache is not None:
            found = self.cache.find(map(self.identity, distinct))
            if known := int((found >= 0).sum()):
                stemmed = Tokens.of(*self.cache.read(found[found >= 0]))
                distinct = [distinct[at] for at in np.argsort(found < 0, kind="stable")]
        places = {value: place for place, value in enumerate(distinct)}
        return TowerInput(
            stemmed,
            self.preprocess(distinct[known:]) if known < len(distinct) else None,
            torch.tensor([places[value] for value in values]),
            places.get(self.absent, -1) if self.is_optional else -1,
        )


class TextReader(Reader):
    """Reads texts as token ids.

    Args:
        tokenize: Turns a list of texts into (N, L) ids, or into ``Tokens`` that also give their lengths.
            It must be picklable.
    """

    part = "text"

    def __init__(self, tokenize: Callable[[list[str]], Tensor | Tokens]) -> None:
        self.tokenize = tokenize

    def preprocess(self, values: Sequence[str]) -> Tokens:
        ids = self.tokenize([well_formed(text.strip()[:LONGEST_TEXT]) for text in values])
        return ids if isinstance(ids, Tokens) else Tokens.of(ids)


def well_formed(text: str) -> str:
    """Half an emoji is a lone surrogate, which tokenizers refuse."""
    return text.encode(errors="replace").decode()
