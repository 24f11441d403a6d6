"""One DataModule for each dataset. Each only parses; noise, checks and loading are in the base."""

from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks.cirr import CIRR
from eigenlens.datamodules.benchmarks.fashioniq import FashionIQ
from eigenlens.datamodules.benchmarks.flickr8k import Flickr8k
from eigenlens.datamodules.benchmarks.karpathy import Karpathy
from eigenlens.datamodules.benchmarks.mmeb import MMEB
from eigenlens.datamodules.benchmarks.regions import PrecomputedRegions
from eigenlens.datamodules.benchmarks.shoes import Shoes
from eigenlens.datamodules.benchmarks.sketches import FSCOCO, COCOSketches, Flickr8kSketches
from eigenlens.datamodules.scenes import SceneMMEB, ScenePairs, SceneSketches, SceneTriplets
from eigenlens.datamodules.tables.pairs import Pairs
from eigenlens.datamodules.tables.sketches import Sketches
from eigenlens.datamodules.tables.triplets import Triplets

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
