"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from eigenlens.core.files import printable, write_text


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe.

    Excel needs a byte-order mark to read UTF-8, so a file that is not plain ASCII gets one.
    """

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.startswith(("=", "+", "-", "@", "\t", "\r")) + printable(cell)

    text = table.map(as_text).to_csv(index=False, float_format="%.6g", lineterminator="\n")
    write_text(path, text if text.isascii() else "\ufeff" + text)
