"""One LightningModule for each paper, and one for plain dual encoders, on a shared training step."""

from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.contrastive import Contrastive
from eigenlens.lightning_modules.fanoise import FANoise
from eigenlens.lightning_modules.rankvr import RankVR
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.lightning_modules.sagat import SAGAT
from eigenlens.lightning_modules.taskformer import TASKFormer

__all__ = ["SAGAT", "Contrastive", "FANoise", "RankVR", "Recipe", "RetrievalModule", "TASKFormer"]
