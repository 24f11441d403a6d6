"""Train multimodal retrieval models on imperfect data.

The package root imports nothing heavy, so that ``eigenlens --help`` answers at once.
"""

__version__ = "0.1.0"
