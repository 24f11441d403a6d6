"""A review file: a table of decisions to keep, drop or fix rows of another table.

A decision finds its row by content, so it survives sorting the table, and moving or renaming pictures.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import digest
from eigenlens.reports.spreadsheets import unguarded, write_csv
from eigenlens.sheets.formats import read_sheets
from eigenlens.sheets.headings import plain
from eigenlens.sheets.rows import PICTURES, Row, cell_text, resolve

FORMAT = 1
"""Each key starts with it."""
COLUMNS = ["key", "decision", "field", "replacement"]
DECISIONS = ("keep", "drop", "fix")
_KEY = re.compile(r"v(\d+)-[0-9a-f]{16}(-\d+)?")


class Decision(NamedTuple):
    decision: str
    field: str = ""
    replacement: str = ""


def row_keys(rows: Sequence[Row], identity: Callable[[str], str]) -> list[str]:
    """A hash of each row's text, pictures and given split. Equal rows are numbered, in no table order."""
    keys, seen = [""] * len(rows), Counter[str]()
    for at in sorted(range(len(rows)), key=lambda at: (rows[at].pictures(), rows[at].group)):
        row = rows[at]
        content = digest(row.text, row.split, [identity(picture) for picture in row.pictures()])[:16]
        seen[content] += 1
        keys[at] = f"v{FORMAT}-{content}" + f"-{seen[content]}" * (seen[content] > 1)
    return keys


class Review:
    """The decisions in a file. Lines without one are ignored, and so are further columns."""

    def __init__(self, path: Path) -> None:
        require(path.is_file(), f"There is no review file {path}. `eigenlens audit` writes one.")
        self.path, self.decisions = path, dict[str, list[Decision]]()
        _, lines, numbers = _read(path)
        for number, line in zip(numbers, lines, strict=True):
            if line["decision"]:
                self._add(line, f"{path}, row {number}")
        self.unmatched = set(self.decisions)
        """The keys that :meth:`apply` has not met."""

    def _add(self, line: Mapping[str, str], where: str) -> None:
        decision, key = plain(line["decision"]), line["key"].lower()
        require(decision in DECISIONS, f"{where}: the decision is `{decision}`. Write keep, drop or fix.")
        if not (stamp := _KEY.fullmatch(key)):
            raise InputError(f"{where}: `{key}` is not a key. Copy the row's own from audit.csv.")
        require(int(stamp[1]) <= FORMAT, f"{where} has the newer format {stamp[1]}. Upgrade eigenlens.")
        new = Decision(decision)
        if decision == "fix":
            new = Decision(decision, plain(line.get("field", "")), line.get("replacement", ""))
            require(all(new), f"{where}: to fix a row, name its `field` and give the `replacement`.")
        for old in (earlier := self.decisions.setdefault(key, [])):
            agree = old == new or (old.decision == decision and old.field != new.field)
            require(agree, f"{where} contradicts an earlier decision on the same key. Remove one of them.")
        earlier.append(new)

    def apply(
        self, rows: Sequence[Row], keys: Sequence[str], folder: Path, roles: Sequence[str]
    ) -> Iterator[Row]:
        """The rows that stay, mended. A picture's path starts from ``folder``."""
        in_memory = {str(at): at for row in rows for at in row.pictures() if getattr(at, "content", None)}
        for row, key in zip(rows, keys, strict=True):
            self.unmatched.discard(key)
            decisions = self.decisions.get(key, [])
            for _, field, value in (x for x in decisions if x.decision == "fix"):
                role = "image" if field == "target" and field not in roles else field
                fixable = [name for name in roles if name in (*PICTURES, "text")]
                require(
                    role in fixable, f"{self.path} fixes `{field}`. The fields are: {', '.join(fixable)}."
                )
                value = value if role == "text" else in_memory.get(value) or resolve(folder, value)
                row = row._replace(**{role: value})  # type: ignore[arg-type]
            if Decision("drop") not in decisions:
                yield row

    def summary(self) -> str:
        met = Counter(each[0].decision for key, each in self.decisions.items() if key not in self.unmatched)
        text = f"Review: {met['drop']:,} rows dropped, {met['fix']:,} fixed and {met['keep']:,} kept."
        lost = f" {len(self.unmatched):,} decisions match no row: its text, pictures or split have changed."
        return text + lost * bool(self.unmatched)

    @classmethod
    def record(cls, path: Path, key: str, decision: Decision) -> None:
        """Replace one row's decision on disk, and keep all else. An empty decision takes it back."""
        with FileLock(path.with_name(f".{path.name}.lock")):
            headings, lines, _ = _read(path) if path.exists() else (COLUMNS, [], [])
            own = [line for line in lines if line["key"].lower() == key]
            for line in own:
                line["decision"] = ""
            lines += [] if own else (own := [{"key": key}])
            own[0] |= {name: value for name, value in decision._asdict().items() if value}
            names = dict(zip(map(plain, headings), headings, strict=True))
            names |= {name: name for name in COLUMNS if name not in names}
            write_csv(pd.DataFrame(lines, columns=list(names)).rename(columns=names), path)


def _read(path: Path) -> tuple[list[str], list[dict[str, str]], list[int]]:
    def is_header(cells: Sequence[str]) -> bool:
        return set(COLUMNS[:2]) <= set(map(plain, cells))

    sheet = read_sheets(path, is_header)[0]
    require(is_header(sheet.headings), f"{path} is not a review file: it needs the columns key and decision.")
    names, rows = [plain(heading) for heading in sheet.headings], list(sheet.rows)
    for name in COLUMNS:
        require(names.count(name) <= 1, f"{path}: `{name}` heads two columns. Rename one.")
    lines = [
        dict.fromkeys(names, "")
        | {name: unguarded(cell_text(x)) for name, x in zip(names, cells, strict=False)}
        for _, cells in rows
    ]
    return sheet.headings, lines, [number for number, _ in rows]
