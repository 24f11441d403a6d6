"""Ranks, and retrieval metrics over them."""

from eigenlens.metrics.ranks import ranks
from eigenlens.metrics.recall import RecallAtK

__all__ = ["RecallAtK", "ranks"]
