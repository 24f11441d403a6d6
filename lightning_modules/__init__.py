"""One LightningModule per paper, on a shared base."""

from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.fanoise import FANoise
from eigenlens.lightning_modules.rankvr import RankVR
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.lightning_modules.sagat import SAGAT
from eigenlens.lightning_modules.taskformer import TASKFormer

__all__ = ["SAGAT", "FANoise", "RankVR", "Recipe", "RetrievalModule", "TASKFormer"]
