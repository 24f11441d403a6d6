"""Figures, pages and tables, from plain data."""
