"""Every row of the user's tables, whatever its split, with its key and the user's own cells."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.core.errors import require
from eigenlens.core.outputs import replacing
from eigenlens.datamodules.tables.base import TableData
from eigenlens.datamodules.tables.rows import Rows
from eigenlens.datamodules.tables.splitting import SHARES
from eigenlens.sheets import cleaning
from eigenlens.sheets.formats import Sheet
from eigenlens.sheets.review import row_keys
from eigenlens.sheets.rows import Row, own_cells
from eigenlens.sheets.shards import Shards
from eigenlens.sheets.sources import UNSPLIT


class Listing:
    """Making one checks the pictures, and makes the complete and readable rows the data's ``samples``.

    Args:
        data: Not set up, and without a review.
        train_only: Leave out val and test, if they are files of their own.

    Attributes:
        rows: All of them, in the tables' order.
        keys: One for each.
        listed: The places of those that were asked for.
        judged: The places of those that are samples.
    """

    def __init__(self, data: TableData, train_only: bool = False) -> None:
        self.data, data.most_evaluated = data, None
        rows = [row for split in SHARES for row in data.rows(split)]
        self._in_one = [known for name in data.tables.tables for known, _ in data.sheets(name)] == [UNSPLIT]
        self.rows = sorted(rows, key=lambda row: row.number) if self._in_one else rows
        unsplit = [row._replace(split=UNSPLIT) for row in self.rows] if data.was_split else self.rows
        self.keys = row_keys(unsplit, data.identifier(Rows.of(rows)))
        only = "train" if train_only and "train" in data.tables.tables else None
        self.listed = [at for at, row in enumerate(self.rows) if only in (None, row.split)]
        complete = [at for at in self.listed if self.rows[at].image or self.rows[at].target]
        data.take_as_samples(Rows.of(self.rows[at] for at in complete))
        self.judged = [at for at in complete if data.unreadable.keys().isdisjoint(self.rows[at].pictures())]

    def frame(self) -> pd.DataFrame:
        """The samples' ``split``, ``row`` and ``key``."""
        lines = [(self.rows[at].split, self.rows[at].number, self.keys[at]) for at in self.judged]
        return pd.DataFrame(lines, columns=["split", "row", "key"])

    def own_columns(self) -> pd.DataFrame:
        """The samples' cells under the user's headings. Pictures that are held in cells are left out."""
        sheets = (each for name in self.data.tables.tables for each in self.data.sheets(name))
        cells = {(known, number): row for known, sheet in sheets for number, row in own_cells(sheet).items()}
        return pd.DataFrame([cells[self._place(self.rows[at])] for at in self.judged], dtype=object)

    def _place(self, row: Row) -> tuple[str, int]:
        return UNSPLIT if self._in_one else row.split, row.number

    def cleaned(self, rows: Collection[Row], folder: Path, overwrite: bool) -> Any:
        """Write copies of the tables that hold only ``rows``, and return what ``fit`` takes for them.

        Tables in memory are not written, but come back as DataFrames. Shards get a list of their
        rows, which points into them.
        """
        data, tables = self.data, self.data.tables
        sheets = {
            name: [self._changed(known, x, rows) for known, x in data.sheets(name)] for name in tables.tables
        }
        if not all(isinstance(table, str | Path | Shards) for table in tables.tables.values()):
            frames = {name: cleaning.as_frame(own[0]) for name, own in sheets.items()}
            return frames.get(UNSPLIT, frames)
        sources = {
            name: Path(f"{name or 'rows'}.jsonl" if isinstance(table, Shards) else table)
            for name, table in tables.tables.items()
        }
        paths = {name: folder / cleaning.copy_name(source) for name, source in sources.items()}
        galleries = {folder / path.name: path for path in tables.galleries.values()}
        originals = {source.resolve() for source in sources.values()}
        require(
            originals.isdisjoint(path.resolve() for path in paths.values()),
            f"{folder} holds the table itself. Choose another --out.",
        )
        with replacing([*paths.values(), *galleries], overwrite):
            for name, path in paths.items():
                cleaning.write_copy(sheets[name], sources[name], path, data.picture_folder)
            for path, source in galleries.items():
                shutil.copyfile(source, path)
        return paths.get(UNSPLIT, folder)

    def _changed(self, known: str, sheet: Sheet, rows: Iterable[Row]) -> Sheet:
        def by_number(some: Iterable[Row]) -> dict[int, list[Row]]:
            found: dict[int, list[Row]] = {}
            for row in some:
                if self._place(row)[0] == known:
                    found.setdefault(row.number, []).append(row)
            return found

        places = self.data.wanted.places(sheet.headings, sheet.name)
        return cleaning.changed(
            sheet, places, by_number(self.rows), by_number(rows), self.data.picture_folder
        )
