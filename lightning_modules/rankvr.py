"""RankVR (Huang et al., ICMR 2026): composed image retrieval under noisy triplets."""

from typing import Any

from eigenlens.backbones import Backbone, OpenClip
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.losses import GSCP, KCL, RCL, Loss, RankRegularizer, Weigher
from eigenlens.models import ComposedRetriever
from eigenlens.models.composers import Kind


class RankVR(RetrievalModule):
    """Retrieves the image that a reference image becomes when a text edits it, from partly wrong triplets.

    GSCP trusts a pair less the more it adds to the batch's effective rank. ASVC turns that reliability into
    soft labels. The objective is RCL + λ1 L_rank + λ2 KCL.

    Args:
        backbone: A dual encoder, which gets a composer, or ``Blip2``. By default CLIP ViT-B/32.
        losses: Other terms than the paper's, by name.
        hidden: The width of the composer.
        dropout: Its dropout.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.
        composer: ``residual``, or CLIP4Cir's ``combiner`` as a baseline.

    Example:
        >>> Trainer(max_epochs=15).fit(RankVR(), Shoes("data/shoes", noise_ratio=0.2))
    """

    def __init__(
        self,
        backbone: Backbone | None = None,
        losses: dict[str, Loss] | None = None,
        hidden: int = 512,
        dropout: float = 0.1,
        temperature: float | None = 0.07,
        composer: Kind = "residual",
        **training: Any,
    ) -> None:
        retriever = ComposedRetriever(backbone or OpenClip(fit="pad"), hidden, dropout, composer)
        super().__init__(retriever, losses, temperature=temperature, **training)

    def default_losses(self) -> dict[str, Loss]:
        return {"rcl": RCL(), "rank": RankRegularizer(), "kcl": KCL()}

    def default_weighers(self) -> dict[str, Weigher]:
        return {"gscp": GSCP()}
