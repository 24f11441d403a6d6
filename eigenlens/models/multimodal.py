"""One embedder for texts, pictures and both, on either side."""

from collections.abc import Sequence

from eigenlens.backbones import Backbone, Reader, Tower
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.core.records import IMAGE_MARK, Item, Side
from eigenlens.models.base import Parts, Retriever
from eigenlens.models.heads import ResidualHead


class MultimodalEmbedder(Retriever):
    """Embeds queries and targets alike, as MMEB asks.

    Args:
        backbone: A VLM, or a dual encoder, whose image and text vectors a residual head joins.
        hidden: The width of that head.
        dropout: Its dropout.
    """

    fusions = ("none", "joint")

    def __init__(self, backbone: Backbone, hidden: int = 512, dropout: float = 0.1) -> None:
        super().__init__(backbone)
        self._towers = {"image": backbone.image, "text": backbone.text}
        self.head = (
            ResidualHead(backbone.width, hidden, dropout, inputs=2) if backbone.fusion == "none" else None
        )
        if self.head:
            self._towers["image"] = backbone.image.reading(backbone.image.reader.optional())
            self._towers["text"] = backbone.text.reading(_UnmarkedReader(backbone.text.reader))
        else:
            self.chunk_size = 16  # a VLM pays for padding, so it takes a few similar rows at a time

    def towers(self, side: Side) -> dict[str, Tower]:
        return self._towers

    def gallery_item(self, image: str) -> Item:
        return Item(image, None if self.head else f"{IMAGE_MARK}\nRepresent the given image.\n")

    def embed_queries(self, parts: Parts) -> Embeddings:
        image, text = parts["image"], parts["text"]
        if self.head:
            return Embeddings(self.head(image.pooled * image.present, text.pooled * text.present))
        return Embeddings(self.backbone.embed_jointly(image, text))

    def embed_targets(self, parts: Parts) -> Embeddings:
        return self.embed_queries(parts)


class _UnmarkedReader(Reader):
    """For a model that reads the picture apart. A text that is only the picture's mark counts as absent."""

    part, is_optional = "text", True

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def value(self, item: Item) -> str:
        return super().value(item).replace(IMAGE_MARK, "").strip()

    def preprocess(self, values: Sequence[str]) -> Tokens:
        return self.reader.preprocess(values)
