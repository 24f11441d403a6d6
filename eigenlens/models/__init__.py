"""Retrievers: plain PyTorch models that embed, score, save and load, with no training logic."""

from eigenlens.models.base import Parts, Retriever
from eigenlens.models.composed import ComposedRetriever
from eigenlens.models.dual import DualEncoder
from eigenlens.models.inputs import Collator
from eigenlens.models.multimodal import MultimodalEmbedder
from eigenlens.models.pair_graph import PairGraph
from eigenlens.models.replicas import Replicas
from eigenlens.models.reranker import GraphReranker
from eigenlens.models.sketch import SketchTextRetriever

__all__ = [
    "Collator",
    "ComposedRetriever",
    "DualEncoder",
    "GraphReranker",
    "MultimodalEmbedder",
    "PairGraph",
    "Parts",
    "Replicas",
    "Retriever",
    "SketchTextRetriever",
]
