"""TASK-former (Sangkloy et al., ECCV 2022): image retrieval by a sketch and a text."""

from typing import Any, Literal

from eigenlens.backbones import Backbone, OpenClip
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.losses import AsymmetricLabels, Captioning, InfoNCE, Loss
from eigenlens.models import SketchTextRetriever


class TASKFormer(RetrievalModule):
    """A query is the sum of a sketch's and a text's unit vectors. The objective is L_e + 0.1 L_c + 0.01 L_d.

    L_e is contrastive, L_c classifies all three vectors, and L_d writes the text from the sketch and image.

    Args:
        backbone: A dual encoder, with the blocks to train. By default CLIP ViT-B/32 with 3 image blocks.
        losses: Other terms than the paper's, by name.
        fusion: ``sum``, the element-wise ``max``, or ``concat`` under a projection that starts as the sum.
        hidden: The width of a residual head on each of the three vectors; 0, as in the paper, for none.
        dropout: The heads' dropout.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.
        code: If the backbone has taps, how many numbers the layout has for each cell of their grid.

    Example:
        >>> Trainer(max_epochs=5).fit(TASKFormer(), Sketches("sketches.csv"))
    """

    def __init__(
        self,
        backbone: Backbone | None = None,
        losses: dict[str, Loss] | None = None,
        fusion: Literal["sum", "max", "concat"] = "sum",
        hidden: int = 0,
        dropout: float = 0.1,
        temperature: float | None = 0.02,
        code: int = 128,
        **training: Any,
    ) -> None:
        retriever = SketchTextRetriever(backbone or OpenClip(image_blocks=3), fusion, hidden, dropout, code)
        super().__init__(retriever, losses, temperature=temperature, **training)

    def default_losses(self) -> dict[str, Loss]:
        return {"contrastive": InfoNCE(symmetric=True), "labels": AsymmetricLabels(), "caption": Captioning()}
