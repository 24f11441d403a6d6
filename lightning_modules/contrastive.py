"""Plain contrastive training of a dual encoder, as in CLIP."""

from typing import Any

from eigenlens.backbones import Backbone, OpenClip
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.losses import SSC, Loss, PhotoToPhoto
from eigenlens.models import DualEncoder


class Contrastive(RetrievalModule):
    """Pulls each text and its images together, in both directions, and the photos of one group.

    Args:
        backbone: A dual encoder, with the blocks to train. By default frozen CLIP ViT-B/32.
        losses: Other terms, by name.
        hidden: The width of a residual head on each tower; 0 leaves them out.
        dropout: Their dropout.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.

    Example:
        >>> Trainer(max_epochs=4).fit(Contrastive(), Pairs("listings.csv"))
    """

    def __init__(
        self,
        backbone: Backbone | None = None,
        losses: dict[str, Loss] | None = None,
        hidden: int = 1024,
        dropout: float = 0.3,
        temperature: float | None = 0.02,
        **training: Any,
    ) -> None:
        retriever = DualEncoder(backbone or OpenClip(), hidden, dropout)
        super().__init__(retriever, losses, temperature=temperature, **training)

    def default_losses(self) -> dict[str, Loss]:
        return {"ssc": SSC(), "photos": PhotoToPhoto()}
