"""The pictures to index, from a folder, a list or a table."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from eigenlens.core import pictures
from eigenlens.core.errors import first_few, require
from eigenlens.core.files import File, atomic_write, printable
from eigenlens.core.imaging import find_images, has_images
from eigenlens.core.pictures import Picture
from eigenlens.core.progress import note
from eigenlens.search.catalogue import PLACE, TABLE
from eigenlens.sheets.headings import Wanted
from eigenlens.sheets.rows import own_cells, read_rows
from eigenlens.sheets.shards import find_shards
from eigenlens.sheets.sources import TableSource


class Found(NamedTuple):
    """The pictures to index."""

    pictures: dict[str, Picture]
    folder: Path | None
    """If they are all that a folder holds."""
    rows: pd.DataFrame | None = None
    """If a table lists them: see ``read_table``."""


def is_table(images: object) -> bool:
    if isinstance(images, File):
        path = Path(images).expanduser()
        return path.is_file() or bool(find_shards(path) and not has_images(path))
    return isinstance(images, pd.DataFrame) or hasattr(images, "features")


def read_table(
    table: object, columns: Mapping[str, str], images: Path | None, encoding: str | None, store: Path
) -> pd.DataFrame:
    """A table's rows as texts, with the address of each picture under ``PLACE``.

    Of triplets, the row goes with its target. Pictures that cells hold are written into ``store``.
    """
    source, lines = TableSource(table, encoding), []
    is_triplets = source.task(columns) == "triplets"
    wanted = Wanted(
        ("reference", "target") if is_triplets else ("image",),
        (),
        {role: x for role, x in columns.items() if role in ("image", "reference", "target")},
    )
    for name in source.tables:
        for sheet in source.sheets(name, wanted):
            sheet = sheet._replace(rows=iter(rows := list(sheet.rows)))
            cells = own_cells(sheet._replace(rows=iter(rows)))
            for row in read_rows(sheet, wanted, images or source.folder):
                lines += [{PLACE: _as_file(row.reference, store)}] if row.reference else []
                lines += [
                    cells[row.number] | {PLACE: _as_file(x, store)} for x in (row.image, row.target) if x
                ]
    require(lines, "The table has no rows.")
    frame = pd.DataFrame(lines, dtype=object).fillna("")
    return frame.assign(**{TABLE: printable(str(source.path or ""))})


def _as_file(picture: str, store: Path) -> str:
    if not (content := getattr(picture, "content", None)):
        return picture
    if not (path := store.resolve() / picture.removeprefix("memory:")).exists():
        with atomic_write(path) as file:
            file.write(content)
    return str(path)


def find_listed(rows: pd.DataFrame, skip_unreadable: bool) -> tuple[Found, int]:
    found, skipped = find(rows[PLACE].tolist(), skip_unreadable)
    return found._replace(rows=rows), skipped


def find(images: File | Iterable[File], skip_unreadable: bool) -> tuple[Found, int]:
    """The readable pictures of a folder or a list, and the number of the others."""
    folder = Path(images).expanduser().resolve() if isinstance(images, File) else None
    paths = find_images(folder) if folder else list(dict.fromkeys(map(pictures.address_of, images)))  # type: ignore[arg-type]
    require(paths, f"There are no pictures in {images if folder else 'the list'}.")
    require(
        not any(isinstance(path, Picture) for path in paths), "An index lists files. Save the pictures first."
    )
    sound, faults = pictures.examine(paths)
    listing = f"{len(faults):,} of {len(paths):,} pictures cannot be read:\n"
    listing += first_few([f"{path}: {cause}" for path, cause in faults.items()])
    require(
        not faults or (skip_unreadable and sound),
        f"{listing}\nRestore or remove them, or pass --skip_unreadable.",
    )
    if faults:
        note(listing)
    return Found({path: sound[path] for path in paths if path in sound}, folder), len(faults)
