"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from eigenlens.core.files import printable, write_text

_FORMULA = re.compile(r"'*[-=+@\t\r]")


def unguarded(cell: str) -> str:
    """A text as it was before :func:`write_csv`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe.

    Excel needs a byte-order mark to read UTF-8, so a file that is not plain ASCII gets one.
    """

    def as_text(cell: object) -> object:
        return "'" * bool(_FORMULA.match(cell)) + printable(cell) if isinstance(cell, str) else cell

    table = table.set_axis([as_text(heading) for heading in table.columns], axis=1)
    text = table.apply(lambda x: x if is_numeric_dtype(x) else x.map(as_text)).to_csv(
        index=False, float_format="%.6g", lineterminator="\n"
    )
    write_text(path, text if text.isascii() else "\ufeff" + text)
