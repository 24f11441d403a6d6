"""Losses on the softmax of each query over the batch's targets."""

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
