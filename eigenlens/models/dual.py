"""A text and an image, each embedded alone."""

from torch import nn

from eigenlens.backbones import Backbone, Tower
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Side
from eigenlens.models.base import Parts, Retriever
from eigenlens.models.heads import ResidualHead


class DualEncoder(Retriever):
    """Texts are the queries and images the targets, scored by their cosine, as in CLIP.

    Args:
        backbone: A dual encoder.
        hidden: The width of a residual head on each tower; 0 leaves them out.
        dropout: The heads' dropout.
    """

    def __init__(self, backbone: Backbone, hidden: int = 0, dropout: float = 0.3) -> None:
        super().__init__(backbone)
        aligned = backbone.image_width == backbone.width
        self.align = nn.Identity() if aligned else nn.Linear(backbone.image_width, backbone.width)
        self.text_head, self.image_head = (ResidualHead(backbone.width, hidden, dropout) for _ in range(2))

    def towers(self, side: Side) -> dict[str, Tower]:
        if side == "query":
            return {"text": self.backbone.text}
        return {self.backbone.image.reader.part: self.backbone.image}

    def embed_queries(self, parts: Parts) -> Embeddings:
        return Embeddings(self.text_head(parts["text"].pooled))

    def embed_targets(self, parts: Parts) -> Embeddings:
        (image,) = parts.values()
        return Embeddings(self.image_head(self.align(image.pooled)))
