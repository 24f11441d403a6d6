"""``eigenlens cache``."""

import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from eigenlens.core.errors import InputError, require
from eigenlens.core.leases import leased
from eigenlens.core.places import LABEL, cache_folder

_DAY = 86_400


class Entry(NamedTuple):
    """What one network, in one precision, has stored; or one other kind of result."""

    folder: Path
    label: str
    bytes: int
    idle_days: float
    in_use: bool


def _entries(root: Path, used: set[Path]) -> list[Entry]:
    entries = []
    for folder in root.glob("features-[0-9]*/*/"):
        size, labelled = 0, folder / LABEL
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):  # a running job has just renamed it
                size += path.stat().st_size
        label = labelled.read_text() if labelled.is_file() else f"{folder.parent.name}/{folder.name}"
        entries.append(
            Entry(folder, label, size, max(0, time.time() - folder.stat().st_mtime) / _DAY, folder in used)
        )
    return sorted(entries, key=lambda entry: -entry.bytes)


def survey_cache(prune_after: float | None = None) -> tuple[list[Entry], list[Entry]]:
    """What the cache holds, and what was pruned: all that no job has used for that many days."""
    require(prune_after is None or prune_after >= 0, f"--days must be 0 or more, not {prune_after}.")
    root, pruned = cache_folder(), []
    if not root.is_dir():
        return [], []
    try:
        with leased(root) as used:
            entries = _entries(root, used)
            for entry in entries if prune_after is not None else ():
                if not entry.in_use and entry.idle_days >= (prune_after or 0):
                    entry.folder.rename(root / f".pruned-{uuid.uuid4().hex}")  # at once, so that no job waits
                    pruned.append(entry)
    except OSError as error:
        raise InputError(f"Cannot use the cache {root}: {error.strerror}.") from error
    for folder in root.glob(f".pruned-{'?' * 32}") if prune_after is not None else ():
        shutil.rmtree(folder, ignore_errors=True)
    return [entry for entry in entries if entry not in pruned], pruned


def as_text(kept: list[Entry], pruned: list[Entry] | None) -> str:
    def size(entries: list[Entry]) -> str:
        return f"{sum(entry.bytes for entry in entries) / 1e6:,.1f} MB"

    rows = [(x.label, size([x]), "now" if x.in_use else f"{x.idle_days:.0f} days ago") for x in kept]
    lines = (
        [tabulate(rows, ["Holds", "Size", "Last used"], colalign=["left", "right", "left"]), ""]
        if rows
        else []
    )
    lines.append(f"{size(kept)} in {cache_folder()}")
    return "\n".join(
        lines + ([] if pruned is None else [f"Pruned {len(pruned)} entries, of {size(pruned)}."])
    )
