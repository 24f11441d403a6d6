"""RankVR's GSCP module: the batch's effective rank, as a loss and as a judge of each pair."""

from typing import Literal

from torch import Tensor

from eigenlens.losses.base import Loss, Weigher
from eigenlens.losses.reliability import SignalWeigher
from eigenlens.losses.step import Step


class RankRegularizer(Loss):
    """L_rank: the effective rank of the batch's queries and targets, divided by their number.

    Args:
        weight: λ1, the factor of this term in the total.
    """

    def __init__(self, weight: float = 0.1) -> None:
        super().__init__(weight)

    def heeds(self, weigher: Weigher) -> bool:
        return False

    def forward(self, step: Step) -> Tensor:
        return step.spectrum.effective_rank() / (2 * len(step.queries))


class GSCP(SignalWeigher):
    """Trusts a pair less the more it adds to the batch's effective rank.

    The defaults are RankVR's, whose reliability acts only through KCL.

    Args:
        signal: ``delta`` is the paper's leave-one-out effective rank δ. ``iota`` is only the part ι
            that the query and its target share.
        gamma: γ, how sharply the reliability follows the signal's z-score in the batch.
        offset: A row this many standard deviations below the batch's mean has reliability ½.
        memory: The weight that a sample's earlier z-scores keep at each new visit; 0 forgets them.
        weighs_rows: Also scale each row's term in the row losses.
    """

    def __init__(
        self,
        signal: Literal["delta", "iota"] = "delta",
        gamma: float = 1.0,
        offset: float = 0.0,
        memory: float = 0.0,
        weighs_rows: bool = False,
    ) -> None:
        super().__init__(gamma, offset, memory)
        self.name, self.weighs_rows = signal, weighs_rows

    def signal(self, step: Step) -> Tensor:
        found = step.spectrum.leave_one_out() if self.name == "delta" else step.spectrum.interaction()
        return (found.mean() - found).to(step.scores.dtype).to(step.scores.device)
