"""Sketches as the input of an image tower."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

from eigenlens.backbones.pixels import PictureReader
from eigenlens.backbones.readers import Reader
from eigenlens.core.embeddings import Tokens
from eigenlens.core.pictures import identity
from eigenlens.core.records import Item, Sketch
from eigenlens.core.sketches import BLANK, TRACING, Sketchbook, is_blank


class SketchReader(Reader):
    """Draws each item's sketch, and reads it as ``pictures`` would. One without ink counts as absent."""

    part, absent, is_optional = "sketch", BLANK, True

    def __init__(self, pictures: PictureReader) -> None:
        self.book, self.pictures = Sketchbook(), copy(pictures)
        self.pictures.pixels = replace(pictures.pixels, fit="pad")

    def value(self, item: Item) -> Sketch:
        return BLANK if is_blank(sketch := super().value(item)) else sketch

    def preprocess(self, values: Sequence[Sketch]) -> Tokens:
        return self.pictures.stack(self.book.draw, values)

    def normalize(self, raw: Tokens) -> Tokens:
        return self.pictures.normalize(raw)

    def identity(self, value: Sketch) -> str:
        return f"{value.file and identity(value.file)}|{value[1:]}|{TRACING}"

    def worth_caching(self, values: Iterable[Sketch]) -> list[Sketch]:
        sketches = dict.fromkeys(values)
        self.book.trace_ahead(dict.fromkeys(sketch.file for sketch in sketches if sketch.traced))
        return [sketch for sketch in sketches if not sketch.passing]
