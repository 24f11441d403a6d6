"""The DataLoaders that Lightning iterates over."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler

from eigenlens.core.records import Split
from eigenlens.datamodules.loading.batches import TrainBatches


@dataclass
class EvalBatch:
    """A whole split. Retrieval metrics cannot be summed over batches, so it is evaluated in one step."""

    split: Split
    batch_size: int
    cache: bool


class BatchNumbers(DistributedSampler[int]):
    """Consecutive batch numbers. Being a ``DistributedSampler`` keeps Lightning from sharding it again."""

    def __init__(self, length: int, start: Callable[[], int] = int) -> None:
        self.length, self.start = length, start

    def __iter__(self) -> Iterator[int]:
        start = self.start()
        return iter(range(start, start + self.length))

    def __len__(self) -> int:
        return self.length


def training_loader(batches: TrainBatches, start: Callable[[], int], workers: int | None) -> DataLoader[Any]:
    """Each epoch goes on from the batch that ``start`` names."""
    on_gpu = batches.collation.gpus > 0
    if workers is None:
        workers = max(0, min(8, (os.cpu_count() or 1) // batches.collation.gpus - 1)) if on_gpu else 0
    return DataLoader(
        batches,
        batch_size=None,
        sampler=BatchNumbers(len(batches), start),
        collate_fn=_unchanged,
        num_workers=workers,
        pin_memory=on_gpu,
        persistent_workers=workers > 0,
    )


def evaluation_loader(batch: EvalBatch) -> DataLoader[Any]:
    return DataLoader([batch], batch_size=None, sampler=BatchNumbers(1), collate_fn=_unchanged)  # type: ignore[arg-type]


def _unchanged(batch: Any) -> Any:
    return batch
