"""Pictures to the pixel tensors that a vision tower expects."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image

from eigenlens.core.images import WHITE, open_image, pad_to_ratio
from eigenlens.networks.tower import Tokens

Fit = Literal["crop", "pad", "targetpad", "squash"]


@dataclass(frozen=True)
class Pixels:
    """Reads pictures as normalised (N, 3, size, size) tensors.

    Attributes:
        fit: How a picture becomes square. ``crop`` keeps the centre, ``pad`` adds white margins,
            ``targetpad`` adds black ones up to a ratio of 1.25 and crops the rest, ``squash`` stretches.
    """

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fit: Fit
    interpolation: str = "bicubic"

    def __call__(self, paths: Sequence[str]) -> Tokens:
        """An empty path is a white picture."""
        return self.stack(lambda path: open_image(path) if path else Image.new("RGB", (1, 1), WHITE), paths)

    def stack(self, draw: Callable[[Any], Image.Image], sources: Sequence[Any]) -> Tokens:
        threads = torch.get_num_threads()  # 1 inside a DataLoader worker
        with ThreadPoolExecutor(threads) as pool:
            arrays = list(pool.map(lambda source: np.asarray(self.square(draw(source))), sources))
        pixels = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2).contiguous().float()
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (self.mean, self.std))
        return Tokens.of(pixels.div_(255).sub_(mean).div_(std))

    def square(self, image: Image.Image) -> Image.Image:
        """The picture as the tower sees it."""
        resample = Image.Resampling[self.interpolation.upper()]
        if self.fit == "squash":
            return image.resize((self.size, self.size), resample)
        if self.fit == "pad":
            image.thumbnail((4 * self.size,) * 2)  # or a long strip would be padded to a huge square
            image = pad_to_ratio(image, 1, WHITE)
        elif self.fit == "targetpad":
            image = pad_to_ratio(image, 1.25, (0, 0, 0))
        # Rounded as torchvision's Resize and CenterCrop do, which the pretrained models were fed by.
        width, height = (int(self.size * side / min(image.size)) for side in image.size)
        left, top = (round((side - self.size) / 2) for side in (width, height))
        return image.resize((width, height), resample).crop((left, top, left + self.size, top + self.size))
