"""The DataLoaders that Lightning iterates over."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler

from eigenlens.core.records import Split
from eigenlens.datamodules.loading.batches import TrainBatches
from eigenlens.datamodules.loading.packing import pack, size_of

PREFETCH_BYTES = 8 * 2**30
"""The most that a machine's batches take while they wait, going by the first one's size."""
LARGE = 10**6
"""Rows. See ``Wiring``."""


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
    gpus = batches.collation.gpus
    if workers is None:
        workers = max(0, min(8, (os.cpu_count() or 1) // gpus - 1)) if gpus else 0
    # Besides those that wait, one batch is in use and one is being copied.
    ahead = PREFETCH_BYTES // max(1, gpus) // size_of(batches[start()]) - 2 if workers else 0
    workers = max(0, min(workers, ahead))
    return DataLoader(
        batches,
        batch_size=None,
        sampler=BatchNumbers(len(batches), start),
        collate_fn=pack if workers else _unchanged,
        num_workers=workers,
        multiprocessing_context=_start_method() if workers else None,
        prefetch_factor=min(2, ahead // workers) if workers else None,
        pin_memory=gpus > 0 and workers > 0,
        persistent_workers=workers > 0 and len(batches.samples) <= LARGE,  # new ones see a cache filled late
    )


def _start_method() -> str:
    """Only forked workers share the rows' arrays, and need no ``__main__`` guard in the user's script."""
    method = multiprocessing.get_start_method()
    return "fork" if method == "forkserver" and sys.platform == "linux" else method


def evaluation_loader(batch: EvalBatch) -> DataLoader[Any]:
    return DataLoader([batch], batch_size=None, sampler=BatchNumbers(1), collate_fn=_unchanged)  # type: ignore[arg-type]


def _unchanged(batch: Any) -> Any:
    return batch
