"""The plugins of one training run, in the order in which they act."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from eigenlens.core.errors import require
from eigenlens.core.progress import note
from eigenlens.losses.base import Context, Loss, Perturbation, Plugin, Weigher
from eigenlens.losses.step import Step

LOWEST_TEMPERATURE = 0.005
"""A learned one stops here. SigLIP 2's own is 0.009."""


class Objective(nn.Module):
    """Perturbations change the embeddings, weighers judge the rows, and the losses are summed by weight.

    Args:
        losses: By name. One of weight 0 is left out, so that an ablation does not pay for it.
        weighers: By name. Their reliabilities multiply.
        perturbations: By name.
        temperature: τ, by which the losses divide the scores.
        learn_temperature: Train τ too, from that start.
    """

    def __init__(
        self,
        losses: Mapping[str, Loss],
        weighers: Mapping[str, Weigher] | None = None,
        perturbations: Mapping[str, Perturbation] | None = None,
        temperature: float = 0.07,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__()
        require(temperature > 0, f"The temperature must be above 0, not {temperature}.")
        self._given_losses = {name: loss for name, loss in losses.items() if loss.weight}
        self.losses: Any = nn.ModuleDict(self._given_losses)
        self.weighers: Any = nn.ModuleDict(weighers)
        self.perturbations: Any = nn.ModuleDict(perturbations)
        self._start = temperature
        self.log_temperature = (
            nn.Parameter(torch.tensor(math.log(temperature))) if learn_temperature else None
        )

    @property
    def temperature(self) -> float | Tensor:
        if self.log_temperature is None:
            return self._start
        return self.log_temperature.exp().clamp(min=min(LOWEST_TEMPERATURE, self._start / 2))

    def plugins(self) -> list[Plugin]:
        """With those that other plugins hold."""
        return [part for part in self.modules() if isinstance(part, Plugin)]

    def needs(self) -> set[str]:
        return {need for plugin in self.plugins() for need in plugin.needs}

    def build(self, context: Context, offers: Collection[str]) -> None:
        """Check the plugins against the model and the data, and let them create their state."""
        self.losses = nn.ModuleDict(self._given_losses)
        for plugin in self.plugins():
            lacking = ", ".join(sorted(set(plugin.needs) - set(offers)))
            require(
                not lacking,
                f"{type(plugin).__name__} needs {lacking}, which this model does not offer. "
                f"It offers: {', '.join(sorted(offers))}.",
            )
        for name, loss in self._given_losses.items():
            if (reason := loss.lacks(context)) is not None:
                del self.losses[name]
                if reason:
                    note(f"The loss term `{name}` is left out: {reason}.")
        require(self.losses, "There is no loss to train with. List one under model.losses.")
        for name, weigher in self.weighers.items():
            if not any(loss.heeds(weigher) for loss in self.losses.values()):
                note(f"The weigher `{name}` changes nothing, since none of these losses reads it.")
        for plugin in self.plugins():
            plugin.build(context)

    def perturb(self, vectors: Tensor) -> Tensor:
        for plugin in self.plugins():
            vectors = plugin(vectors) if isinstance(plugin, Perturbation) else vectors
        return vectors

    def forward(self, step: Step) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and each term before its weight."""
        with torch.no_grad():
            for weigher in self.weighers.values():
                reliability = weigher(step).to(step.scores.dtype)
                step.reliability = step.reliability * reliability
                if weigher.weighs_rows:
                    step.weights = step.weights * reliability
        terms = {name: loss(step) for name, loss in self.losses.items()}
        total: Any = sum(self.losses[name].weight * term for name, term in terms.items())
        return total, terms
