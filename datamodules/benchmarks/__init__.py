"""A parser for each public benchmark, in its official layout."""
