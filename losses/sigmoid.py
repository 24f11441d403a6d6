"""SigLIP's loss (Zhai et al., ICCV 2023)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from eigenlens.losses.base import RowLoss
from eigenlens.losses.step import Step


class Sigmoid(RowLoss):
    """Each query-target pair as a yes-or-no question: −Σ_j ln sigmoid(±(s_ij / τ + b)), with a learned b.

    Args:
        weight: The factor of this term in the total.
        bias: Where b starts. By default at the value that suits the first batch best, since backbones and
            tasks differ widely in their range of scores. The paper starts at −10, with τ = 0.1.
    """

    def __init__(self, weight: float = 1.0, bias: float | None = None) -> None:
        super().__init__(weight)
        self.bias, self.started = nn.Parameter(torch.tensor(float(bias or 0))), bias is not None

    def rows(self, step: Step) -> Tensor:
        logits = step.scores / step.temperature
        if not self.started:
            self.bias.data.copy_(_best_bias(logits.detach(), step.positive))
            self.started = True
        logits = logits + self.bias
        return -logsigmoid(logits.where(step.positive, -logits)).sum(dim=1)

    def get_extra_state(self) -> Any:
        return self.started

    def set_extra_state(self, state: Any) -> None:
        self.started = state


def _best_bias(logits: Tensor, positive: Tensor) -> Tensor:
    """The loss is lowest where the probabilities add up to the number of positives. Found by bisection."""
    low, high = -logits.max() - 20, -logits.min() + 20
    for _ in range(30):
        middle = (low + high) / 2
        over = (logits + middle).sigmoid().sum() > positive.sum()
        low, high = low.where(over, middle), middle.where(over, high)
    return middle
