"""One style of progress bar for all long work."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def progress(steps: Iterable[T], label: str, total: int | None = None, unit: str = "it") -> Iterable[T]:
    """Show a bar on standard error once the work has taken more than a second."""
    return tqdm(steps, desc=label, total=total, unit=unit, delay=1, mininterval=0.5, leave=False)
