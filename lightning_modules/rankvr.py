"""RankVR (Huang et al., ICMR 2026): composed image retrieval under noisy triplets."""

import torch
from torch import Tensor, einsum

from eigenlens.core.batches import Side
from eigenlens.core.embeddings import Embeddings
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.losses import Loss, Weigher
from eigenlens.metrics.evaluation import TILE
from eigenlens.networks import Backbone, Blip2
from eigenlens.networks.composers import Composer, ResidualComposer
from eigenlens.networks.tower import Tokens, Tower


class RankVR(RetrievalModule):
    """Retrieves the image that a reference image becomes when a text edits it.

    The paper's handling of noise is in the plugins: ``GSCP`` weighs the rows, and ``RCL``,
    ``RankRegularizer`` and ``KCL`` are the losses.

    Args:
        backbone: ``OpenClip``, which gets a residual composer, or ``Blip2``, whose Q-Former composes.
        losses: The terms of the objective, by name.
        weighers: The judges of each row's reliability, by name.
        temperature: τ, by which scores are divided in the losses.
        recipe: The optimisation settings.
        hidden: The width of the residual composer.
        dropout: The residual composer's dropout.
    """

    def __init__(
        self,
        backbone: Backbone,
        losses: dict[str, Loss] | None = None,
        weighers: dict[str, Weigher] | None = None,
        temperature: float = 0.07,
        recipe: Recipe | None = None,
        hidden: int = 512,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(backbone, losses, weighers, temperature, recipe)
        self.head = None if isinstance(backbone, Blip2) else ResidualComposer(backbone.width, hidden, dropout)

    @property
    def composer(self) -> Composer:
        return self.head or self.backbone.composer  # type: ignore[return-value]

    def towers(self, side: Side) -> dict[str, Tower]:
        image = {"image": self.backbone.image}
        return image | {"text": self.backbone.text} if side == "query" else image

    def offers(self) -> set[str]:
        return super().offers() - (set() if self.head else {"scores_from_vectors"})

    def embed_queries(self, image: Tokens, text: Tokens) -> Embeddings:
        return self.composer.query(image, text)

    def embed_targets(self, image: Tokens) -> Embeddings:
        return self.composer.target(image)

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        if "tokens" not in targets.extras:
            return super().score(queries, targets)
        tokens = targets.extras["tokens"]
        parts = queries.vectors.split(max(1, TILE // tokens[..., 0].numel()))
        return torch.cat([einsum("qd,gtd->qgt", part, tokens).amax(dim=2) for part in parts])
