"""An exponential moving average of the trained weights, which is what gets evaluated and saved."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn


class EMA(Callback):
    """It is bias-corrected like Adam's moments, so a short run is not pulled back to its starting weights.

    A checkpoint's ``state_dict`` holds the average, and this callback's state the live weights for resuming.

    Args:
        ema_decay: The share of the average that each step keeps.
    """

    def __init__(self, ema_decay: float = 0.995) -> None:
        self.ema_decay = ema_decay
        self._weights: dict[str, nn.Parameter] = {}
        self._spare: dict[str, Tensor] = {}
        """The average while the model has the live weights, and the other way round."""
        self._swapped = False
        self._updates = self._step = 0

    @torch.no_grad()
    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        live, self._step = self._spare, trainer.global_step
        self._weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self._spare = {name: weight.detach().clone() for name, weight in self._weights.items()}
        for name, weight in live.items():
            self._weights[name].copy_(weight)

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step > self._step:  # not while gradients accumulate
            self._step, self._updates = trainer.global_step, self._updates + 1
            share = (1 - self.ema_decay) / (1 - self.ema_decay**self._updates)
            torch._foreach_lerp_(list(self._spare.values()), list(self._weights.values()), share)

    @torch.no_grad()
    def _swap(self) -> None:
        for name, weight in self._weights.items():
            kept = weight.clone()
            weight.copy_(self._spare[name])
            self._spare[name].copy_(kept)
        self._swapped = not self._swapped

    def on_validation_start(self, *_: Any) -> None:
        self._swap()

    def on_validation_end(self, *_: Any) -> None:
        self._swap()

    def on_fit_end(self, *_: Any) -> None:
        self._swap()
        self._weights, self._spare, self._swapped, self._updates = {}, {}, False, 0

    def state_dict(self) -> dict[str, Any]:
        live = self._spare if self._swapped else {name: x.detach() for name, x in self._weights.items()}
        return {"live": live, "updates": self._updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._spare, self._updates = state_dict["live"], state_dict["updates"]

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self._weights and not self._swapped:
            checkpoint["state_dict"] |= self._spare
