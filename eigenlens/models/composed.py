"""A reference image and an edit text as one query."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, einsum

from eigenlens.backbones import Backbone, Tower
from eigenlens.backbones.base import Composer
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import require
from eigenlens.core.records import Item, Side
from eigenlens.models.adapters import Adapter
from eigenlens.models.base import Parts, Retriever
from eigenlens.models.composers import COMPOSERS, Kind

_SCORES = 2**24  # held at once


class ComposedRetriever(Retriever):
    """Retrieves the image that a reference image becomes when a text edits it.

    Args:
        backbone: A dual encoder, which gets a composer, or one that brings its own, as BLIP-2 does.
        hidden: The width of the composer; with 0 a residual one is the plain sum of its parts.
        dropout: The composer's dropout.
        composer: ``residual``, or CLIP4Cir's ``combiner``. Either reads the backbone's taps, if it has any.
    """

    fusions = ("none", "composer")
    reads_taps = True

    def __init__(
        self, backbone: Backbone, hidden: int = 512, dropout: float = 0.1, composer: Kind = "residual"
    ) -> None:
        super().__init__(backbone)
        require(composer in COMPOSERS, f"The composer must be {' or '.join(COMPOSERS)}, not {composer}.")
        own = backbone.fusion == "composer"
        require(not own or composer == "residual", f"{type(backbone).__name__} brings its own composer.")
        self.head = None if own else COMPOSERS[composer](backbone, hidden, dropout)

    def calibrate(self, items: Callable[[Side], Sequence[Item]]) -> None:
        for field, adapter in self.head.adapters.items() if self.head else ():
            if not adapter.is_calibrated:
                side: Side = "query" if field == "text" else "target"
                adapter.calibrate(
                    self.read(side, items(side), field, lambda x: Adapter.features(*x.values()))
                )

    @property
    def composer(self) -> Composer:
        return self.head or self.backbone.composer

    def towers(self, side: Side) -> dict[str, Tower]:
        image = {"image": self.backbone.image}
        return image | {"text": self.backbone.text} if side == "query" else image

    def offers(self) -> set[str]:
        return super().offers() if self.head else set()

    def embed_queries(self, parts: Parts) -> Embeddings:
        return self.composer.query(parts["image"], parts["text"])

    def embed_targets(self, parts: Parts) -> Embeddings:
        return self.composer.target(parts["image"])

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        if "tokens" not in targets.extras:
            return super().score(queries, targets)
        tokens = targets.extras["tokens"]
        parts = queries.vectors.split(max(1, _SCORES // tokens[..., 0].numel()))
        return torch.cat([einsum("qd,gtd->qgt", part, tokens).amax(dim=2) for part in parts])
