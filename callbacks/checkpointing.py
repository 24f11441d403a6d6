"""Keeping ``checkpoints/last.ckpt`` current, and whole whatever happens."""

import time
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from eigenlens.callbacks.history import History
from eigenlens.callbacks.publishing import run_folder
from eigenlens.core.files import write_tensors

FORMAT = 1


class LastCheckpoint(Checkpoint):
    """Saves after every epoch, on SIGTERM, and every few minutes within a long epoch.

    Args:
        minutes: The most training time that a crash can lose.
    """

    def __init__(self, minutes: float = 10) -> None:
        self.minutes = minutes
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if trainer.is_last_batch or (index + 1) % trainer.accumulate_grad_batches:
            return  # the epoch's end saves anyway, and half-accumulated gradients cannot be saved
        due = trainer.received_sigterm or time.monotonic() - self._saved_at > 60 * self.minutes
        if trainer.strategy.reduce_boolean_decision(due, all=False):
            self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, History):  # with the metrics that Lightning has not handed over yet
                if pending := {
                    name: float(x) for name, x in trainer._logger_connector.metrics["log"].items()
                }:
                    logger.log_metrics({"epoch": trainer.current_epoch, **pending}, trainer.global_step - 1)
                logger.write()
        trainer.save_checkpoint(run_folder(trainer) / "checkpoints" / "last.ckpt", weights_only=False)
        self._saved_at = time.monotonic()


class StampedCheckpointIO(TorchCheckpointIO):
    """Writes every checkpoint atomically, with its format version and the run's settings as plain data."""

    def __init__(self, config: dict[str, Any], settings: dict[str, Any]) -> None:
        self.stamp = {"format": FORMAT, "config": config, "settings": settings}

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_tensors(Path(path), checkpoint | {"eigenlens": self.stamp})

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return super().load_checkpoint(path, weights_only=True)
