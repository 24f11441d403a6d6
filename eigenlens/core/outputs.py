"""Writing where the user says, without losing a file of theirs.

The cache folder lists the hash of everything written this way. A file with such a hash is our own unedited
output, and may be replaced.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import file_digest
from eigenlens.core.places import cache_folder


def require_replaceable(paths: Sequence[Path], overwrite: bool = False) -> None:
    for path in paths:
        require(not path.is_dir(), f"{path} is a folder. Name a file.")
    theirs = [path for path in paths if not overwrite and path.exists() and not is_ours(path)]
    require(
        not theirs,
        f"This would replace what eigenlens did not write, or what was edited since:\n{first_few(theirs)}\n"
        "Write somewhere else, or pass --overwrite.",
    )


@contextmanager
def replacing(paths: Sequence[Path], overwrite: bool = False) -> Iterator[None]:
    """Guard the code that writes ``paths``: refuse before it runs, and list its output afterwards."""
    require_replaceable(paths, overwrite)
    yield
    with suppress(OSError):  # unlisted, a file is only safer
        for path in filter(Path.is_file, paths):
            (entry := _entry(path)).parent.mkdir(parents=True, exist_ok=True)
            entry.touch()


def is_ours(path: Path) -> bool:
    return path.is_file() and _entry(path).exists()


def _entry(path: Path) -> Path:
    return cache_folder() / "outputs" / file_digest(path)
