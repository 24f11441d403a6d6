"""Sketches as the input of an image tower."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from eigenlens.core import tracing
from eigenlens.core.files import file_identity
from eigenlens.core.records import Item, Sketch
from eigenlens.core.sketches import BLANK, Sketchbook, is_blank
from eigenlens.networks.pixels import Pixels
from eigenlens.networks.tower import Reader, Tokens


class SketchReader(Reader):
    """Reads each item's sketch. One without ink counts as absent."""

    def __init__(self, pixels: Pixels) -> None:
        super().__init__("sketch", self._pixels, blank=BLANK)
        self.pixels, self.book = replace(pixels, fit="pad"), Sketchbook()

    def _pixels(self, sketches: Sequence[Sketch]) -> Tokens:
        return self.pixels.stack(self.book.draw, sketches)

    def keys(self, items: Iterable[Item]) -> list[Sketch]:
        return [BLANK if is_blank(key) else key for key in super().keys(items)]

    def identity(self, key: Sketch) -> str:
        return f"{key.file and file_identity(key.file)}|{key[1:]}|{tracing.VERSION}"

    def worth_caching(self, keys: Collection[Sketch]) -> list[Sketch]:
        self.book.trace_ahead(dict.fromkeys(key.file for key in keys if key.traced))
        return [key for key in keys if not key.passing]
