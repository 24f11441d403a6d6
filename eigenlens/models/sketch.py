"""A sketch and a text as one query."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from eigenlens.backbones import Backbone, PictureReader, Tower
from eigenlens.backbones.sketches import SketchReader
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import InputError, require
from eigenlens.core.records import Side
from eigenlens.models.adapters import Layout
from eigenlens.models.base import Parts, Retriever
from eigenlens.models.heads import ResidualHead

Fusion = Literal["sum", "max", "concat"]


class SketchTextRetriever(Retriever):
    """Fuses the unit vectors of a sketch and a text. Sketches and photos share the image tower.

    A blank sketch or an empty text is the zero vector, so the other part alone is the query. If the backbone
    has taps, sketches and photos also get a :class:`Layout`, which lengthens the vectors.

    Args:
        backbone: A dual encoder.
        fusion: ``sum``, the element-wise ``max``, or ``concat`` under a projection that starts as the sum.
        hidden: The width of a residual head on each of the three vectors; 0 for none.
        dropout: The heads' dropout.
        code: How many numbers the layout has for each cell.
    """

    reads_taps = True

    def __init__(
        self,
        backbone: Backbone,
        fusion: Fusion = "sum",
        hidden: int = 0,
        dropout: float = 0.1,
        code: int = 128,
    ) -> None:
        super().__init__(backbone)
        if not isinstance(pictures := backbone.image.reader, PictureReader):
            raise InputError(f"{type(backbone).__name__} reads no pictures, so it cannot read sketches.")
        self.fusion, width = fusion, backbone.width
        self.sketch_head, self.text_head, self.image_head = (
            ResidualHead(width, hidden, dropout) for _ in range(3)
        )
        if fusion == "concat":
            self.projection = nn.Linear(2 * width, width, bias=False)
            self.projection.load_state_dict({"weight": torch.eye(width).repeat(1, 2)})
        require(code >= 1, f"code must be 1 or more, not {code}.")
        self.layout = Layout(backbone.taps, code) if backbone.taps else None
        self.width += self.layout.width if self.layout else 0
        self._query_towers = {
            "sketch": backbone.image.reading(SketchReader(pictures)),
            "text": backbone.text.reading(backbone.text.reader.optional()),
        }

    def towers(self, side: Side) -> dict[str, Tower]:
        return self._query_towers if side == "query" else {"image": self.backbone.image}

    def offers(self) -> set[str]:
        return super().offers() | {"query_sketch", "query_text"}

    def embed_queries(self, parts: Parts) -> Embeddings:
        sketch, text = parts["sketch"], parts["text"]
        drawn = self.sketch_head(sketch.pooled) * sketch.present
        written = self.text_head(text.pooled) * text.present
        fused = self.fuse(drawn, written).where(sketch.present & text.present, drawn + written)
        if self.layout:
            placed, written = self.layout(sketch) * sketch.present, self.layout.blank(written)
            fused, drawn = torch.cat([fused, placed], dim=1), normalize(torch.cat([drawn, placed], dim=1))
        return Embeddings(normalize(fused.float(), dim=-1), {"sketch": drawn, "text": written})

    def embed_targets(self, parts: Parts) -> Embeddings:
        vectors = self.image_head((image := parts["image"]).pooled)
        return Embeddings(
            normalize(torch.cat([vectors, self.layout(image)], dim=1)) if self.layout else vectors
        )

    def fuse(self, sketch: Tensor, text: Tensor) -> Tensor:
        if self.fusion == "concat":
            return self.projection(torch.cat([sketch, text], dim=-1))
        return torch.maximum(sketch, text) if self.fusion == "max" else sketch + text
