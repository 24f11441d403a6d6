"""FANoise (Li et al., AAAI 2026): one embedder for texts, pictures and both, trained on MMEB."""

from typing import Any

from eigenlens.backbones import VLM, Backbone
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.losses import InfoNCE, Loss, Perturbation, SpectralNoise
from eigenlens.models import MultimodalEmbedder


class FANoise(RetrievalModule):
    """Embeds queries and targets alike, and noises each side along its own spectrum before InfoNCE.

    Args:
        backbone: A ``VLM``, or a dual encoder, whose two vectors a residual head joins. By default SmolVLM.
        losses: Other terms than the paper's, by name.
        hidden: The width of that head.
        dropout: Its dropout.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.

    Example:
        >>> Trainer(max_steps=2000).fit(FANoise(), MMEB(root="data/mmeb"))
    """

    def __init__(
        self,
        backbone: Backbone | None = None,
        losses: dict[str, Loss] | None = None,
        hidden: int = 512,
        dropout: float = 0.1,
        temperature: float | None = 0.02,
        **training: Any,
    ) -> None:
        retriever = MultimodalEmbedder(backbone or VLM(), hidden, dropout)
        super().__init__(retriever, losses, temperature=temperature, **training)

    def default_losses(self) -> dict[str, Loss]:
        return {"infonce": InfoNCE()}

    def default_perturbations(self) -> dict[str, Perturbation]:
        return {"noise": SpectralNoise(alpha=0.1, scaling="sublinear")}
