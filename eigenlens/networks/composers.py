"""Composers turn a reference image and an edit text into a query, and an image into a target."""

from torch import nn

from eigenlens.core.embeddings import Embeddings
from eigenlens.networks.heads import ResidualHead
from eigenlens.networks.tower import Tokens


class Composer(nn.Module):
    """A target is one vector, or also has ``tokens`` (N, L, D), of which the best match counts."""

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        raise NotImplementedError

    def target(self, image: Tokens) -> Embeddings:
        raise NotImplementedError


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
