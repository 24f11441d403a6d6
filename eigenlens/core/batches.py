"""What a DataModule hands to a LightningModule, and what it asks of one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from torch import Tensor

from eigenlens.core.records import Item

Side = Literal["query", "target"]

Inputs = dict[str, Any]
"""Some items as tensors: one entry per tower that reads them."""

Readers = Mapping[str, Callable[[Sequence[Item]], Any]]


class Rows(NamedTuple):
    """This process's share of one side of a batch, in the chunks that are embedded at once."""

    chunks: list[Inputs]
    inverse: Tensor | None
    """Each row's place in the chunks, if they hold the distinct rows in another order."""
    total: int
    """The number of rows over all processes."""


class TrainBatch(NamedTuple):
    """B queries and M targets. Target i belongs to query i; any beyond B are hard negatives."""

    queries: Rows
    targets: Rows
    decoys: dict[str, Rows]
    """The queries again, each with the named part taken from another sample."""
    positive: Tensor
    """(B, M): the target is a right answer to the query, as far as the noisy data says."""
    ids: Tensor
    """(B,): positions in the training set."""
    number: int
    """How many batches came before this one, over all epochs."""
    seed: int


class EvalBatch(NamedTuple):
    """Distinct items ``start, start + 1, ...`` of one side of a split."""

    side: Side
    start: int
    inputs: Inputs


class Consumer(Protocol):
    """The part of a LightningModule that a DataModule relies on."""

    @property
    def chunk_size(self) -> int | None:
        """The most rows to embed at once. Chunks are made of distinct rows of similar length."""

    @property
    def decoy_parts(self) -> Collection[str]:
        """The parts of a query for which some plugin wants decoys."""

    def readers(self, side: Side) -> Readers:
        """Functions that turn items into tensors. They may run in worker processes."""

    def fill_cache(self, side: Side, items: Collection[Item]) -> None:
        """Store the frozen features of ``items``, so that the readers serve them from the cache."""
