"""What the DataModules for the user's own tables share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from eigenlens.core.errors import require
from eigenlens.core.files import atomic_write
from eigenlens.core.progress import progress
from eigenlens.core.records import Item, Sample, Split, Task
from eigenlens.core.samples import Samples
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.tables.rows import SPLIT_NAMES, Rows
from eigenlens.datamodules.tables.splitting import SHARES, cut_val, draw_rows, split_of
from eigenlens.evaluation.intervals import LEAST_CLUSTERS
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.sheets.formats import SUFFIXES, Sheet
from eigenlens.sheets.headings import Wanted, plain
from eigenlens.sheets.review import Review, row_keys
from eigenlens.sheets.rows import SPLITS, Row, as_parquet, read_rows
from eigenlens.sheets.sources import UNSPLIT, TableSource

UNSEEN = "unseen_"
"""The prefix of the metrics over the rows that share no picture with train."""


class TableData(RetrievalData):
    """One table, which is split for the user, or a folder with ``train``, ``val`` and ``test`` tables.

    Copies of a picture are one picture, and every target that the table lists for a query is a right answer.

    Args:
        root: The table or the folder. From Python also a DataFrame, a Hugging Face dataset, or a dictionary
            of them by split.
        columns: The table's own heading for each role that it names otherwise, such as ``{"text": "title"}``.
        images: The folder that the table's paths start from; by default the table's own.
        encoding: That of a text file. By default it is detected.
        split_seed: Decides how a single table is split.
        val_share: If there are no val rows, this share of the training rows becomes them.
        by: Headings of columns. The held-out figures are also reported for each of their values.
        review: A file of decisions to keep, drop or fix rows, such as an audit's ``review.csv``.
    """

    required: ClassVar[tuple[str, ...]]
    """The columns that the task needs. The first is a picture."""
    optional: ClassVar[tuple[str, ...]] = ("group", "split")
    subfolder = ""
    whole_as: str | None = None
    """Take a single table as this split, rather than splitting it."""
    most_evaluated: int | None = 20_000
    """About this many rows of val and of test are kept, where a table is split for the user."""

    def __init__(
        self,
        root: str | Path | pd.DataFrame,
        columns: dict[str, str] | None = None,
        images: str | Path | None = None,
        encoding: str | None = None,
        split_seed: int = 0,
        val_share: float | None = None,
        by: str | list[str] | None = None,
        review: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        is_path = isinstance(root, str | Path)
        place = Path(root).expanduser() if isinstance(root, str | Path) else Path()
        super().__init__(root=images or (place.parent if place.is_file() else place), **kwargs)
        require(not images or self.root.is_dir(), f"images: there is no folder {self.root}.")
        require(split_seed >= 0, f"split_seed must be 0 or more, not {split_seed}.")
        self.table: Any = place.absolute() if is_path else root
        require(0 <= (val_share or 0) <= 0.5, f"val_share must be from 0 to 0.5, not {val_share}.")
        self.val_share = val_share
        by = [by] if isinstance(by, str) else by or []
        self.wanted = Wanted(self.required, self.optional, columns or {}, tuple(by))
        self.images, self.encoding, self.split_seed = images and self.root, encoding, split_seed
        self.source = (
            f"It needs a table with the columns {', '.join(self.required)}, or one each named train, val and "
            f"test. A table is one of: {', '.join(SUFFIXES)}."
        )
        self.review = Review(Path(review).expanduser().resolve()) if review else None
        self._source: TableSource | None = None
        self._rows: dict[str, Rows] | None = None
        self._assigned: pd.DataFrame | None = None
        self._cut: list[int] = []

    def sample(self, row: Row) -> Sample:
        raise NotImplementedError

    def tasks(self, samples: list[Sample], more: list[Item], prefix: str) -> list[Task]:
        """What is asked of some rows, whose copies are merged. ``more`` are further gallery pictures."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._rows = None

    @property
    def tables(self) -> TableSource:
        if self._source is None:
            table = self.table / self.subfolder if self.subfolder else self.table
            self._source = TableSource(table, self.encoding)
            self.notes += [
                f"Not read, since no split has that name: {', '.join(self._source.unread)}."
            ] * bool(self._source.unread)
        return self._source

    @property
    def picture_folder(self) -> Path:
        return Path(self.images or self.tables.folder)

    @property
    def was_split(self) -> bool:
        """Whether the rows that were read got their splits from us."""
        return self._assigned is not None

    def rows(self, split: str) -> Rows:
        if self._rows is None:
            self._rows = dict.fromkeys(SHARES, Rows.of([]))
            for name in self.tables.tables:
                rows = self._read(name)
                for code in np.unique(rows.split):
                    self._rows[SPLIT_NAMES[code]] = rows.where(rows.split == code)
            if self.review:
                fits = len(self.review.unmatched) < max(1, len(self.review.decisions))
                require(fits, f"No decision in {self.review.path} matches a row. Is it another table's?")
                self._note(self.review.summary())
            if self.val_share and self._rows["train"] and not self._rows["val"]:
                self._rows |= self._cut_val(self._rows["train"], self.val_share)
        return self._rows[split]

    def _cut_val(self, rows: Rows, share: float) -> dict[str, Rows]:
        chosen = cut_val(rows, self.identifier(rows), self.split_seed, share)
        if not LEAST_CLUSTERS <= chosen.sum() <= len(rows) / 2:
            return {}
        self._note(f"There were no val rows, so {chosen.sum():,} training rows are set aside as val.")
        self._cut = rows.number[chosen].tolist()
        return {"train": rows.where(~chosen), "val": rows.where(chosen)}

    def identifier(self, rows: Rows) -> Callable[[str], str]:
        sound = self.examine(rows.used_addresses())
        return lambda at: sound[at].identity if at in sound else Path(at).name

    def sheets(self, split: str) -> list[tuple[str, Sheet]]:
        """Those of one of the tables, each after its split if it holds only one."""
        sheets = self.tables.sheets(split, self.wanted)
        tabs = [sheet.tab for sheet in sheets]
        require(
            len(sheets) == 1 or (not split and all(plain(tab) in SPLITS for tab in tabs)),
            f"{self.tables.tables[split]} has several sheets with these columns: {', '.join(tabs)}. "
            "Keep one, or name them train, val and test.",
        )
        return [(split or (SPLITS[plain(x.tab)] if len(sheets) > 1 else UNSPLIT), x) for x in sheets]

    def _read(self, split: str) -> Rows:
        rows = Rows.of(row for known, sheet in self.sheets(split) for row in self._rows_of(sheet, known))
        if self.review:
            listed = list(rows)
            keys = row_keys(listed, self.identifier(rows))
            rows = Rows.of(self.review.apply(listed, keys, self.picture_folder, self.wanted.roles))
            require(rows, f"{self.review.path} drops every row of {self.tables.tables[split]}.")
        if rows.split[0]:
            return rows
        if self.whole_as:
            return replace(rows, split=np.full(len(rows), SPLIT_NAMES.tolist().index(self.whole_as)))
        return self._split_up(rows)

    def _rows_of(self, sheet: Sheet, split: str) -> Iterator[Row]:
        wanted = self.wanted._replace(optional=tuple(x for x in self.optional if not split or x != "split"))
        row = None
        for row in progress(read_rows(sheet, wanted, self.picture_folder, split), "Reading", unit="rows"):
            yield row
        require(row, f"{sheet.name} has no rows. Add some, or remove it.")
        advice = "If that is wrong, pass --data.encoding."
        self._note(f"{sheet.name} was read as {sheet.encoding}. {advice}", sheet.encoding)
        for role, at in wanted.places(sheet.headings, sheet.name).items():
            guessed = role not in wanted.named and plain(sheet.headings[at]) != role
            self._note(f"The column `{sheet.headings[at]}` is taken as the {role}.", guessed)

    def _note(self, text: str, condition: object = True) -> None:
        if condition and text not in self.notes:
            self.notes.append(text)

    def _split_up(self, rows: Rows) -> Rows:
        draws, largest = draw_rows(rows, self.identifier(rows), self.split_seed)
        rows, kept = replace(rows, split=split_of(draws)), np.ones(len(rows), bool)
        self._assigned = pd.DataFrame(
            {"row": rows.number, "split": pd.Categorical.from_codes(rows.split, pd.Index(SPLIT_NAMES))}
        )
        counts = dict(zip(SPLIT_NAMES, np.bincount(rows.split, minlength=4).tolist(), strict=True))
        for code, (name, share) in enumerate(SHARES.items(), 1):
            if name != "train" and self.most_evaluated and counts[name] > self.most_evaluated:
                own = rows.split == code
                kept[own] = (
                    draws[own] <= np.partition(draws[own], self.most_evaluated)[self.most_evaluated - 1]
                )
                self._note(f"Of the {counts[name]:,} {name} rows, {kept[own].sum():,} are evaluated.")
            cause = (
                f"{largest:,} rows are linked by groups and pictures"
                if largest > len(rows) / 50
                else "it is small"
            )
            self._note(
                f"The {name} split has only {counts[name]:,} of the table's {len(rows):,} rows: {cause}. "
                "To choose the splits, add a `split` column.",
                counts[name] < share * len(rows) / 4,
            )
        return rows.where(kept)

    def read_train(self) -> Iterable[Sample]:
        rows = self.rows("train")
        require(rows or self._assigned is None, f"No row fell in train. {' '.join(self.notes[-3:])}")
        return self.samples_of(rows)

    def read_train_and_val(self) -> Iterable[Sample]:
        return self.samples_of(Rows.of(chain(self.rows("train"), self.rows("val"))))

    def samples_of(self, rows: Rows) -> Iterable[Sample]:
        """Those of :meth:`sample`. A task can make them all at once instead."""
        return map(self.sample, rows)

    def take_as_samples(self, rows: Rows) -> None:
        """In place of :meth:`setup`, to look at rows of any split."""
        require(rows, self.missing("There are no rows"))
        self._check(Samples.of(self.samples_of(rows)), [])

    def read_split(self, name: str) -> Split | None:
        if not (rows := list(self.rows(name))):
            return None
        more = self.tables.gallery(name, self.picture_folder)
        files = [*(picture for row in rows for picture in row.pictures()), *more]
        sound, first = self.examine(files), dict[str, str]()
        merged = {at: first.setdefault(sound[at].identity, sound[at]) for at in files if at in sound}
        self.copies |= {at for at, kept in merged.items() if at != kept}
        samples = [_with_pictures(self.sample(row), merged) for row in rows]
        extra = [Item(merged.get(at, at)) for at in more]
        tasks, protocol = self.tasks(samples, extra, ""), self.split_protocol(rows)
        trained = self._identities("train") | (self._identities("val") if self.train_on_val else set())
        trained &= set(first)
        if trained:
            seen = {first[identity] for identity in trained}
            unseen = [
                sample for sample in samples if seen.isdisjoint(x for i in sample.items() for x in i.files())
            ]
            protocol["overlap"] = {
                "pictures_in_train": len(seen),
                "rows_in_train": len(samples) - len(unseen),
            }
            if 0 < len(unseen) < len(samples):
                tasks += self.tasks(unseen, extra, UNSEEN)
        if name == "test" and (shared := self._identities("val") & set(first)):
            protocol["overlap"] = protocol.get("overlap", {}) | {"pictures_in_val": len(shared)}
        groups = {row.number: row.group for row in rows if row.group}
        columns = {by: {row.number: row.by[at] for row in rows} for at, by in enumerate(self.wanted.by)}
        return Split(name, tasks, protocol, groups=groups, columns=columns)

    def split_protocol(self, rows: list[Row]) -> dict[str, Any]:
        return {"rows": len(rows)}

    def _identities(self, split: str) -> set[str]:
        if self._assigned is not None and not self._cut:  # splitting kept them apart
            return set()
        files = self.rows(split).used_addresses()
        sound = self.examine(files)
        return {sound[at].identity for at in files if at in sound}

    def location(self, run: Path) -> dict[str, Any]:
        review = {"review": str(self.review.path)} if self.review else {}
        if isinstance(self.table, Path):
            return review | {
                "root": str(self.table.parent.resolve() / self.table.name),
                "images": self.images and str(self.images),
            }
        kept = run.resolve() / "table"
        return review | {
            "root": str(kept / "rows.parquet" if UNSPLIT in self.tables.tables else kept),
            "images": str(self.root),
        }

    def write_files(self, run: Path) -> None:
        splits = [] if self._assigned is None else [self._assigned]
        if splits := splits + [pd.DataFrame({"row": self._cut, "split": "val"})] * bool(self._cut):
            write_csv(
                pd.concat(splits).drop_duplicates("row", keep="last").sort_values("row"), run / "split.csv"
            )
        for split in () if isinstance(self.table, Path) else self.tables.tables:
            with atomic_write(run / "table" / f"{split or 'rows'}.parquet") as file:
                file.write(as_parquet(self.tables.sheets(split, self.wanted)[0], self.wanted))


def _with_pictures(sample: Sample, pictures: Any) -> Sample:
    return sample._replace(
        query=sample.query.with_pictures(pictures), target=sample.target.with_pictures(pictures)
    )
