"""Ways to make one query of a dual encoder's image and text vectors."""

from math import prod
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from eigenlens.backbones import Backbone
from eigenlens.backbones.base import Composer
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.core.errors import require
from eigenlens.models.adapters import Adapter
from eigenlens.models.heads import ResidualHead, zero_linear


class PooledComposer(Composer):
    """Works on one vector for each part. With taps, both parts first pass through an :class:`Adapter`."""

    def __init__(self, backbone: Backbone, dropout: float) -> None:
        super().__init__()
        extra = {"image": prod(backbone.taps), "text": 0} if backbone.taps else {}
        self.adapters: Any = nn.ModuleDict(
            {name: Adapter(backbone.width, x, dropout) for name, x in extra.items()}
        )

    def vectors(self, field: str, part: Tokens) -> Tensor:
        return self.adapters[field](part) if self.adapters else part.pooled


class ResidualComposer(PooledComposer):
    """Image + text with a learned correction. Reference and target first pass through one shared head."""

    def __init__(self, backbone: Backbone, hidden: int, dropout: float) -> None:
        super().__init__(backbone, dropout)
        self.query_head = ResidualHead(backbone.width, hidden, dropout, inputs=2)
        self.image_head = ResidualHead(backbone.width, hidden, dropout)

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        return Embeddings(self.query_head(self.target(image).vectors, self.vectors("text", text)))

    def target(self, image: Tokens) -> Embeddings:
        return Embeddings(self.image_head(self.vectors("image", image)))


class Combiner(PooledComposer):
    """CLIP4Cir's Combiner (Baldrati et al., CVPR 2022): λ text + (1 − λ) image + a correction.

    λ and the correction each come from both parts. Targets get no head. Unlike the paper's, its last layers
    start at zero, so that it starts as the plain sum.
    """

    def __init__(self, backbone: Backbone, hidden: int, dropout: float) -> None:
        super().__init__(backbone, dropout)
        require(hidden > 0, "The combiner's hidden must be above 0.")

        def layer(inputs: int, outputs: int) -> nn.Sequential:
            return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))

        self.image, self.text = (layer(backbone.width, hidden) for _ in range(2))
        self.correction, self.mix = (
            layer(2 * hidden, 2 * hidden).append(zero_linear(2 * hidden, x)) for x in (backbone.width, 1)
        )

    def query(self, image: Tokens, text: Tokens) -> Embeddings:
        seen, read = self.target(image).vectors, self.vectors("text", text)
        scale = seen.shape[1] ** 0.5  # the layers expect entries of size 1, not a length of 1
        both = torch.cat([self.image(seen * scale), self.text(read * scale)], dim=1)
        mixed = seen.lerp(read, self.mix(both).float().sigmoid())
        return Embeddings(normalize(mixed + self.correction(both) / scale, dim=1))

    def target(self, image: Tokens) -> Embeddings:
        return Embeddings(normalize(self.vectors("image", image), dim=1))


Kind = Literal["residual", "combiner"]
COMPOSERS: dict[str, type[ResidualComposer | Combiner]] = {"residual": ResidualComposer, "combiner": Combiner}
