"""Diagnostics, the moving average of the weights, and checkpoints."""

from eigenlens.callbacks.base import RunCallback
from eigenlens.callbacks.checkpointing import LastCheckpoint
from eigenlens.callbacks.completeness import Completeness
from eigenlens.callbacks.edges import GraphEdges
from eigenlens.callbacks.ema import EMA
from eigenlens.callbacks.noise import NoiseDiagnostics
from eigenlens.callbacks.scalings import NoiseScalings
from eigenlens.callbacks.spectra import Spectra

__all__ = [
    "EMA",
    "Completeness",
    "GraphEdges",
    "LastCheckpoint",
    "NoiseDiagnostics",
    "NoiseScalings",
    "RunCallback",
    "Spectra",
]
