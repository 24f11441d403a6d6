"""Indexes of pictures, and exports for other tools."""

from eigenlens.search.export import export_embeddings, export_model
from eigenlens.search.index import Hit, Index

__all__ = ["Hit", "Index", "export_embeddings", "export_model"]
