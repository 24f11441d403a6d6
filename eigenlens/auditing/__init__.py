"""Finding the rows of a dataset that are likely to be wrong."""

from eigenlens.auditing.report import Audit, write_audit
from eigenlens.auditing.suspicion import suspect_rows

__all__ = ["Audit", "suspect_rows", "write_audit"]
