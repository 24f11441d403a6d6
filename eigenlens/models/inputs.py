"""From what a caller passes to items, and from items to a retriever's tensors."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from eigenlens.backbones.readers import Reader, TowerInput
from eigenlens.core.errors import require
from eigenlens.core.pictures import Source, all_checked
from eigenlens.core.records import Item, Sketch

Inputs = dict[str, TowerInput]
"""Some items as tensors: one entry for each tower that reads them."""

Texts = str | Iterable[str | None] | None
Pictures = Source | Iterable[Source | None] | None


class Collator(NamedTuple):
    """Turns items into one side's inputs. It holds no weights, so worker processes can run it."""

    readers: Mapping[str, Reader]

    def __call__(self, items: Sequence[Item]) -> Inputs:
        return {name: read(items) for name, read in self.readers.items()}

    def accepts(self, given: Sequence[str]) -> bool:
        """Whether items with these fields can be read. A missing text can be an empty one."""
        needed = {name for name, reader in self.readers.items() if not reader.is_optional} - {"text"}
        return bool(given) and needed <= set(given) <= set(self.readers)

    def describe(self) -> str:
        optional = any(reader.is_optional for reader in self.readers.values())
        return (" or " if optional else " and ").join(self.readers)


def as_items(text: Texts = None, image: Pictures = None, sketch: Pictures = None) -> list[Item]:
    """One item for each position. A single value goes with every one of the others."""
    given: dict[str, Any] = {
        name: value
        for name, value in (("text", text), ("image", image), ("sketch", sketch))
        if value is not None
    }
    lists = {name: list(value) for name, value in given.items() if not _is_single(value)}
    sizes = {name: len(values) for name, values in lists.items()}
    require(len(set(sizes.values())) <= 1, f"The lists must be equally long, but their lengths are {sizes}.")
    count = max(sizes.values(), default=1)
    texts, images, sketches = (
        lists.get(name, [given.get(name)] * count) for name in ("text", "image", "sketch")
    )
    wrong = [value for value in texts if not (isinstance(value, str) or _is_missing(value))]
    require(not wrong, f"A text must be a string, not {wrong[:1]}.")
    pictures = all_checked([None if _is_missing(source) else source for source in [*images, *sketches]])
    return [
        Item(picture, "" if _is_missing(words) else str(words), sketch=Sketch(drawing) if drawing else None)
        for words, picture, drawing in zip(texts, pictures[:count], pictures[count:], strict=True)
    ]


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike | Image.Image) or not isinstance(value, Iterable)


def _is_missing(value: Any) -> bool:
    """None, or the NaN of an empty cell in pandas."""
    return value is None or (isinstance(value, float) and value != value)
