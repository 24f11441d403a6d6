"""What long work tells the user meanwhile, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress(steps: Iterable[Any] | None, label: str, total: int | None = None, unit: str = "it") -> Any:
    """A bar that appears once the work has taken a second. Without ``steps``, call its ``update``."""
    return tqdm(steps, desc=label, total=total, unit=f" {unit}", delay=1, mininterval=0.5, leave=False)


def note(text: str) -> None:
    """Say something that the user should know, but that does not stop the work."""
    tqdm.write(text, file=sys.stderr)
