"""Indexes of pictures."""

from eigenlens.search.index import Hit, Index

__all__ = ["Hit", "Index"]
