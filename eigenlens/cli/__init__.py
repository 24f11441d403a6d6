"""The ``eigenlens`` command, also installed as ``lightning``."""

from eigenlens.cli.commands import console, main

__all__ = ["console", "main"]
