"""Where a user's rows come from: one file, a table in memory, or a folder of splits or of shards."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eigenlens.core.errors import require
from eigenlens.core.files import read_lines
from eigenlens.sheets.formats import SUFFIXES, Sheet, from_memory, read_sheets
from eigenlens.sheets.headings import Wanted, plain
from eigenlens.sheets.rows import SPLITS, resolve
from eigenlens.sheets.shards import Shards, find_shards

UNSPLIT = ""


class TableSource:
    """Finds and opens the tables, without interpreting them.

    Args:
        root: A file, a folder, a DataFrame, a Hugging Face dataset, or a dictionary of such by split.
        encoding: That of text files, if it is known.
    """

    def __init__(self, root: Any, encoding: str | None = None) -> None:
        self.encoding = encoding
        self.path: Path | None = None
        self.tables: dict[str, Any] = {}
        """A file or a table for each split, or one under ``UNSPLIT``."""
        self.unread: list[str] = []
        """Files in the folder that look like tables or galleries, but have no split's name."""
        self.folder = Path.cwd()
        """What paths in the tables are relative to."""
        self.galleries: dict[str, Path] = {}
        if isinstance(root, str | Path):
            path = Path(root).expanduser()
            self.folder = (path.parent if path.is_file() else path).resolve()
            self.path = self.folder / path.name if path.is_file() else self.folder
            self.tables = {UNSPLIT: self.path} if path.is_file() else self._scan()
            if path.suffix.lower() == ".tar" and path.is_file():
                self.tables = {UNSPLIT: Shards((self.path,))}
        elif isinstance(root, Mapping):
            odd = [str(name) for name in root if plain(name) not in SPLITS]
            require(
                not odd, f"A dictionary of tables has the keys train, val and test, not {', '.join(odd)}."
            )
            self.tables = {SPLITS[plain(name)]: table for name, table in root.items()}
        else:
            self.tables = {UNSPLIT: root}

    def _scan(self) -> dict[str, Any]:
        tables: dict[str, Path] = {}
        others = []
        for path in sorted(self.folder.glob("[!.~]*.*")):
            stem, suffix = plain(path.stem), path.suffix.lower()
            is_gallery = suffix == ".txt" and stem.endswith("gallery")
            if not (is_gallery or suffix in SUFFIXES):
                continue
            found = self.galleries if is_gallery else tables
            if split := SPLITS.get(stem.removesuffix("gallery").strip(" -") if is_gallery else stem):
                other = found.setdefault(split, path)
                require(
                    other == path, f"{self.folder} has both {other.name} and {path.name}. Keep one of them."
                )
            else:
                others.append(path)
        is_listed = len(others) == 1 and others[0].suffix.lower() not in (".parquet", ".json", ".txt")
        if not (tables or is_listed) and (shards := find_shards(self.folder)):
            return shards
        if not tables and len(others) == 1 and others[0].suffix.lower() in SUFFIXES:
            return {UNSPLIT: others[0]}
        self.unread = [path.name for path in others]
        return tables

    def sheets(self, split: str, wanted: Wanted) -> list[Sheet]:
        table = self.tables[split]
        if isinstance(table, str | Path):
            return read_sheets(Path(table), wanted.is_header, self.encoding)
        return [table.sheet() if isinstance(table, Shards) else from_memory(table)]

    def gallery(self, split: str, images: Path) -> list[str]:
        """The further pictures that ``<split>_gallery.txt`` lists, if there is one."""
        path = self.galleries.get(split)
        return [resolve(images, name) for name in read_lines(path)] if path else []

    def task(self, columns: Mapping[str, str]) -> str:
        """``triplets``, ``sketches`` or ``pairs``: the experiment that the columns call for."""
        require(self.tables, f"There is no table at {self.path}. A table is one of: {', '.join(SUFFIXES)}.")
        named = set(columns)
        for roles in (("reference", "target"), ("image", "sketch")):
            wanted = Wanted(roles, (), {role: columns[role] for role in roles if role in columns})
            headings = self.sheets(next(iter(self.tables)), wanted)[0].headings
            if named & (set(roles) - {"image"}) or (
                wanted.is_header(headings) and not named & ({"image"} - set(roles))
            ):
                return "triplets" if "target" in roles else "sketches"
        return "pairs"
