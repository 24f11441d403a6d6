"""Photos of one product should find one another."""

from torch import Tensor

from eigenlens.core.samples import Samples
from eigenlens.losses.base import Context, Loss, Weigher
from eigenlens.losses.step import MASKED, Step


class PhotoToPhoto(Loss):
    """The supervised contrastive loss among the targets: each retrieves the other pictures of its group.

    The batch then has one further picture of each row's group. Without groups the term is left out.
    """

    needs = ("siblings",)

    def lacks(self, context: Context) -> str | None:
        samples = context.samples if isinstance(context.samples, Samples) else Samples.of(context.samples)
        if not samples.group.any():
            return ""
        return None if samples.siblings().any() else "no group has two pictures"

    def heeds(self, weigher: Weigher) -> bool:
        """A row's text may be wrong, but this term reads none."""
        return False

    def forward(self, step: Step) -> Tensor:
        siblings = step.extras["siblings"]
        logits = step.own_targets @ step.targets.T / step.temperature
        log_probs = logits.masked_fill(step.positive & ~siblings, MASKED).log_softmax(dim=1)
        count = siblings.sum(dim=1)
        return -((log_probs * siblings).sum(dim=1) / count.clamp(min=1)).sum() / (count > 0).sum().clamp(
            min=1
        )
