"""Precomputed detector regions, in the layout that SCAN and its successors use."""

from pathlib import Path

import numpy as np

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import read_text
from eigenlens.core.records import Item, Regions, Sample
from eigenlens.datamodules.benchmarks.folds import FoldedPairData
from eigenlens.datamodules.benchmarks.layouts import first_existing

_NAMES = {"train": ("train",), "val": ("dev",), "test": ("testall", "test")}
_CAPTIONS = 5


class PrecomputedRegions(FoldedPairData):
    """``<split>_ims.npy`` and ``<split>_caps.txt``, five captions to an image.

    An image is stored once, or once per caption. ``testall``, COCO's 5K split, is preferred to ``test``.
    """

    source = (
        "It needs train, dev and test(all) _ims.npy and _caps.txt, as in https://github.com/kuanghuei/SCAN"
    )

    def read_pairs(self, split: str) -> list[Sample]:
        path = first_existing(self.root / f"{name}_ims.npy" for name in _NAMES[split])
        if path is None:
            return []
        listing = path.with_name(path.name.replace("_ims.npy", "_caps.txt"))
        captions, rows = read_text(listing).rstrip().split("\n"), _count_rows(path)
        require(
            len(captions) in (rows, _CAPTIONS * rows) and len(captions) % _CAPTIONS == 0,
            f"{listing} has {len(captions):,} captions for the {rows:,} rows of {path.name}. "
            "Expected five to an image, with each image stored once or five times.",
        )
        stride = _CAPTIONS if len(captions) == rows else 1
        images = [Item(regions=Regions(str(path), row)) for row in range(0, rows, stride)]
        return [
            Sample(Item(text=text.strip()), images[at // _CAPTIONS], at + 1)
            for at, text in enumerate(captions)
        ]


def _count_rows(path: Path) -> int:
    try:
        shape = np.load(path, mmap_mode="r").shape
    except (ValueError, EOFError, OSError) as error:
        raise InputError(
            f"{path} is truncated or not an array of numbers ({error}). Copy it again."
        ) from error
    require(len(shape) == 3, f"{path} has the shape {shape}. Expected (images, regions, features).")
    return shape[0]
