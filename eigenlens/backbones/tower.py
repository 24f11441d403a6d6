"""A tower encodes one part of an item: a frozen stem, which the cache can replace, under a trained top."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from eigenlens.backbones.readers import Reader, TowerInput
from eigenlens.core.cache import FeatureCache
from eigenlens.core.embeddings import Tokens, to_device
from eigenlens.core.errors import require
from eigenlens.core.files import digest, tensor_digest
from eigenlens.core.records import Item

Blocks = int | Literal["all"]


class Tower(nn.Module):
    """An encoder in two stages. Each distinct input of a batch passes through them once.

    Args:
        reader: Loads the input.
        settings: Everything besides the frozen weights that decides the stem's output. None means that there
            is no stem, so that ``top`` gets the input.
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

    def stemmed(self, given: TowerInput) -> TowerInput:
        if given.raw is None or self.settings is None:
            return given
        fresh = self.stem(self.reader.normalize(given.raw))
        return given._replace(stemmed=given.stemmed.followed_by(fresh) if given.stemmed else fresh, raw=None)

    def forward(self, given: TowerInput) -> Tokens:
        stemmed, raw, inverse, blank = self.stemmed(given)
        hidden = self.reader.normalize(raw) if raw else stemmed
        assert hidden is not None
        values, lengths, _, taps = self.top(hidden)
        lengths = lengths[inverse] * (inverse != blank)
        taps = None if taps is None else taps.index_select(0, inverse)
        return Tokens(values.index_select(0, inverse), lengths, len(inverse) * values.shape[1], taps)

    def reading(self, reader: Reader) -> Tower:
        """The same weights behind another reader."""
        twin = copy(self)
        twin.reader = reader
        return twin

    @cached_property
    def frozen_digest(self) -> str:
        """A hash of the weights that training leaves alone."""
        return tensor_digest(weight for weight in self.parameters() if not weight.requires_grad)

    def open_cache(self, device: torch.device, name: str = "") -> None:
        """From now on, read what the cache has for this device and for the precision of autocast.

        ``name`` is the backbone's, for the cache's listing.
        """
        if self.settings is None:
            return
        precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
        fingerprint = digest(type(self).__name__, self.settings, self.frozen_digest, device.type, precision)
        if self.reader.cache is None or self.reader.cache.folder.name != fingerprint:
            kind = str(precision or torch.float32).removeprefix("torch.")
            label = f"{name or type(self).__name__}: {self.reader.part} features, {device.type}, {kind}"
            self.reader.cache = FeatureCache(fingerprint, label=label)

    def fill_cache(self, items: Iterable[Item], device: torch.device, name: str = "") -> None:
        """Open the cache, and store the stem's output for those ``items`` that it lacks."""
        reader = self.reader
        values = reader.worth_caching(map(reader.value, items))
        self.open_cache(device, name)
        if reader.cache is None:
            return

        @torch.no_grad()
        def encode(some: Sequence[Any]) -> list[Tensor]:
            features, lengths, *_ = self.stem(reader.normalize(to_device(reader.preprocess(some), device)))
            return [row[:length] for row, length in zip(features.cpu(), lengths.tolist(), strict=True)]

        unit = "texts" if reader.part == "text" else "pictures"
        reader.cache.fill(((reader.identity(value), value) for value in values), encode, "Encoding", unit)


class WholeTower(Tower):
    """Any encoder that gives one vector for each input, all frozen or all trained.

    Args:
        encoder: Maps the reader's tensors to (N, width).
        reader: Loads the input.
        settings: Everything besides the weights that decides the output, such as the preprocessing.
        trained: Train it. A frozen one is cached.
    """

    def __init__(self, encoder: nn.Module, reader: Reader, settings: object, trained: bool = False) -> None:
        super().__init__(reader, None if trained else settings)
        self.encoder, self.trained = encoder.requires_grad_(trained).eval(), trained

    def stem(self, raw: Tokens) -> Tokens:
        output = self.encoder(raw.values)
        return Tokens.of((output[0] if isinstance(output, tuple) else output)[:, None])

    def top(self, hidden: Tokens) -> Tokens:
        return self.stem(hidden) if self.trained else hidden


class BlockTower(Tower):
    """A transformer: embeddings, blocks and a head. The stem ends below the first trained block.

    Args:
        model: Holds all the weights.
        blocks: Its blocks, in order.
        head: What follows them, and is trained with them.
        reader: Loads the input.
        settings: What else decides the output.
        trained: How many top blocks to train. ``all`` trains the embeddings too.
        tokens: Give a feature for every token, after the pooled one.
    """

    def __init__(
        self,
        model: nn.Module,
        blocks: Iterable[nn.Module],
        head: Sequence[nn.Module | nn.Parameter],
        reader: Reader,
        settings: object,
        trained: Blocks,
        tokens: bool,
    ) -> None:
        super().__init__(reader, None if trained == "all" else (settings, trained, tokens))
        self.model: Any = model.requires_grad_(trained == "all")
        self.blocks: list[Any] = list(blocks)
        self.trained, self.tokens = trained, tokens
        if trained != "all":
            depth = len(self.blocks)
            require(
                0 <= trained <= depth, f"{reader.part}_blocks must be 0 to {depth} or all, not {trained}."
            )
            for part in [*self.blocks[-trained:], *head] if trained else []:
                part.requires_grad_(True)

    def embed(self, raw: Tokens) -> Tokens:
        raise NotImplementedError

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        """Pass the tokens through some blocks."""
        raise NotImplementedError

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        """Pass them through the last blocks and the head."""
        raise NotImplementedError

    def stem(self, raw: Tokens) -> Tokens:
        if self.trained in (0, "all"):
            return self.finish(self.blocks, self.embed(raw))
        return self.run(self.blocks[: -int(self.trained)], self.embed(raw))

    def top(self, hidden: Tokens) -> Tokens:
        if self.trained == "all":
            return self.stem(hidden)
        return self.finish(self.blocks[-self.trained :], hidden) if self.trained else hidden
