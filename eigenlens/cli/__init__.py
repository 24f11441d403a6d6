"""The ``eigenlens`` command, also installed as ``lightning``."""

from eigenlens.cli.commands import main

__all__ = ["main"]
