"""The three kinds of plugin, in the order in which they act: perturbations, weighers and losses."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from eigenlens.core.errors import require
from eigenlens.core.records import Sample
from eigenlens.losses.step import Step


class Context(NamedTuple):
    """What a plugin may need to know before it creates parameters or per-sample state."""

    width: int
    """The length of an embedding."""
    samples: Sequence[Sample]
    """The training set after noise, which ``Step.ids`` indexes."""


class Plugin(nn.Module):
    """What the three kinds have in common."""

    needs: tuple[str, ...] = ()
    """What the model must offer, such as names in ``Step.extras``. One that lacks any refuses to start."""

    def build(self, context: Context) -> None:
        """Create any trainable head or buffer. Both are checkpointed. Called again only for other data."""

    def start_epoch(self, epoch: int) -> None:
        """Called before each training epoch, counted from 0."""


class Perturbation(Plugin):
    """Changes the batch's queries, and then its targets, before they are scored for all the losses."""

    needs: tuple[str, ...] = ("scores_from_vectors",)

    def forward(self, vectors: Tensor) -> Tensor:
        """(N, D) to (N, D)."""
        raise NotImplementedError


class Weigher(Plugin):
    """Judges each row of a batch, without gradients. Several weighers multiply."""

    weighs_rows: bool = True
    """Besides setting ``Step.reliability``, scale each row's term in the row losses."""

    def forward(self, step: Step) -> Tensor:
        """The reliability of each row, (B,) in [0, 1]."""
        raise NotImplementedError


class Loss(Plugin):
    """A term of the training objective.

    Args:
        weight: The factor of this term in the total.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        require(weight >= 0, f"A loss weight must be 0 or more, not {weight}.")
        self.weight = weight

    def lacks(self, context: Context) -> str | None:
        """What the data lacks for this term, which is then left out. The user is told, unless it is empty."""
        return None

    def heeds(self, weigher: Weigher) -> bool:
        """Whether that weigher can change this term."""
        return weigher.weighs_rows

    def forward(self, step: Step) -> Tensor:
        """The unweighted value of this term, a scalar."""
        raise NotImplementedError


class RowLoss(Loss):
    """A loss with one term per query, averaged with the row weights.

    Args:
        weight: The factor of this term in the total.
        symmetric: Average with the direction in which targets retrieve queries.
    """

    def __init__(self, weight: float = 1.0, symmetric: bool = False) -> None:
        super().__init__(weight)
        self.symmetric = symmetric

    def rows(self, step: Step) -> Tensor:
        """The terms (B,)."""
        raise NotImplementedError

    def forward(self, step: Step) -> Tensor:
        rows = self.rows(step)
        if self.symmetric:
            rows = (rows + self.rows(step.reversed)) / 2
        return step.mean(rows)
