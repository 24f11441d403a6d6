"""Diagnostics, checkpoints and the metrics file."""

from eigenlens.callbacks.checkpointing import LastCheckpoint
from eigenlens.callbacks.completeness import Completeness
from eigenlens.callbacks.edges import GraphEdges
from eigenlens.callbacks.noise import NoiseDiagnostics
from eigenlens.callbacks.scalings import NoiseScalings
from eigenlens.callbacks.spectra import Spectra

__all__ = ["Completeness", "GraphEdges", "LastCheckpoint", "NoiseDiagnostics", "NoiseScalings", "Spectra"]
