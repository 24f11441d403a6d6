"""The size of the model and how fast it ran."""

import time
from typing import Any

from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback


class Speed(RunCallback):
    """Measures what ``results.json`` lists under ``speed``. Filling the cache is not counted."""

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self._rows, self._seconds, self._since = 0, 0.0, 0.0

    def _restart(self) -> None:
        self._since = time.perf_counter()

    def on_train_start(self, *_: Any) -> None:
        self._restart()

    def on_train_epoch_start(self, *_: Any) -> None:
        self._restart()

    def on_validation_end(self, *_: Any) -> None:
        self._restart()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        self._rows += len(batch.ids)
        self._seconds += time.perf_counter() - self._since
        self.figures["train_rows_per_second"] = self._rows / self._seconds
        self._restart()

    def on_test_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, *_: Any) -> None:
        for side, items in batch.split.distinct.items() if batch.cache else ():
            self.retriever.fill_cache(side, items.copy)
        self._restart()

    def on_test_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        sizes = [(weight.numel() / 1e6, weight.requires_grad) for weight in module.parameters()]
        self.figures["queries_per_second"] = len(batch.split.distinct["query"]) / (
            time.perf_counter() - self._since
        )
        self.figures["million_parameters"] = sum(size for size, _ in sizes)
        self.figures["million_trained_parameters"] = sum(size for size, trained in sizes if trained)
