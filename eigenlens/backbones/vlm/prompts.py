"""MMEB texts, whose mark says where the picture stands, as the input of a text tower."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from eigenlens.backbones.readers import Reader, well_formed
from eigenlens.core.embeddings import Tokens
from eigenlens.core.records import IMAGE_MARK, Item

SLOT = -1
"""The token that the picture's features replace."""


class PromptReader(Reader):
    """Token ids with one ``SLOT`` if the item has a picture, and none if it has not.

    Args:
        encode: Turns a text with at most one mark into ids.
        special: Ids that are never cut.
        length: Longer texts lose their last words, but keep their final token, which is pooled.
        around: What goes before each text and after it. The latter is never cut.
    """

    part = "text"

    def __init__(
        self,
        encode: Callable[[str], list[int]],
        special: Collection[int],
        length: int,
        around: tuple[str, str] | None,
    ) -> None:
        self.encode, self.special, self.length = encode, {SLOT, *special}, length
        self.around, self.tail = around, len(encode(around[1])) if around else 1

    def value(self, item: Item) -> str:
        text = well_formed(prompt(item))
        return text.strip().replace(f"{IMAGE_MARK}\n", IMAGE_MARK).join(self.around) if self.around else text

    def preprocess(self, values: Sequence[str]) -> Tokens:
        rows = [torch.tensor(self._shortened(self.encode(text))) for text in values]
        return Tokens.of(pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows]))

    def _shortened(self, ids: list[int]) -> list[int]:
        words = [at for at, token in enumerate(ids[: -self.tail]) if token not in self.special]
        cut = set(words[::-1][: max(0, len(ids) - self.length)])
        return [token for at, token in enumerate(ids) if at not in cut]


def prompt(item: Item) -> str:
    """The item's text, marked once if it has a picture. It is never empty, since a token must be pooled."""
    before, mark, after = (item.text or "").partition(IMAGE_MARK)
    after = after.replace(IMAGE_MARK, "")
    if not item.image:
        return before + after or "\n"
    return before + mark + after if mark else f"{IMAGE_MARK}\n{before}"
