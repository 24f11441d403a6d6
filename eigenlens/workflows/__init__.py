"""What the commands do, callable from Python too."""

from eigenlens.workflows.export import export_embeddings, export_model
from eigenlens.workflows.index import Index

__all__ = ["Index", "export_embeddings", "export_model"]
