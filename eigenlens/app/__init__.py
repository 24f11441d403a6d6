"""``eigenlens serve``: a local web app for searching indexes and for reviewing an audit."""

from eigenlens.app.serving import create_app, serve

__all__ = ["create_app", "serve"]
