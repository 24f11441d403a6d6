"""RankVR's ASVC module: soft labels whose confidence follows each row's value."""

from typing import Literal

import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.losses.base import Loss, Weigher
from eigenlens.losses.step import Step


class KCL(Loss):
    """KL(y ‖ p), where y gives the own target the row's value Â = 1 − (1 − R)^(w + σ).

    R is the row's potential and w its reliability, which is 1 without a weigher. Rows count equally, since w
    already acts through Â.

    Args:
        weight: λ2, the factor of this term in the total.
        sigma: σ, the exponent of a row that is not trusted at all.
        negatives: How the negatives share 1 − Â: in ``proportional`` shares to p, or ``even`` ones as in the
            paper. Even shares ask a row to find all its negatives equally alike. That makes it less sure,
            which lowers Â, so with a large weight or batch the model collapses.
    """

    def __init__(
        self,
        weight: float = 0.1,
        sigma: float = 1.0,
        negatives: Literal["proportional", "even"] = "proportional",
    ) -> None:
        super().__init__(weight)
        require(sigma >= 0, f"KCL's sigma must be 0 or more, not {sigma}.")
        self.sigma, self.negatives = sigma, negatives

    def heeds(self, weigher: Weigher) -> bool:
        return True

    def forward(self, step: Step) -> Tensor:
        negative = ~step.positive
        value = (1 - (1 - step.potential) ** (step.reliability + self.sigma)).where(negative.any(dim=1), 1)
        step.signals["value"] = value
        liking = step.log_probs.detach() * (self.negatives == "proportional")
        shares = liking.masked_fill(step.positive, torch.finfo(liking.dtype).min).softmax(dim=1) * negative
        labels = torch.where(step.own, value[:, None], shares * (1 - value[:, None]))
        return (torch.xlogy(labels, labels) - labels * step.log_probs).sum(dim=1).mean()
