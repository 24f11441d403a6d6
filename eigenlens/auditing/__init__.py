"""Finding the rows of a dataset that are likely to be wrong, and what else is amiss in it."""

from eigenlens.auditing.verdicts import Verdicts

__all__ = ["Verdicts"]
