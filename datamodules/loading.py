"""From records to batches. A batch depends only on its number, so runs resume and shard exactly."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, DistributedSampler

from eigenlens.core.batches import Consumer, EvalBatch, Inputs, Readers, Rows, Side, TrainBatch
from eigenlens.core.records import Item, Sample, Split

Augment = Callable[[Sample, np.random.Generator], Sample]


class Process(NamedTuple):
    """This process among those that share a run."""

    rank: int = 0
    total: int = 1


class Numbers(DistributedSampler[int]):
    """Consecutive batch numbers. Being a ``DistributedSampler`` keeps Lightning from sharding it again."""

    def __init__(self, length: int, start: Callable[[], int] = int) -> None:
        self.length, self.start = length, start

    def __iter__(self) -> Iterator[int]:
        start = self.start()
        return iter(range(start, start + self.length))

    def __len__(self) -> int:
        return self.length


def _read(readers: Readers, items: Sequence[Item]) -> Inputs:
    return {name: read(items) for name, read in readers.items()}


class TrainBatches(Dataset[TrainBatch]):
    """An endless stream of full batches, reshuffled each epoch.

    Every epoch shows every sample; its last batch is topped up from its first. The batch is the
    global one, of which each process reads its share. Samples come in runs of ``together`` from one subset.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        batch_size: int,
        seed: int,
        augment: Augment | None,
        model: Consumer,
        process: Process,
        together: int = 1,
    ) -> None:
        self.together = together
        self.samples, self.seed, self.augment, self.process = samples, seed, augment, process
        self.size = min(batch_size, len(samples))
        self.per_epoch = ceil(len(samples) / self.size)
        self.queries, self.targets = model.readers("query"), model.readers("target")
        self.chunk_size, self.decoy_parts = model.chunk_size, model.decoy_parts
        self._shuffled = -1, np.empty(0, int)

    def __getitem__(self, number: int) -> TrainBatch:
        epoch, slot = divmod(number, self.per_epoch)
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, self._order(np.random.default_rng([self.seed, 0, epoch]))
        ids = self._shuffled[1].take(range(slot * self.size, (slot + 1) * self.size), mode="wrap")
        rng = np.random.default_rng([self.seed, 1, number])
        seed = int(rng.integers(2**62))
        stored = [self.samples[index] for index in ids]
        samples = [self.augment(sample, rng) for sample in stored] if self.augment else stored
        queries, targets = [s.query for s in samples], [s.target for s in samples]
        targets += [negative for sample in samples for negative in sample.negatives]
        decoys = {part: self._rows(self.queries, swap_part(queries, part)) for part in self.decoy_parts}
        return TrainBatch(
            self._rows(self.queries, queries),
            self._rows(self.targets, targets),
            decoys,
            positives([sample.query for sample in stored], targets),
            torch.from_numpy(ids),
            number,
            seed,
        )

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(len(self.samples))
        if self.together == 1:
            return order
        order = np.array(sorted(order, key=lambda at: self.samples[at].subset))
        *runs, rest = np.split(order, range(self.together, len(order), self.together))
        return np.concatenate([*(runs[at] for at in rng.permutation(len(runs))), rest])

    def _rows(self, readers: Readers, items: list[Item]) -> Rows:
        share = ceil(len(items) / self.process.total)
        mine = [items[(self.process.rank * share + at) % len(items)] for at in range(share)]
        if self.chunk_size is None:
            return Rows([_read(readers, mine)], None, len(items))
        distinct = sorted(dict.fromkeys(mine), key=_length)
        places = {item: place for place, item in enumerate(distinct)}
        starts = range(0, len(distinct), self.chunk_size)
        chunks = [_read(readers, distinct[at : at + self.chunk_size]) for at in starts]
        return Rows(chunks, torch.tensor([places[item] for item in mine]), len(items))


def _length(item: Item) -> tuple[bool, int]:
    return item.image is not None, len(item.text or "")


def swap_part(queries: Sequence[Item], part: str) -> list[Item]:
    """Give each query the ``part`` of the next query that has a different one."""
    runs = [(value, len(list(run))) for value, run in groupby(getattr(query, part) for query in queries)]
    values = [value for value, _ in runs]
    after_last = values[0] if values[0] != values[-1] else values[1 % len(values)]
    others = [
        other for other, run in zip([*values[1:], after_last], runs, strict=True) for _ in range(run[1])
    ]
    return [query._replace(**{part: other}) for query, other in zip(queries, others, strict=True)]


def positives(queries: Sequence[Item], targets: Sequence[Item]) -> torch.Tensor:
    """(B, M): whether any row of the batch pairs that query with that target."""

    def codes(items: Sequence[Item]) -> np.ndarray:
        seen: dict[Item, int] = {}
        return np.array([seen.setdefault(item, len(seen)) for item in items])

    query, target = codes(queries), codes(targets)
    paired = np.zeros((len(query), len(target)), bool)
    paired[query, target[: len(query)]] = True
    return torch.from_numpy(paired[query].take(target, axis=1))


class EvalBatches(Dataset[EvalBatch]):
    """Each distinct query and target of a split once. Whole batches are dealt out to the processes."""

    def __init__(self, split: Split, batch_size: int, model: Consumer, process: Process) -> None:
        sides: tuple[Side, Side] = "query", "target"
        self.readers = {side: model.readers(side) for side in sides}
        self.items = dict(zip(sides, split.distinct, strict=True))
        self.size = min(batch_size, model.chunk_size or batch_size)
        starts = [(side, at) for side in sides for at in range(0, len(self.items[side]), self.size)]
        # All processes must take equally many steps. A batch that is repeated for that counts once.
        turns = range(ceil(len(starts) / process.total))
        self.starts = [starts[(turn * process.total + process.rank) % len(starts)] for turn in turns]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, number: int) -> EvalBatch:
        side, start = self.starts[number]
        return EvalBatch(side, start, _read(self.readers[side], self.items[side][start : start + self.size]))
