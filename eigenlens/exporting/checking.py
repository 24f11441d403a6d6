"""Made-up inputs on which an export must agree with the model that it came from."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from eigenlens.core.errors import require
from eigenlens.core.records import SIDES, Item, Side
from eigenlens.models import Retriever
from eigenlens.models.inputs import as_items

_TEXTS = [
    "a red circle",
    "The same, but DARKER and with 2 straps!",
    "café au lait",
    "it's a small blue box",
    "a long coat " * 40,
]
_SIZES = [(256, 256), (448, 224), (224, 448), (64, 64), (512, 512)]


class Probes:
    """Five queries and targets of whatever ``model`` reads. Their pictures are written into ``folder``."""

    def __init__(self, model: Retriever, folder: Path) -> None:
        values = {"text": _TEXTS}
        for seed, name in enumerate(("image", "sketch")):
            values[name] = [str(folder / f"{name}{at}.png") for at in range(len(_SIZES))]
            for path, size in zip(values[name], _SIZES, strict=True):
                _drawing(size, name == "image", np.random.default_rng([seed, *size])).save(path)
        self.parts = {
            side: {name: values[name] for name in model.towers(side) if name in values} for side in SIDES
        }

    def items(self, side: Side) -> list[Item]:
        return as_items(**self.parts[side])

    def as_json(self) -> str:
        return json.dumps(self.parts)


def _drawing(size: tuple[int, int], filled: bool, rng: np.random.Generator) -> Image.Image:
    pen = ImageDraw.Draw(image := Image.new("RGB", size, "white"))
    for draw in (pen.rectangle, pen.ellipse) * 3:
        corners = (np.sort(rng.random((2, 2)), axis=0) * size).ravel().tolist()
        draw(corners, tuple(rng.integers(256, size=3).tolist()) if filled else None, "black", 3)
    return image


def agreement(expected: list[np.ndarray], found: list[np.ndarray], least: float) -> float:
    """The lowest cosine between the model's vectors and the export's. Below ``least``, it is an error."""
    lowest = float(
        np.min([(one * other).sum(axis=-1).min() for one, other in zip(expected, found, strict=True)])
    )
    require(
        lowest >= least,
        f"The export does not give the model's vectors: a cosine is {lowest:.4f}, and {least} is needed. "
        "Nothing was written.",
    )
    return lowest
