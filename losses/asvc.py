"""RankVR's ASVC module: soft labels whose confidence follows each row's value."""

import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.losses.base import Loss
from eigenlens.losses.step import Step


class KCL(Loss):
    """KL(y ‖ p), where y gives the own target the row's value Â = 1 − (1 − R)^(w + σ).

    R is the row's potential and w its reliability, which is 1 without a weigher. The negatives share
    1 − Â evenly. Rows count equally, since w already acts through Â.

    Args:
        weight: λ2, the factor of this term in the total.
        sigma: σ, the exponent of a row that is not trusted at all.
    """

    def __init__(self, weight: float = 0.1, sigma: float = 1.0) -> None:
        super().__init__(weight)
        require(sigma >= 0, f"KCL's sigma must be 0 or more, not {sigma}.")
        self.sigma = sigma

    def forward(self, step: Step) -> Tensor:
        negative = ~step.positive
        count = negative.sum(dim=1)
        value = (1 - (1 - step.potential) ** (step.reliability + self.sigma)).where(count > 0, 1)
        step.signals["value"] = value
        labels = torch.where(step.own, value[:, None], negative * ((1 - value) / count.clamp(min=1))[:, None])
        return (torch.xlogy(labels, labels) - labels * step.log_probs).sum(dim=1).mean()
