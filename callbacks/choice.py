"""Choosing on val among the epochs, and among their blends with the starting weights (WiSE-FT)."""

from typing import Any, NamedTuple

from lightning import LightningModule, Trainer
from torch import Tensor

from eigenlens.callbacks.base import RunCallback
from eigenlens.evaluation import Result
from eigenlens.evaluation.intervals import LEAST_CLUSTERS, clusters, is_better, merit

BLENDS = (1.0, 0.75, 0.5, 0.25)
"""The trained weights' share."""


class Chosen(NamedTuple):
    epoch: int
    """From 1. The start is 0."""
    blend: float
    reason: str


class Choice(RunCallback):
    """Remembers the start and the best validated weights, for :meth:`choose`."""

    def __init__(self) -> None:
        self._start: dict[str, Tensor] = {}
        self._best: dict[str, Any] = {"merit": -1.0, "seen": 0}
        self._result: Result | None = None

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        super().setup(trainer, module, stage)
        if stage == "fit":
            self._start = self._weights()

    def _weights(self) -> dict[str, Tensor]:
        return {name: x.detach().cpu().clone() for name, x in self.retriever.trained_parameters().items()}

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._consider(outputs["result"], trainer.current_epoch + 1, trainer.global_step)

    def _consider(self, result: Result, epoch: int, step: int) -> None:
        if (found := merit(result)) > self._best["merit"]:
            self._best, self._result = {"merit": found, "epoch": epoch, "weights": self._weights()}, result
        self._best["seen"] = step

    def choose(self, trainer: Trainer, start: Result | None) -> tuple[Chosen, Result | None]:
        """After training, give the retriever the chosen weights. Returns them with their result on val.

        Args:
            trainer: The one that trained.
            start: The starting weights' result on val, if there is such a split.
        """
        self.retriever.to(trainer.strategy.root_device)
        if not start or clusters(start.asked)[1] < LEAST_CLUSTERS:
            self._load(0)
            reason = f"to show a gain, val needs at least {LEAST_CLUSTERS} pictures or groups. Add rows"
            return Chosen(0, 0.0, f"Kept the starting weights: {reason}."), start
        if self._best["seen"] != trainer.global_step:
            self._consider(last := self.evaluate(trainer, "val"), trainer.current_epoch, trainer.global_step)
            for logger in trainer.loggers:
                logger.log_metrics(last.metrics, trainer.global_step - 1)
        results = {}
        for blend in BLENDS:
            self._load(blend)
            results[blend] = self._result if blend == 1 and self._result else self.evaluate(trainer, "val")
        proven = [blend for blend in BLENDS if is_better(results[blend], start)]
        self._load(blend := max(proven, key=lambda blend: merit(results[blend]), default=0.0))
        if not blend:
            reason = "Kept the starting weights: on val, no trained ones beat them by more than chance."
            return Chosen(0, 0.0, reason), start
        mixed = f", blended {blend:.0%} to {1 - blend:.0%} with the starting weights" * (blend < 1)
        reason = f"Chosen on val: epoch {self._best['epoch']} of {trainer.current_epoch}{mixed}."
        return Chosen(self._best["epoch"], blend, reason), results[blend]

    def _load(self, blend: float) -> None:
        blended = {
            name: x.lerp(self._best["weights"][name], blend) if blend else x
            for name, x in self._start.items()
        }
        self.retriever.load_state_dict(blended, strict=False)

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best = state_dict
