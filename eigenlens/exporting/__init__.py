"""``eigenlens export``: embeddings for a vector database, and models for other libraries."""

from eigenlens.exporting.embeddings import export_embeddings
from eigenlens.exporting.models import export_model

__all__ = ["export_embeddings", "export_model"]
