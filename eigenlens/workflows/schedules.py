"""How long to train, from the size of the data."""

import math
from dataclasses import dataclass

from eigenlens.core.errors import require

VALIDATIONS = 8
"""The most in a run whose length was fitted."""


@dataclass
class Schedule:
    """It applies unless ``trainer.max_epochs`` or ``trainer.max_steps`` is set.

    Args:
        epochs: For a large table.
        steps: A small table gets more epochs, to take this many steps.
        most_epochs: But no more than this.
    """

    epochs: int = 4
    steps: int = 100
    most_epochs: int = 20

    def __post_init__(self) -> None:
        require(
            1 <= self.epochs <= self.most_epochs, "schedule.epochs must be from 1 to schedule.most_epochs."
        )

    def fitted(self, rows: int, batch_size: int) -> int:
        """The number of epochs."""
        return min(max(self.epochs, math.ceil(self.steps / max(1, rows // batch_size))), self.most_epochs)
