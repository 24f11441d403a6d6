"""Which of the cache's folders running processes use, so that pruning leaves those alone.

A process holds a lock of its own until it ends, however it ends, and lists its folders beside it.
"""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

FOLDER = "leases"
_held: dict[tuple[int, Path], BaseFileLock] = {}
_listed: set[tuple[int, Path]] = set()
_threads = threading.Lock()


def _gate(root: Path) -> BaseFileLock:
    (root / FOLDER).mkdir(parents=True, exist_ok=True)
    return FileLock(root / FOLDER / "gate")


def lease(root: Path, folder: Path) -> None:
    """Keep ``folder`` until this process ends, and mark it as used now. A read-only cache needs neither."""
    if (os.getpid(), folder) in _listed:
        return
    with suppress(OSError), _threads, _gate(root):
        if (key := (os.getpid(), root)) not in _held:
            _live(root)
            _held[key] = FileLock(root / FOLDER / f"{uuid.uuid4().hex}.lock", thread_local=False)
            _held[key].acquire()
        with Path(_held[key].lock_file).with_suffix(".txt").open("a") as file:
            file.write(folder.relative_to(root).as_posix() + "\n")
        _listed.add((os.getpid(), folder))
        os.utime(folder)


@contextmanager
def leased(root: Path) -> Iterator[set[Path]]:
    """The folders in use. No process can begin to use another meanwhile."""
    with _gate(root):
        yield _live(root)


def _live(root: Path) -> set[Path]:
    """It also clears away the lists of processes that have ended."""
    folders = set()
    for listing in (root / FOLDER).glob("*.txt"):
        try:
            with FileLock(listing.with_suffix(".lock"), timeout=0):
                listing.unlink()
            listing.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout, PermissionError:
            folders |= {root / name for name in listing.read_text().splitlines()}
    return folders
