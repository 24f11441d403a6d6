"""What a table says about the indexed pictures: its own columns, to show and to filter by.

pandas is imported late, since that would be a sixth of a search in an index that has no table.
"""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import printable
from eigenlens.sheets.headings import plain

if TYPE_CHECKING:
    import pandas as pd

Where = Mapping[str, object] | Iterable[str] | str | None
"""Conditions such as ``brand=acme``, ``title~boot``, ``price<50`` and ``price>10``, or values by heading."""
MOST_CHOICES = 200
PLACE, TABLE = "\0place", "\0table"
"""The headings, which no table has, of a row's picture and of the table that it came from."""


class Catalogue:
    """A picture may have any number of rows. It shows its first, and passes a filter if any of them does.

    Args:
        rows: Texts under the user's headings, with each row's ``PLACE`` in the index and its ``TABLE``.
    """

    def __init__(self, rows: pd.DataFrame | None = None) -> None:
        self._rows = rows
        self.headings = [] if rows is None else [x for x in rows.columns if x not in (PLACE, TABLE)]

    @cached_property
    def rows(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({PLACE: np.empty(0, int), TABLE: ""}) if self._rows is None else self._rows

    @classmethod
    def unpacked(cls, packed: torch.Tensor | None) -> Self:
        if packed is None:
            return cls()
        import pandas as pd

        return cls(pd.read_parquet(io.BytesIO(packed.numpy().tobytes())))

    def packed(self) -> torch.Tensor | None:
        """Parquet's bytes, so that an index stays one file."""
        if self.rows.empty:
            return None
        return torch.from_numpy(np.frombuffer(self.rows.to_parquet(index=False), np.uint8).copy())

    def updated(self, old_paths: Sequence[str], new: pd.DataFrame | None, paths: Sequence[str]) -> Catalogue:
        """For an index that now has ``paths``. The rows of ``new`` replace those of the same pictures."""
        import pandas as pd

        places, rows = {path: at for at, path in enumerate(paths)}, self.rows
        rows = rows.assign(**{PLACE: [places.get(old_paths[at], -1) for at in rows[PLACE]]})
        if new is not None:
            new = new.assign(**{PLACE: [places.get(path, -1) for path in new[PLACE]]})
            kept = rows[(rows[PLACE] >= 0) & ~rows[PLACE].isin(new[PLACE])]
            rows = pd.concat([kept, new]).fillna("") if len(kept) else new
        return Catalogue(rows[rows[PLACE] >= 0].astype({PLACE: int}).reset_index(drop=True))

    def listed_by(self, table: str) -> set[int]:
        """The places of the pictures that came from that file."""
        return set(self.rows[PLACE][self.rows[TABLE] == table]) if table else set()

    @cached_property
    def _first(self) -> pd.DataFrame:
        """A reference has a bare row, which any other comes before."""
        bare = (self.rows[self.headings] == "").all(axis=1)
        return (
            self.rows.iloc[bare.argsort(kind="stable")].drop_duplicates(PLACE).set_index(PLACE)[self.headings]
        )

    def of(self, place: int) -> dict[str, str]:
        return (
            {str(name): str(x) for name, x in self._first.loc[place].items()}
            if place in self._first.index
            else {}
        )

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """The values of each column that has few, and repeats them."""
        values = {name: sorted(set(self.rows[name].unique()) - {""}) for name in self.headings}
        return {
            name: own for name, own in values.items() if 0 < len(own) <= min(MOST_CHOICES, len(self.rows) / 2)
        }

    def allowed(self, where: Where, count: int) -> torch.Tensor | None:
        """(count,) whether each picture meets all the conditions; None if there are none."""
        if isinstance(where, Mapping):
            where = [f"{name}={value}" for name, value in where.items()]
        conditions = [where] if isinstance(where, str) else list(where or ())
        if not conditions:
            return None
        require(self.headings, "This index has no columns to filter by. Build it from a table.")
        met = np.logical_and.reduce([self._meets(condition) for condition in conditions])
        return torch.from_numpy(np.bincount(self.rows[PLACE][met], minlength=count) > 0)

    def _meets(self, condition: str) -> np.ndarray:
        headings = {plain(name): name for name in self.headings} | {name: name for name in self.headings}
        for sign in reversed(list(re.finditer("[=~<>]", condition))):  # a heading may hold one too
            name, value = condition[: sign.start()], printable(condition[sign.end() :].strip())
            if heading := headings.get(name) or headings.get(plain(name)):
                return _compare(self.rows[heading], sign[0], value)
        raise InputError(
            f"Cannot filter by `{condition}`. Write a heading, one of = ~ < >, and a value. "
            f"The headings are: {', '.join(self.headings[:30])}."
        )


def _compare(cells: pd.Series, sign: str, value: str) -> np.ndarray:
    import pandas as pd

    if sign in "=~":
        return (
            cells == value if sign == "=" else cells.str.contains(value, case=False, regex=False)
        ).to_numpy(bool)
    limit, numbers = pd.to_numeric(value or "x", errors="coerce"), pd.to_numeric(cells, errors="coerce")
    require(pd.notna(limit), f"{sign} compares numbers, and `{value}` is not one.")
    odd = cells[numbers.isna() & (cells != "")]
    require(odd.empty, f"{sign} compares numbers, but the column {cells.name} has `{''.join(odd[:1])}`.")
    return (numbers < limit if sign == "<" else numbers > limit).to_numpy(bool)
