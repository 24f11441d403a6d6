"""Flickr8k (Hodosh, Young and Hockenmaier, 2013) in its own text layout."""

from functools import cached_property
from pathlib import Path

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import read_lines, read_text
from eigenlens.core.records import Item, Sample
from eigenlens.datamodules.benchmarks.layouts import first_existing, locate
from eigenlens.datamodules.pairs import PairData


class Flickr8k(PairData):
    """``Flickr8k.token.txt`` and the three lists of images, in ``Flickr8k_text/`` or the root."""

    source = (
        "Flickr8k needs Flickr8k_text/ and Flicker8k_Dataset/. "
        "Ask for them at https://forms.illinois.edu/sec/1713398"
    )

    def _find(self, name: str) -> Path | None:
        return first_existing([self.root / "Flickr8k_text" / name, self.root / name])

    @cached_property
    def _captions(self) -> dict[str, list[tuple[int, str]]]:
        """Each image's captions, with their line numbers."""
        path = self._find("Flickr8k.token.txt")
        require(path, self.missing("There is no Flickr8k.token.txt"))
        assert path is not None
        captions: dict[str, list[tuple[int, str]]] = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                key, tab, text = line.partition("\t")
                require(
                    tab and "#" in key, f"{path}, line {number}: expected `image.jpg#0`, a tab and a caption."
                )
                captions.setdefault(key.strip().rpartition("#")[0], []).append((number, text.strip()))
        return captions

    def read_pairs(self, split: str) -> list[Sample]:
        captions = self._captions
        listing = self._find(f"Flickr_8k.{'dev' if split == 'val' else split}Images.txt")
        names = read_lines(listing) if listing else []
        bare = [name for name in names if name not in captions]
        require(not bare, f"{listing} lists images that have no caption:\n{first_few(bare)}")
        pairs = []
        for name in names:
            image = Item(
                locate([self.root / folder / name for folder in ("Flicker8k_Dataset", "Images", "images")])
            )
            pairs += [Sample(Item(text=text), image, line) for line, text in captions[name]]
        return pairs
