"""The plugins of a training step, and the spectral maths. Tensors in, tensors out."""

from eigenlens.losses.asvc import KCL
from eigenlens.losses.base import Context, Loss, Perturbation, Plugin, RowLoss, Weigher
from eigenlens.losses.captions import Captioning
from eigenlens.losses.contrastive import RCL, SSC, HardestHinge, InfoNCE
from eigenlens.losses.fanoise import NoisyInfoNCE, SpectralNoise
from eigenlens.losses.groups import PhotoToPhoto
from eigenlens.losses.gscp import GSCP, RankRegularizer
from eigenlens.losses.judge import Judge
from eigenlens.losses.labels import AsymmetricLabels
from eigenlens.losses.objective import Objective
from eigenlens.losses.reliability import Cosine, SignalWeigher, TextFit
from eigenlens.losses.sigmoid import Sigmoid
from eigenlens.losses.spectral import Spectrum, effective_rank, leave_one_out_erank
from eigenlens.losses.step import Step
from eigenlens.losses.tme import LossMixture

__all__ = [
    "GSCP",
    "KCL",
    "RCL",
    "SSC",
    "AsymmetricLabels",
    "Captioning",
    "Context",
    "Cosine",
    "HardestHinge",
    "InfoNCE",
    "Judge",
    "Loss",
    "LossMixture",
    "NoisyInfoNCE",
    "Objective",
    "Perturbation",
    "PhotoToPhoto",
    "Plugin",
    "RankRegularizer",
    "RowLoss",
    "Sigmoid",
    "SignalWeigher",
    "SpectralNoise",
    "Spectrum",
    "Step",
    "TextFit",
    "Weigher",
    "effective_rank",
    "leave_one_out_erank",
]
