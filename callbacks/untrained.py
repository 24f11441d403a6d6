"""Scoring the model before it trains."""

from collections.abc import Callable, Sequence

from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback
from eigenlens.callbacks.history import History
from eigenlens.evaluation import Result


class Untrained(RunCallback):
    """It scores the starting weights also in a resumed run, since a checkpoint is loaded later.

    Args:
        prepare: The module's method of that name, which puts it on its device.
        splits: Their names.
    """

    def __init__(self, prepare: Callable[..., object], splits: Sequence[str]) -> None:
        self.prepare, self.splits = prepare, splits
        self.results: dict[str, Result] = {}

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        super().setup(trainer, module, stage)
        if stage == "fit":
            self.prepare(self.data.samples, self.data.parts, self.data.cache)
            self.results = {name: self.evaluate(trainer, name) for name in self.splits}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        for logger in trainer.loggers if "val" in self.results and not trainer.global_step else ():
            if not isinstance(logger, History):  # whose row 0 is the first step's
                logger.log_metrics(self.results["val"].metrics, 0)
