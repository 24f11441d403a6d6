"""A reference image and an edit text as one query."""

import torch
from torch import Tensor, einsum

from eigenlens.backbones import Backbone, Tower
from eigenlens.backbones.base import Composer
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.core.records import Side
from eigenlens.models.base import Parts, Retriever
from eigenlens.models.heads import ResidualHead

_SCORES = 2**24  # held at once


class ResidualComposer(Composer):
    """Image + text with a learned correction. Reference and target first pass through one shared head."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.query_head = ResidualHead(width, hidden, dropout, inputs=2)
        self.image_head = ResidualHead(width, hidden, dropout)

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        return Embeddings(self.query_head(self.image_head(image.pooled), text.pooled))

    def target(self, image: Tokens) -> Embeddings:
        return Embeddings(self.image_head(image.pooled))


class ComposedRetriever(Retriever):
    """Retrieves the image that a reference image becomes when a text edits it.

    Args:
        backbone: A dual encoder, which gets a residual composer, or one that brings its own, as BLIP-2 does.
        hidden: The width of the residual composer; with 0 a query is the plain sum of its parts.
        dropout: The residual composer's dropout.
    """

    fusions = ("none", "composer")

    def __init__(self, backbone: Backbone, hidden: int = 512, dropout: float = 0.1) -> None:
        super().__init__(backbone)
        self.head = ResidualComposer(backbone.width, hidden, dropout) if backbone.fusion == "none" else None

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
