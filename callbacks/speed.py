"""The size of the model and how fast it ran."""

import time
from typing import Any

from lightning import Callback, Trainer


class Speed(Callback):
    """Measures what ``results.json`` lists under ``speed``. Filling the cache is not counted."""

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self._rows, self._seconds, self._since = 0, 0.0, 0.0

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        now = time.perf_counter()
        self._rows, self._seconds, self._since = (
            self._rows + len(batch.ids),
            self._seconds + now - self._since,
            now,
        )
        self.figures["train_rows_per_second"] = self._rows / self._seconds

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._since = time.perf_counter()

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        self._since = time.perf_counter()

    def on_test_end(self, trainer: Any, module: Any) -> None:
        queries = len(trainer.datamodule.current_split.distinct[0])
        self.figures["queries_per_second"] = queries / (time.perf_counter() - self._since)
        self.figures["million_parameters"] = sum(p.numel() for p in module.parameters()) / 1e6
        self.figures["million_trained_parameters"] = (
            sum(p.numel() for p in module.trained_parameters().values()) / 1e6
        )
