"""Errors that the user can fix. The command prints them without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """A file, a setting or a command is wrong. The message says where, why and what to do."""


def first_few(names: Collection[object], limit: int = 5) -> str:
    """The first names of a long list, one to a line, for an error message."""
    lines = [f"  {name}" for name in islice(names, limit)]
    if len(names) > limit:
        lines.append(f"  and {len(names) - limit:,} more")
    return "\n".join(lines)


class Diverged(InputError):
    """With these settings, a loss stopped being finite."""


def require(condition: object, message: str) -> None:
    """Raise an :class:`InputError` with ``message`` unless ``condition`` holds."""
    if not condition:
        raise InputError(message)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports of libraries that are installed only on request."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}. In eigenlens's folder, run: pip install '.[{name}]'"
        ) from error


def cause_of(error: BaseException) -> str:
    """The first line of another library's error."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
