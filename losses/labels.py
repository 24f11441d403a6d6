"""TASK-former's L_c: every modality's vector should tell what the picture shows."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid
from torch.nn.utils.rnn import pad_sequence

from eigenlens.core.errors import require
from eigenlens.losses.base import Context, Loss
from eigenlens.losses.step import Step


class AsymmetricLabels(Loss):
    """Multi-label classification of the sketch, text and image vectors by one head, with the asymmetric loss.

    With p the sigmoid and p' = max(p − margin, 0), a present label costs −(1 − p)^γ+ ln p and an absent
    one −p'^γ− ln(1 − p'). The value is the mean over labels and vectors.

    Args:
        weight: The factor of this term in the total.
        gamma_positive: γ+, which discounts present labels that are already found.
        gamma_negative: γ−, which discounts absent labels that are already rejected.
        margin: An absent label costs nothing below this probability.
        hidden: The width of the head.
    """

    needs = ("query_sketch", "query_text")
    labels: Tensor

    def __init__(
        self,
        weight: float = 0.1,
        gamma_positive: float = 1.0,
        gamma_negative: float = 4.0,
        margin: float = 0.05,
        hidden: int = 1024,
    ) -> None:
        super().__init__(weight)
        require(0 <= margin < 1, f"The label loss's margin must be at least 0 and below 1, not {margin}.")
        self.gammas, self.margin, self.hidden = (gamma_positive, gamma_negative), margin, hidden

    def lacks(self, context: Context) -> str | None:
        return None if any(sample.labels for sample in context.samples) else "there are no labels"

    def build(self, context: Context) -> None:
        self.classes = sorted({label for sample in context.samples for label in sample.labels})
        number = {label: at for at, label in enumerate(self.classes, 1)}  # 0 pads
        rows = [torch.tensor([0, *(number[label] for label in sample.labels)]) for sample in context.samples]
        self.register_buffer("labels", pad_sequence(rows, batch_first=True), persistent=False)
        self.head = nn.Sequential(
            nn.Linear(context.width, self.hidden), nn.ReLU(), nn.Linear(self.hidden, len(self.classes))
        )

    def terms(self, logits: Tensor, present: Tensor) -> Tensor:
        """The loss of each logit, given whether its label is present."""
        positive, negative = self.gammas
        shifted = (logits.sigmoid() - self.margin).clamp(1e-8, 1 - 1e-6)
        missed = -(-logits).sigmoid().clamp(min=1e-8).pow(positive) * logsigmoid(logits)
        return torch.where(present, missed, -shifted.pow(negative) * torch.log1p(-shifted))

    def forward(self, step: Step) -> Tensor:
        vectors = torch.stack([step.extras["query_sketch"], step.extras["query_text"], step.own_targets])
        present = vectors.new_zeros(len(step.ids), 1 + len(self.classes), dtype=torch.bool)
        present = present.scatter(1, self.labels[step.ids], True)[:, 1:]
        logits = self.head(vectors * vectors.shape[-1] ** 0.5)
        return step.mean_of_given(self.terms(logits, present).mean(dim=2), vectors)
