"""One DataModule per dataset. Each only parses; noise, checks and loading are in the base."""

from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.cirr import CIRR
from eigenlens.datamodules.fashioniq import FashionIQ
from eigenlens.datamodules.scenes import SceneTriplets
from eigenlens.datamodules.triplets import Triplets

__all__ = ["CIRR", "FashionIQ", "RetrievalData", "SceneTriplets", "Triplets"]
