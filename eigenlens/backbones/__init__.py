"""Pretrained models as towers, one file or folder for each library, and the parts to add another from."""

from eigenlens.backbones.base import Backbone
from eigenlens.backbones.blip2 import Blip2
from eigenlens.backbones.names import backbone_settings
from eigenlens.backbones.open_clip.backbone import OpenClip
from eigenlens.backbones.pixels import PictureReader, Pixels
from eigenlens.backbones.readers import Reader, TextReader
from eigenlens.backbones.regions import RegionFeatures
from eigenlens.backbones.tower import Tower, WholeTower
from eigenlens.backbones.transformers.backbone import Transformers
from eigenlens.backbones.vlm.backbone import VLM

__all__ = [
    "VLM",
    "Backbone",
    "Blip2",
    "OpenClip",
    "PictureReader",
    "Pixels",
    "Reader",
    "RegionFeatures",
    "TextReader",
    "Tower",
    "Transformers",
    "WholeTower",
    "backbone_settings",
]
