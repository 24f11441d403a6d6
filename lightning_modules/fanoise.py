"""FANoise (Li et al., AAAI 2026): one embedder for texts, pictures and both, trained on MMEB."""

from typing import Any

from eigenlens.core.batches import Side
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import IMAGE_MARK, Item
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.losses import Loss, Weigher
from eigenlens.networks import VLM, Backbone
from eigenlens.networks.heads import ResidualHead
from eigenlens.networks.prompts import UnmarkedReader
from eigenlens.networks.tower import Tokens, Tower

_SIMILAR_ROWS = 16


class FANoise(RetrievalModule):
    """Embeds queries and targets alike. The paper's noise is the plugin ``NoisyInfoNCE``.

    Args:
        backbone: A ``VLM``, or ``OpenClip``, whose image and text vectors a residual head joins.
        losses: The terms of the objective, by name.
        weighers: The judges of each row's reliability, by name.
        temperature: τ, by which scores are divided in the losses.
        recipe: The optimisation settings.
        hidden: The width of the head on ``OpenClip``.
        dropout: That head's dropout.
    """

    def __init__(
        self,
        backbone: Backbone,
        losses: dict[str, Loss] | None = None,
        weighers: dict[str, Weigher] | None = None,
        temperature: float = 0.02,
        recipe: Recipe | None = None,
        hidden: int = 512,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(backbone, losses, weighers, temperature, recipe)
        self._towers = {"image": backbone.image, "text": backbone.text}
        self.head: Any = None
        if not isinstance(backbone, VLM):
            self.head = ResidualHead(backbone.width, hidden, dropout, inputs=2)
            self._towers["image"] = backbone.image.reading(backbone.image.reader.optional())
            self._towers["text"] = backbone.text.reading(UnmarkedReader(backbone.text.reader))

    @property
    def chunk_size(self) -> int | None:
        """A VLM pays for padding, so even without gradient caching it takes a few similar rows at a time."""
        return self.recipe.chunk_size or (None if self.head else _SIMILAR_ROWS)

    def towers(self, side: Side) -> dict[str, Tower]:
        return self._towers

    def gallery_item(self, image: str) -> Item:
        return Item(image, None if self.head else f"{IMAGE_MARK}\nRepresent the given image.\n")

    def embed_queries(self, image: Tokens, text: Tokens) -> Embeddings:
        if self.head:
            return Embeddings(self.head(image.pooled * image.present, text.pooled * text.present))
        return Embeddings(self.backbone(image, text))

    embed_targets = embed_queries
