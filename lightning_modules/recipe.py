"""How every module is optimised: AdamW and its schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from eigenlens.core.errors import require


@dataclass
class Recipe:
    """The optimisation settings.

    Args:
        lr: The learning rate of new parameters.
        backbone_lr: The learning rate of pretrained parameters.
        rates: Other rates for named parts of the module, such as ``graph`` or ``losses.caption``.
        weight_decay: AdamW's decay, for matrices only.
        warmup_steps: The rate rises over this many steps.
        schedule: After the warm-up the rate stays constant, or falls to zero (linear or cosine).
            ``one_cycle`` is torch's, from a hundredth of the rate, and also cycles Adam's first beta.
        average: The decay of the exponential moving average of the weights, which is what gets evaluated and
            saved. 0 turns it off.
        chunk_size: Turns gradient caching on: only this many rows keep their activations at once, at
            the price of a second forward pass. The gradients stay those of the whole batch.
        warmup_epochs: Adds that many epochs to the warm-up.
        betas: AdamW's.
        eps: AdamW's.
        warmup_limit: The largest share of the run that the warm-up may take.
    """

    lr: float = 1e-3
    backbone_lr: float = 1e-5
    rates: dict[str, float] = field(default_factory=dict)
    weight_decay: float = 0.05
    warmup_steps: int = 0
    schedule: Literal["constant", "linear", "cosine", "one_cycle"] = "constant"
    average: float = 0.995
    chunk_size: int | None = None
    warmup_epochs: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    warmup_limit: float | None = None

    def __post_init__(self) -> None:
        for name in ("lr", "backbone_lr", "weight_decay", "warmup_steps", "warmup_epochs", "eps"):
            require(getattr(self, name) >= 0, f"recipe.{name} must be 0 or more, not {getattr(self, name)}.")
        require(0 <= self.average < 1, f"recipe.average must be at least 0 and below 1, not {self.average}.")
        require(all(0 <= beta < 1 for beta in self.betas), "recipe.betas must be at least 0 and below 1.")
        require(
            self.chunk_size is None or self.chunk_size > 0, "recipe.chunk_size must be 1 or more, or null."
        )

    def optimizer(self, owners: Sequence[nn.Module], fused: bool) -> torch.optim.AdamW:
        """For the trained parameters of ``owners``, whose parts ``rates`` names."""
        weights = {name: x for owner in owners for name, x in owner.named_parameters() if x.requires_grad}
        parts = {name for owner in owners for name, _ in owner.named_modules()} | set(weights) | {"graph"}
        unknown = ", ".join(
            name for name in self.rates if name not in parts and not name.startswith("losses.")
        )
        known = ", ".join(name for owner in owners for name, _ in owner.named_children())
        require(not unknown, f"recipe.rates names {unknown}, but the module has {known}.")
        rates = {"backbone": self.backbone_lr} | self.rates
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, weight in weights.items():
            part = max((part for part in rates if f"{name}.".startswith(f"{part}.")), key=len, default="")
            groups.setdefault((rates.get(part, self.lr), self.weight_decay * (weight.ndim > 1)), []).append(
                weight
            )
        settings = [
            {"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()
        ]
        return torch.optim.AdamW(settings, betas=self.betas, eps=self.eps, fused=fused)

    def scheduler(self, optimizer: torch.optim.Optimizer, steps: float, per_epoch: float) -> LRScheduler:
        warmup = self.warmup_steps + round(self.warmup_epochs * per_epoch)
        if self.warmup_limit is not None and 0 < steps < math.inf:
            warmup = min(warmup, int(self.warmup_limit * steps))
        if self.schedule == "one_cycle" and steps > 3:
            rates, share = (
                [group["lr"] for group in optimizer.param_groups],
                min(max(warmup, 2), steps - 1) / steps,
            )
            return OneCycleLR(optimizer, rates, int(steps), pct_start=share, div_factor=100)

        def factor(step: int) -> float:
            if step < warmup:
                return (step + 1) / warmup
            done = min(1, (step - warmup) / max(1, steps - warmup))
            return {"constant": 1, "linear": 1 - done}.get(self.schedule, (1 + math.cos(math.pi * done)) / 2)

        return LambdaLR(optimizer, factor)
