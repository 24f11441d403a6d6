"""Encoders, composers, the pair graph and heads: plain PyTorch, with no training logic."""

from eigenlens.networks.blip2 import Blip2
from eigenlens.networks.clip import OpenClip
from eigenlens.networks.graph import PairGraph
from eigenlens.networks.regions import RegionFeatures
from eigenlens.networks.tower import Backbone
from eigenlens.networks.vlm import VLM

__all__ = ["VLM", "Backbone", "Blip2", "OpenClip", "PairGraph", "RegionFeatures"]
