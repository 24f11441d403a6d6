"""TASK-former (Sangkloy et al., ECCV 2022): image retrieval by a sketch and a text."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from eigenlens.core.batches import Side
from eigenlens.core.embeddings import Embeddings
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.losses import Loss, Weigher
from eigenlens.networks import OpenClip
from eigenlens.networks.heads import ResidualHead
from eigenlens.networks.sketches import SketchReader
from eigenlens.networks.tower import Tokens, Tower


class TASKFormer(RetrievalModule):
    """Fuses the unit vectors of a sketch and a text. Sketches and photos share the image tower.

    A blank sketch or an empty text is the zero vector, so the other part alone is the query. The
    paper's objectives are the plugins ``InfoNCE``, ``AsymmetricLabels`` and ``Captioning``.

    Args:
        backbone: The pretrained model, with the number of blocks to train.
        losses: The terms of the objective, by name.
        weighers: The judges of each row's reliability, by name.
        temperature: τ, by which scores are divided in the losses.
        recipe: The optimisation settings.
        fusion: ``sum``, the element-wise ``max``, or ``concat`` under a projection that starts as the sum.
        hidden: The width of a residual head on each of the three vectors; 0, as in the paper, for none.
        dropout: The heads' dropout.
    """

    def __init__(
        self,
        backbone: OpenClip,
        losses: dict[str, Loss] | None = None,
        weighers: dict[str, Weigher] | None = None,
        temperature: float = 0.02,
        recipe: Recipe | None = None,
        fusion: Literal["sum", "max", "concat"] = "sum",
        hidden: int = 0,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(backbone, losses, weighers, temperature, recipe)
        self.fusion, width = fusion, backbone.width
        self.sketch_head, self.text_head, self.image_head = (
            ResidualHead(width, hidden, dropout) for _ in range(3)
        )
        if fusion == "concat":
            self.projection = nn.Linear(2 * width, width, bias=False)
            self.projection.load_state_dict({"weight": torch.eye(width).repeat(1, 2)})
        self._query_towers = {
            "sketch": backbone.image.reading(SketchReader(backbone.pixels)),
            "text": backbone.text.reading(backbone.text.reader.optional()),
        }

    def towers(self, side: Side) -> dict[str, Tower]:
        return self._query_towers if side == "query" else {"image": self.backbone.image}

    def offers(self) -> set[str]:
        return super().offers() | {"query_sketch", "query_text"}

    def embed_queries(self, sketch: Tokens, text: Tokens) -> Embeddings:
        drawn = self.sketch_head(sketch.pooled) * sketch.present
        written = self.text_head(text.pooled) * text.present
        fused = self.fuse(drawn, written).where(sketch.present & text.present, drawn + written)
        return Embeddings(normalize(fused.float(), dim=-1), {"sketch": drawn, "text": written})

    def embed_targets(self, image: Tokens) -> Embeddings:
        return Embeddings(self.image_head(image.pooled))

    def fuse(self, sketch: Tensor, text: Tensor) -> Tensor:
        if self.fusion == "concat":
            return self.projection(torch.cat([sketch, text], dim=-1))
        return torch.maximum(sketch, text) if self.fusion == "max" else sketch + text
