"""Pictures as the input of a vision tower. They travel as bytes, and are normalised on the device."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eigenlens.backbones.readers import Reader
from eigenlens.core.embeddings import Tokens
from eigenlens.core.images import open_image
from eigenlens.core.imaging import WHITE, shaped
from eigenlens.core.pictures import identity

Fit = Literal["crop", "pad", "targetpad", "squash"]
Decode = Literal["reduced", "full"]

OPENAI_MEAN, OPENAI_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class Pixels:
    """A vision tower's preprocessing.

    Attributes:
        size: The input's side, or its height and width.
        mean: Of each channel, from 0 to 1.
        std: Likewise.
        fit: How a picture gets that shape. ``crop`` keeps the centre, ``pad`` adds white margins,
            ``targetpad`` adds black ones up to a ratio of 1.25 and crops the rest, ``squash`` stretches.
        interpolation: One of Pillow's.
        decode: ``reduced`` decodes a large JPEG at a fraction of its size, but at least twice the input's.
    """

    size: int | tuple[int, int]
    mean: tuple[float, ...] = OPENAI_MEAN
    std: tuple[float, ...] = OPENAI_STD
    fit: Fit = "crop"
    interpolation: str = "bicubic"
    decode: Decode = "reduced"
    round_down: ClassVar[bool] = False
    """How the margin of a crop is rounded."""

    @property
    def width_and_height(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else (self.size[1], self.size[0])

    @property
    def least_side(self) -> int | None:
        """To which a JPEG may be reduced while it is decoded."""
        return _least_side(max(self.width_and_height), self.decode)

    def open(self, picture: str) -> Image.Image:
        return open_for(picture, max(self.width_and_height), self.decode)

    def shape(self) -> dict[str, Any]:
        """The arguments of ``imaging.shaped``."""
        size = dict(zip(("width", "height"), self.width_and_height, strict=True))
        return size | {"fit": self.fit, "interpolation": self.interpolation, "round_down": self.round_down}

    def shaped(self, image: Image.Image) -> Image.Image:
        return shaped(image, **self.shape())


def _least_side(side: int | None, decode: Decode) -> int | None:
    return 2 * side if side and decode == "reduced" else None


def open_for(picture: str, side: int | None, decode: Decode) -> Image.Image:
    """A picture that is going to be resized to about ``side`` pixels. An empty address is a white one."""
    if not picture:
        return Image.new("RGB", (1, 1), WHITE)
    return open_image(picture, _least_side(side, decode))


def in_threads(work: Callable[[Any], Any], sources: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # 1 inside a DataLoader worker
        return list(pool.map(work, sources))


def standardized(pixels: Tensor, mean: Sequence[float], std: Sequence[float], channels: int) -> Tensor:
    """Bytes as the floats that a tower expects. ``channels`` is the colours' dimension, from the end."""
    shape = (3,) + (1,) * (-channels - 1)
    constant = _on_device.__wrapped__ if torch.compiler.is_compiling() else _on_device
    offset, spread = (constant(tuple(values), pixels.device).view(shape) for values in (mean, std))
    return pixels.to(torch.float32, memory_format=torch.contiguous_format).div_(255).sub_(offset).div_(spread)


@cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Copied once, since each copy makes a GPU wait."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


class PictureReader(Reader):
    """Reads pictures as (N, 3, height, width)."""

    part = "image"

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels

    def preprocess(self, values: Sequence[str]) -> Tokens:
        return self.stack(self.pixels.open, values)

    def stack(self, draw: Callable[[Any], Image.Image], sources: Sequence[Any]) -> Tokens:
        arrays = in_threads(lambda source: np.asarray(self.pixels.shaped(draw(source))), sources)
        return Tokens.of(torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2))

    def normalize(self, raw: Tokens) -> Tokens:
        return raw._replace(values=standardized(raw.values, self.pixels.mean, self.pixels.std, -3))

    def identity(self, value: str) -> str:
        return value and identity(value)
