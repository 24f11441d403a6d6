"""One DataModule per dataset. Each only parses; noise, checks and loading are in the base."""

from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.cirr import CIRR
from eigenlens.datamodules.fashioniq import FashionIQ
from eigenlens.datamodules.flickr8k import Flickr8k
from eigenlens.datamodules.karpathy import Karpathy
from eigenlens.datamodules.mmeb import MMEB
from eigenlens.datamodules.pairs import Pairs
from eigenlens.datamodules.regions import PrecomputedRegions
from eigenlens.datamodules.scenes import SceneMMEB, ScenePairs, SceneSketches, SceneTriplets
from eigenlens.datamodules.shoes import Shoes
from eigenlens.datamodules.sketch_benchmarks import FSCOCO, COCOSketches, Flickr8kSketches
from eigenlens.datamodules.sketches import Sketches
from eigenlens.datamodules.triplets import Triplets

__all__ = [
    "CIRR",
    "FSCOCO",
    "MMEB",
    "COCOSketches",
    "FashionIQ",
    "Flickr8k",
    "Flickr8kSketches",
    "Karpathy",
    "Pairs",
    "PrecomputedRegions",
    "RetrievalData",
    "SceneMMEB",
    "ScenePairs",
    "SceneSketches",
    "SceneTriplets",
    "Shoes",
    "Sketches",
    "Triplets",
]
