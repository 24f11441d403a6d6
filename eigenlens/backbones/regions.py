"""Precomputed detector regions in place of an image tower."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from eigenlens.backbones.open_clip.backbone import OpenClip
from eigenlens.backbones.readers import Reader
from eigenlens.backbones.tower import Tower
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.records import Regions


class RegionFeatures(OpenClip):
    """Region features from disk, with an open_clip text tower.

    Args:
        name: The open_clip model whose text tower is used.
        pretrained: Its weights' tag, or a weights file.
        text_blocks: How many of its top blocks to train, or ``all``.
        region_width: The length of a region's feature.
    """

    def __init__(
        self,
        name: str = "ViT-B-32-quickgelu",
        pretrained: str | None = "openai",
        text_blocks: int | Literal["all"] = 0,
        region_width: int = 2048,
    ) -> None:
        super().__init__(name, pretrained, text_blocks=text_blocks, tokens=True, preprocess="openai")
        self.region_width = region_width
        self.image = Tower(_RegionReader(region_width), settings=None)

    @property
    def image_width(self) -> int:
        return self.region_width


class _RegionReader(Reader):
    """Each image's regions, after their mean as the pooled token. Files are memory-mapped."""

    part = "regions"

    def __init__(self, width: int) -> None:
        self.width = width

    def preprocess(self, images: Sequence[Regions]) -> Tokens:
        files = {file: np.load(file, mmap_mode="r") for file in {image.file for image in images}}
        values = torch.from_numpy(np.stack([files[file][row] for file, row in images], dtype=np.float32))
        found = values.shape[2]
        require(
            found == self.width, f"{images[0].file} has features of length {found}. Set region_width to that."
        )
        return Tokens.of(torch.cat([values.mean(dim=1, keepdim=True), values], dim=1))
