"""Finding a benchmark's files in the several layouts that are in use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eigenlens.core.errors import InputError


def first_existing(candidates: Iterable[Path]) -> Path | None:
    return next((path for path in candidates if path.exists()), None)


def locate(candidates: list[Path]) -> str:
    """The first that exists. Else the first, which the image check then reports as missing."""
    return str(first_existing(candidates) or candidates[0])


@contextmanager
def official_format(path: Path) -> Iterator[None]:
    """Report an annotation file that lacks what the official one has."""
    try:
        yield
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not in the official format: {cause}. Download it again.") from error
