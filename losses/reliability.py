"""Weighers that turn one number per row into a reliability."""

import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.losses.base import Context, Weigher
from eigenlens.losses.step import Step


def z_score(values: Tensor) -> Tensor:
    """Standardised within the batch; 0 where the values differ by no more than rounding."""
    centred = values - values.mean()
    spread = centred.square().mean().sqrt()
    return torch.where(spread > 1e-7 + 1e-6 * values.abs().max(), centred / spread, 0)


class SignalWeigher(Weigher):
    """w = sigmoid(γ (z + offset)), where z is the batch z-score of a signal that is higher for sound rows.

    Args:
        gamma: γ, how sharply the reliability follows the z-score.
        offset: A row this many standard deviations below the batch's mean has reliability ½.
        memory: The weight that a sample's earlier z-scores keep at each new visit; 0 forgets them.
    """

    name: str
    history: Tensor

    def __init__(self, gamma: float = 3.0, offset: float = 0.0, memory: float = 0.0) -> None:
        super().__init__()
        require(gamma >= 0, f"gamma must be 0 or more, not {gamma}.")
        require(0 <= memory <= 1, f"memory must be from 0 to 1, not {memory}.")
        self.gamma, self.offset, self.memory = gamma, offset, memory

    def signal(self, step: Step) -> Tensor:
        raise NotImplementedError

    def build(self, context: Context) -> None:
        if self.memory:
            self.register_buffer(
                "history", torch.zeros(len(context.samples), 2)
            )  # decayed sum, decayed count

    def forward(self, step: Step) -> Tensor:
        z = z_score(self.signal(step))
        if self.memory:
            history = self.memory * self.history[step.ids] + torch.stack([z, torch.ones_like(z)], dim=1)
            self.history[step.ids] = history.to(self.history.dtype)
            z = history[:, 0] / history[:, 1]
        step.signals[self.name] = z
        return torch.sigmoid(self.gamma * (z + self.offset))


class Cosine(SignalWeigher):
    """Trusts a row by its score with its own target: the plain control for the spectral signals."""

    name = "cosine"

    def signal(self, step: Step) -> Tensor:
        return step.scores.diagonal()


class TextFit(SignalWeigher):
    """Trusts a row by how much better its text leads to the target than another row's text does.

    A wrong text leaves the reference and the target alike, so signals of the match alone miss it.
    """

    name = "text_fit"
    needs = ("score_with_other_text",)

    def signal(self, step: Step) -> Tensor:
        return step.scores.diagonal() - step.extras["score_with_other_text"]
