"""Keeping ``checkpoints/last.ckpt`` current, and whole whatever happens."""

import time
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from eigenlens.callbacks.history import History
from eigenlens.core.files import read_tensors, write_tensors
from eigenlens.storage.checkpoints import LAST


class LastCheckpoint(Checkpoint):
    """Saves after every epoch, on SIGTERM, and every few minutes within a long epoch.

    Args:
        minutes: The most training time that a crash can lose.
    """

    def __init__(self, minutes: float = 10) -> None:
        self.minutes = minutes
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if trainer.is_last_batch or (index + 1) % trainer.accumulate_grad_batches:
            return  # the epoch's end saves anyway, and half-accumulated gradients cannot be saved
        due = trainer.received_sigterm or time.monotonic() - self._saved_at > 60 * self.minutes
        if trainer.strategy.reduce_boolean_decision(due, all=False):
            self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, History):
                logger.write()
        trainer.save_checkpoint(Path(trainer.default_root_dir) / LAST, weights_only=False)
        self._saved_at = time.monotonic()


class RunCheckpointIO(TorchCheckpointIO):
    """Writes every checkpoint atomically, with the run's settings, and reads only plain data."""

    def __init__(self, config: dict[str, Any], settings: dict[str, Any]) -> None:
        self.run = {"config": config, "settings": settings}

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_tensors(Path(path), checkpoint | {"eigenlens": checkpoint["eigenlens"] | self.run})

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        """Training goes on from the last weights, even if others were chosen."""
        content = read_tensors(Path(path), "checkpoint", mapped=False)
        return content | {"state_dict": content["state_dict"] | content["eigenlens"].get("last", {})}
