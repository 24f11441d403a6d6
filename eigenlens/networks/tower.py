"""A tower encodes one part of an item: a frozen stem, which the cache can replace, under a trained top."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.fabric.utilities import move_data_to_device
from torch import Tensor, nn
from torch.nn.functional import normalize

from eigenlens.core.cache import FeatureCache
from eigenlens.core.errors import InputError, require
from eigenlens.core.files import digest, file_identity, tensor_digest
from eigenlens.core.records import Item


class Tokens(NamedTuple):
    """Padded sequences. In a tower's output, the first token is the pooled vector."""

    values: Tensor
    """(N, L, ...)"""
    lengths: Tensor
    """(N,)"""
    total: int
    """At least the sum of the lengths. Keeping it on the host spares a wait for the device."""

    @classmethod
    def of(cls, values: Tensor, lengths: Tensor | None = None) -> "Tokens":
        """Without ``lengths``, every sequence is full."""
        if lengths is not None:
            return cls(values, lengths, int(lengths.sum()))
        count, length = values.shape[:2]
        return cls(values, torch.full((count,), length, device=values.device), count * length)

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.values.shape[1], device=self.lengths.device) < self.lengths[:, None]

    @property
    def present(self) -> Tensor:
        """(N, 1), false where an optional part is absent."""
        return self.lengths[:, None] > 0

    @property
    def pooled(self) -> Tensor:
        return normalize(self.values[:, 0].float(), dim=-1)


class Feed(NamedTuple):
    """The distinct inputs of some items, and for each item its place among them."""

    tokens: Tokens
    inverse: Tensor
    cached: bool
    blank: int
    """The place that stands for an absent input, or -1."""


class Reader:
    """Turns one part of each item into tensors. It holds no weights, so workers can run it.

    Args:
        part: The field of :class:`Item` to read.
        preprocess: Turns that field's values into the tower's raw input.
        blank: Makes the part optional. This value stands in where it is absent, and gets length 0.
    """

    def __init__(self, part: str, preprocess: Callable[[Sequence[Any]], Tokens], blank: Any = None) -> None:
        self.part, self.preprocess, self.blank = part, preprocess, blank
        self.cache: FeatureCache | None = None

    def optional(self) -> "Reader":
        """The same, with an empty text or no picture counting as absent."""
        return Reader(self.part, self.preprocess, blank="")

    def keys(self, items: Iterable[Item]) -> list[Any]:
        keys = [self.blank if (key := getattr(item, self.part)) is None else key for item in items]
        require(
            None not in keys, f"The model reads each item's {self.part}, which this dataset does not give."
        )
        return keys

    def identity(self, key: Any) -> str:
        """A text that changes whenever the key's content does."""
        return key if self.part == "text" else key and file_identity(key)

    def worth_caching(self, keys: Collection[Any]) -> list[Any]:
        return list(keys)

    def __call__(self, items: Sequence[Item]) -> Feed:
        places: dict[Any, int] = {}
        inverse = torch.tensor([places.setdefault(key, len(places)) for key in self.keys(items)])
        blank = places.get(self.blank, -1)
        if self.cache is not None and all(key in self.cache for key in places):
            return Feed(Tokens.of(*self.cache.read(list(places))), inverse, True, blank)
        return Feed(self.preprocess(list(places)), inverse, False, blank)


class Tower(nn.Module):
    """An encoder in two stages. Each distinct input of a batch passes through them once.

    Args:
        reader: Loads the raw input.
        settings: Everything besides the frozen weights that decides the stem's output, or None if the
            stem is not worth caching.
    """

    def __init__(self, reader: Reader, settings: object | None) -> None:
        super().__init__()
        self.reader, self.settings = reader, settings

    def stem(self, raw: Tokens) -> Tokens:
        """The frozen and deterministic stage. Its values are (N, L, width)."""
        return raw

    def top(self, hidden: Tokens) -> Tokens:
        """The trained stage."""
        return hidden

    def stemmed(self, feed: Feed) -> Feed:
        return feed if feed.cached else feed._replace(tokens=self.stem(feed.tokens), cached=True)

    def forward(self, feed: Feed) -> Tokens:
        values, lengths, _ = self.top(self.stemmed(feed).tokens)
        total = len(feed.inverse) * values.shape[1]
        lengths = lengths[feed.inverse] * (feed.inverse != feed.blank)
        return Tokens(values.index_select(0, feed.inverse), lengths, total)

    def reading(self, reader: Reader) -> "Tower":
        """The same weights behind another reader."""
        twin = copy(self)
        twin.reader = reader
        return twin

    @cached_property
    def frozen_digest(self) -> str:
        """A hash of the weights that training leaves alone."""
        return tensor_digest(weight for weight in self.parameters() if not weight.requires_grad)

    def fill_cache(self, items: Collection[Item], device: torch.device) -> None:
        """Store the stem's output for ``items``, in the precision that autocast is set to now."""
        reader = self.reader
        keys = reader.worth_caching(dict.fromkeys(reader.keys(items)))
        if self.settings is None:
            return
        precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
        fingerprint = digest(type(self).__name__, self.settings, self.frozen_digest, device.type, precision)
        if reader.cache is None or reader.cache.folder.name != fingerprint:
            reader.cache = FeatureCache(fingerprint)

        @torch.no_grad()
        def encode(keys: Sequence[Any]) -> list[Tensor]:
            values, lengths, _ = self.stem(move_data_to_device(reader.preprocess(keys), device))
            return [row[:length] for row, length in zip(values.cpu(), lengths.tolist(), strict=True)]

        reader.cache.fill({key: reader.identity(key) for key in keys}, encode, f"{reader.part} features")


class Backbone(nn.Module):
    """A pretrained model as an image tower and a text tower."""

    image: Tower
    text: Tower
    width: int
    """The length of its embeddings."""

    @property
    def image_width(self) -> int:
        return self.width

    def use_precision(self, dtype: torch.dtype) -> None:
        """Called once it is known in which type matrices will be multiplied."""

    def export(self, folder: Path, temperature: float) -> None:
        """Write the weights as the library that they came from loads them."""
        raise InputError(f"{type(self).__name__} has no export. OpenClip and VLM have one.")
