"""Losses that contrast each query's right targets with the batch's other targets."""

import torch
from torch import Tensor

from eigenlens.losses.base import RowLoss
from eigenlens.losses.step import Step


class InfoNCE(RowLoss):
    """Cross-entropy against the row's own target: −ln p_ii."""

    def rows(self, step: Step) -> Tensor:
        return -step.log_probs.diagonal()


class RCL(RowLoss):
    """The robust contrastive loss, −Σ_{j≠i} ln(1 − p_ij).

    It only pushes negatives away, so a row whose target is wrong pulls weakly.
    """

    def rows(self, step: Step) -> Tensor:
        negatives = step.probs.masked_fill(step.positive, 0)
        return -torch.log1p(-negatives.clamp(max=1 - 1e-7)).sum(dim=1)


class SSC(RowLoss):
    """SA-GAT's supervised contrastive loss: −ln p averaged over all of an anchor's positives.

    Args:
        weight: The factor of this term in the total.
        symmetric: Take the targets as anchors too.
    """

    def __init__(self, weight: float = 1.0, symmetric: bool = True) -> None:
        super().__init__(weight, symmetric)

    def rows(self, step: Step) -> Tensor:
        log_probs = (step.scores / step.temperature).log_softmax(dim=1)
        return -(log_probs * step.positive).sum(dim=1) / step.positive.sum(dim=1)


class HardestHinge(RowLoss):
    """How far the hardest negative comes within a margin of the own target.

    Args:
        weight: The factor of this term in the total.
        symmetric: Take the targets as anchors too.
        margin: In units of the score. The temperature plays no part.
    """

    def __init__(self, weight: float = 1.0, symmetric: bool = True, margin: float = 0.2) -> None:
        super().__init__(weight, symmetric)
        self.margin = margin

    def rows(self, step: Step) -> Tensor:
        hardest = step.scores.masked_fill(step.positive, -torch.inf).amax(dim=1)
        return (self.margin + hardest - step.scores.diagonal()).relu()
