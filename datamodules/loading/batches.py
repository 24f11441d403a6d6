"""From samples to batches. A batch depends only on its number, so runs resume and shard exactly."""

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from eigenlens.core.processes import ALONE, Process
from eigenlens.core.records import Item, Sample
from eigenlens.core.samples import Samples
from eigenlens.models import Collator
from eigenlens.models.inputs import Inputs

Augment = Callable[[Sample, np.random.Generator], Sample]


class Collation(NamedTuple):
    """How a model wants its batches."""

    queries: Collator
    targets: Collator
    chunk_size: int | None = None
    """The most rows to embed at once. Chunks are made of distinct rows of similar length."""
    decoys: Collection[str] = ()
    """The parts of a query for which some plugin wants decoys."""
    siblings: bool = False
    """Add a further picture of each row's group to the targets."""
    process: Process = ALONE
    gpus: int = 0
    """How many this machine trains on."""


class Rows(NamedTuple):
    """This process's share of one side of a batch, in the chunks that are embedded at once."""

    chunks: list[Inputs]
    inverse: Tensor | None
    """Each row's place in the chunks, if they hold the distinct rows in another order."""
    total: int
    """The number of rows over all processes."""


class TrainBatch(NamedTuple):
    """B queries and M targets. Target i belongs to query i; any beyond B are siblings or hard negatives."""

    queries: Rows
    targets: Rows
    decoys: dict[str, Rows]
    """The queries again, each with the named part taken from another sample."""
    positive: Tensor
    """(B, M): the target is a right answer to the query, as far as the noisy data says."""
    siblings: Tensor | None
    """(B, M): the target is another picture of the row's group."""
    ids: Tensor
    """(B,): positions in the training set."""
    number: int
    """How many batches came before this one, over all epochs."""
    seed: int


class TrainBatches(Dataset[TrainBatch]):
    """An endless stream of full batches, reshuffled each epoch. Its length is that of one epoch.

    Every epoch shows every sample; its last batch is topped up from its first. The batch is the
    global one, of which each process reads its share. Samples come in runs of ``together`` from one subset.
    """

    def __init__(
        self,
        samples: Samples,
        batch_size: int,
        seed: int,
        augment: Augment | None,
        collation: Collation,
        together: int = 1,
    ) -> None:
        self.samples, self.size = samples, min(batch_size, len(samples))
        self.seed, self.augment, self.collation, self.together = seed, augment, collation, together
        self._shuffled = -1, np.empty(0, int)
        self._siblings = _Siblings(samples) if collation.siblings else None

    def __len__(self) -> int:
        return ceil(len(self.samples) / self.size)

    def __getitem__(self, number: int) -> TrainBatch:
        epoch, slot = divmod(number, len(self))
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, self._order(np.random.default_rng([self.seed, 0, epoch]))
        ids = self._shuffled[1].take(range(slot * self.size, (slot + 1) * self.size), mode="wrap")
        rng = np.random.default_rng([self.seed, 1, number])
        seed, stored = int(rng.integers(2**62)), self.samples.take(ids)
        samples = [self.augment(sample, rng) for sample in stored] if self.augment else stored
        owners = samples + (self.samples.take(self._siblings.draw(ids, rng)) if self._siblings else [])
        queries = [sample.query for sample in samples]
        targets = [owner.target for owner in owners] + [
            wrong for sample in samples for wrong in sample.negatives
        ]
        groups = [owner.group for owner in owners] + [""] * (len(targets) - len(owners))
        positive, siblings = positives([sample.query for sample in stored], targets, groups)
        return TrainBatch(
            self._rows(self.collation.queries, queries),
            self._rows(self.collation.targets, targets),
            {
                part: self._rows(self.collation.queries, swap_part(queries, part))
                for part in self.collation.decoys
            },
            positive,
            siblings if self._siblings else None,
            torch.from_numpy(ids),
            number,
            seed,
        )

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(len(self.samples))
        if self.together == 1:
            return order
        order = order[self.samples.subset[order].argsort(kind="stable")]
        whole = (len(order) - 1) // self.together * self.together
        return np.concatenate(
            [rng.permutation(order[:whole].reshape(-1, self.together)).ravel(), order[whole:]]
        )

    def _rows(self, collate: Collator, items: list[Item]) -> Rows:
        mine, size = [items[at] for at in self.collation.process.share(len(items))], self.collation.chunk_size
        if size is None:
            return Rows([collate(mine)], None, len(items))
        distinct = sorted(
            dict.fromkeys(mine), key=lambda item: (item.image is not None, len(item.text or ""))
        )
        places = {item: place for place, item in enumerate(distinct)}
        chunks = [collate(distinct[at : at + size]) for at in range(0, len(distinct), size)]
        return Rows(chunks, torch.tensor([places[item] for item in mine]), len(items))


class _Siblings:
    """Finds, for a row, another row of its group with another picture."""

    def __init__(self, samples: Samples) -> None:
        self.keys = samples.group.astype(np.int64) << 32 | samples.contents("target")
        self.pictures, self.rows = np.unique(self.keys, return_index=True)

    def draw(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        groups, own = self.keys[ids] >> 32, self.pictures.searchsorted(self.keys[ids])
        first, end = (self.pictures.searchsorted((groups + step) << 32) for step in (0, 1))
        places = first + (own - first + 1 + rng.integers(np.maximum(end - first - 1, 1))) % (end - first)
        return self.rows[places[(groups > 0) & (end - first > 1)]]


def swap_part(queries: Sequence[Item], part: str) -> list[Item]:
    """Give each query the ``part`` of the next query that has a different one."""
    runs = [(value, len(list(run))) for value, run in groupby(getattr(query, part) for query in queries)]
    values = [value for value, _ in runs]
    after_last = values[0] if values[0] != values[-1] else values[1 % len(values)]
    others = [
        other for other, run in zip([*values[1:], after_last], runs, strict=True) for _ in range(run[1])
    ]
    return [query._replace(**{part: other}) for query, other in zip(queries, others, strict=True)]


def positives(
    queries: Sequence[Item], targets: Sequence[Item], groups: Sequence[str] = ()
) -> tuple[Tensor, Tensor]:
    """Which targets are right answers to which queries, and which are their rows' siblings: (B, M) each.

    A target is right if any row of the batch pairs the query with it, with a copy of it, or with its group.
    """

    def codes(values: Sequence[Hashable]) -> np.ndarray:
        seen: dict[Hashable, int] = {}
        return np.array([seen.setdefault(value, len(seen)) for value in values])

    def paired(target: np.ndarray) -> np.ndarray:
        pairs = np.zeros((len(query), len(target)), bool)
        pairs[query, target[: len(query)]] = True
        return pairs[query].take(target, axis=1)

    query, picture = (codes([item.by_content() for item in side]) for side in (queries, targets))
    right = paired(picture)
    if not any(groups):
        return torch.from_numpy(right), torch.zeros(right.shape, dtype=torch.bool)
    group = codes([name or at for at, name in enumerate(groups)])
    siblings = (group[: len(query), None] == group) & (picture[: len(query), None] != picture)
    return torch.from_numpy(right | paired(group)), torch.from_numpy(siblings)
