"""Weighing each row by its calibrated probability of being sound."""

from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.losses.base import Weigher
from eigenlens.losses.step import Step


class Judge(Weigher):
    """w = (1 − P) ** power, where P is the audit's probability that the row is wrong.

    P comes from the backbone as training found it, so a model that learns a wrong row by heart does not come
    to trust it. On clean data every weight is near 1.

    Args:
        power: Above 1, doubtful rows lose more.
    """

    needs = ("probability_wrong",)

    def __init__(self, power: float = 1.0) -> None:
        super().__init__()
        require(power > 0, f"Judge's power must be above 0, not {power}.")
        self.power = power

    def forward(self, step: Step) -> Tensor:
        step.signals["judge"] = sound = 1 - step.extras["probability_wrong"]
        return sound**self.power
