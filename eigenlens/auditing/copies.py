"""Pictures that are the same to the eye: resized, or compressed again."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from eigenlens.backbones.pixels import in_threads
from eigenlens.core.cache import FeatureCache
from eigenlens.core.images import open_image
from eigenlens.core.pictures import identity
from eigenlens.datamodules.tables.splitting import linked

SIDE = 16
COARSE, FINE = 5, 0.1
"""The most that two may differ: in any sixteenth, of 255; and in any pixel, as a share of their contrast."""
_CANDIDATES = 8


def same_to_the_eye(pictures: Sequence[str]) -> np.ndarray:
    """A number for each of some distinct pictures, equal where their thumbnails are alike everywhere.

    A backbone's features would not do: they are made to ignore small changes, such as another colour of lace.
    """
    cache = FeatureCache(f"thumbnails-{SIDE}", scale=8, label="thumbnails for the audit")
    cache.fill(
        ((identity(x), x) for x in pictures),
        lambda some: in_threads(_thumbnail, some),
        "Comparing",
        "pictures",
    )
    small = cache.read(cache.find(map(identity, pictures)))[0].numpy()[:, 0]
    coarse = small.reshape(-1, 4, SIDE // 4, 4, SIDE // 4, 3).mean(axis=(2, 4)).reshape(len(small), -1)
    nearest = KDTree(coarse).query(coarse, _CANDIDATES, p=np.inf, distance_upper_bound=COARSE)[1]
    contrast, links = np.ptp(small, axis=1), []
    for others in nearest.T:
        own = np.flatnonzero(others < len(small))
        apart = np.abs(small[own].astype(np.int16) - small[others[own]]).max(axis=1, initial=0)
        own = own[apart <= FINE * np.maximum(contrast[own], contrast[others[own]])]
        links.append(np.stack([own, others[own]], axis=1))
    return linked(np.concatenate(links), len(small))


def _thumbnail(picture: str) -> torch.Tensor:
    image = open_image(picture, 8 * SIDE).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(image)).reshape(1, -1)
