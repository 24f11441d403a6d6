"""The networks that a config can name, under one path: the backbones and SA-GAT's graph."""

from eigenlens.backbones import VLM, Backbone, Blip2, OpenClip, RegionFeatures, Transformers
from eigenlens.models import PairGraph

__all__ = ["VLM", "Backbone", "Blip2", "OpenClip", "PairGraph", "RegionFeatures", "Transformers"]
