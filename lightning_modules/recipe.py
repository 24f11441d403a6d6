"""How every module is optimised: AdamW, its schedule, and the moving average of the weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from eigenlens.core.errors import require


@dataclass
class Recipe:
    """The optimisation settings.

    Args:
        lr: The learning rate of new parameters.
        backbone_lr: The learning rate of pretrained parameters.
        rates: Other rates for named parts of the module, such as ``graph`` or ``losses.caption``.
        weight_decay: AdamW's decay, for matrices only.
        warmup_steps: The rate rises linearly over this many steps.
        schedule: After the warm-up the rate stays constant, or falls to zero (linear or cosine).
        average: The decay of the moving average of the weights, which is what gets evaluated and saved.
            0 turns it off.
        chunk_size: Turns gradient caching on: only this many rows keep their activations at once, at
            the price of a second forward pass. The gradients stay those of the whole batch.
    """

    lr: float = 1e-3
    backbone_lr: float = 1e-5
    rates: dict[str, float] = field(default_factory=dict)
    weight_decay: float = 0.05
    warmup_steps: int = 0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    average: float = 0.995
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("lr", "backbone_lr", "weight_decay", "warmup_steps"):
            require(getattr(self, name) >= 0, f"recipe.{name} must be 0 or more, not {getattr(self, name)}.")
        require(0 <= self.average < 1, f"recipe.average must be at least 0 and below 1, not {self.average}.")
        require(
            self.chunk_size is None or self.chunk_size > 0, "recipe.chunk_size must be 1 or more, or null."
        )

    def optimizer(self, parameters: Mapping[str, nn.Parameter], fused: bool) -> torch.optim.AdamW:
        rates = {"backbone": self.backbone_lr} | self.rates
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in parameters.items():
            part = max((part for part in rates if f"{name}.".startswith(f"{part}.")), key=len, default="")
            lr = rates.get(part, self.lr)
            groups.setdefault((lr, self.weight_decay if parameter.ndim > 1 else 0), []).append(parameter)
        settings = [
            {"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()
        ]
        return torch.optim.AdamW(settings, fused=fused)

    def scheduler(self, optimizer: torch.optim.Optimizer, steps: float) -> LambdaLR:
        def factor(step: int) -> float:
            if step < self.warmup_steps:
                return (step + 1) / self.warmup_steps
            done = min(1, (step - self.warmup_steps) / max(1, steps - self.warmup_steps))
            falls = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
            return falls[self.schedule]

        return LambdaLR(optimizer, factor)


class WeightAverage:
    """A moving average of the trained parameters only.

    It is bias-corrected like Adam's moments, so a short run is not pulled back to its starting weights.
    """

    def __init__(self, decay: float, parameters: Mapping[str, nn.Parameter]) -> None:
        self.decay, self.parameters = decay, parameters
        self.other: dict[str, Tensor] = {name: p.detach().clone() for name, p in parameters.items()}
        """The set of weights that is not in the model now."""
        self.in_model = False

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Take in the weights after optimiser step number ``steps``, counted from 1."""
        share = (1 - self.decay) / (1 - self.decay**steps)
        torch._foreach_lerp_(list(self.other.values()), list(self.parameters.values()), share)

    @torch.no_grad()
    def put_in_model(self, wanted: bool) -> None:
        """Give the model the averaged weights, or the live ones back."""
        if wanted != self.in_model:
            for name, parameter in self.parameters.items():
                kept = parameter.clone()
                parameter.copy_(self.other[name])
                self.other[name].copy_(kept)
            self.in_model = wanted
