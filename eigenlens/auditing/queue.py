"""The rows that deserve a person's look, as an audit stores them for reviewing."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.auditing.examining import DOUBTFUL, Examination
from eigenlens.auditing.report import as_text
from eigenlens.core.files import atomic_write, write_json
from eigenlens.core.records import Item
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.sheets.queue import FILE, FORMAT
from eigenlens.sheets.review import COLUMNS

_TO_DECIDE = ("shifted", "repeat", "same picture")


def queued(found: Examination, table: pd.DataFrame) -> pd.DataFrame:
    """Those lines of the audit's table."""
    flagged = [finding.at for finding in found.findings if finding.kind in _TO_DECIDE]
    return table[(table.probability >= DOUBTFUL) | table.index.isin(flagged)]


def write_blank_review(found: Examination, lines: pd.DataFrame, path: Path) -> None:
    """Each line has the best replacement ready, so that the word ``fix`` takes it."""
    blank = lines.assign(decision="", replacement=lines.suggestion)
    write_csv(blank[[*COLUMNS, "probability", "split", "row", *found.parts, "findings"]], path)


def write_queue(found: Examination, lines: pd.DataFrame, root: Path, folder: Path, **about: Any) -> None:
    """Pictures that a table holds in its cells are written beside the file."""

    def stored(item: Item) -> dict[str, str]:
        picture = item.image or (item.sketch and item.sketch.file) or ""
        if content := getattr(picture, "content", None):
            picture = f"pictures/{picture.removeprefix('memory:')}"
            with atomic_write(folder / picture) as file:
                file.write(content)
        return {"value": as_text(item, root), "picture": str(picture)}

    parts = {name: found.items(name, np.array(lines.index, int)) for name in found.parts}
    rows = lines[["key", "split", "row", "probability", "field", "findings"]].to_dict("records")
    for place, (at, row) in enumerate(zip(lines.index, rows, strict=True)):
        row["parts"] = {name: stored(items[place]) for name, items in parts.items()}
        row["suggestions"] = [stored(item) for item in found.suggestions.get(at, [])]
    write_json(folder / FILE, {"format": FORMAT, **about, "rows": rows})
