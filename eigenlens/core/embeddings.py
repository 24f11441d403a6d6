"""Batches of tensors: a tower's padded sequences, and a retriever's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor
from torch.nn.functional import normalize, pad


class Tokens(NamedTuple):
    """Padded sequences. In a tower's output, the first token is the pooled vector."""

    values: Tensor
    """(N, L, ...)"""
    lengths: Tensor
    """(N,)"""
    total: int
    """At least the sum of the lengths. Keeping it on the host spares a wait for the device."""
    taps: Tensor | None = None
    """(N, blocks, cells, width) in the output of an image tower that has them."""

    @classmethod
    def of(cls, values: Tensor, lengths: Tensor | None = None) -> Tokens:
        """Without ``lengths``, every sequence is full."""
        if lengths is not None:
            return cls(values, lengths, int(lengths.sum()))
        count, length = values.shape[:2]
        return cls(values, torch.full((count,), length, device=values.device), count * length)

    def followed_by(self, other: Tokens) -> Tokens:
        values = _cat_padded([self.values, other.values])
        return Tokens(values, torch.cat([self.lengths, other.lengths]), self.total + other.total)

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.values.shape[1], device=self.lengths.device) < self.lengths[:, None]

    @property
    def present(self) -> Tensor:
        """(N, 1), false where an optional part is absent."""
        return self.lengths[:, None] > 0

    @property
    def pooled(self) -> Tensor:
        """(N, width) unit vectors."""
        return normalize(self.values[:, 0].float(), dim=-1)


@dataclass(frozen=True)
class Embeddings:
    """One unit vector per item, and whatever else the module needs to score them.

    Every extra has one row per item. Token extras are (N, L, ...), padded with zeros along L.
    """

    vectors: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Tensor | slice) -> Embeddings:
        # Unlike plain indexing, `index_select` sums the gradients of repeated rows in a fixed order.
        return self.map(lambda x: x[rows] if isinstance(rows, slice) else x.index_select(0, rows))

    def map(self, function: Callable[[Tensor], Tensor]) -> Embeddings:
        return Embeddings(function(self.vectors), {name: function(x) for name, x in self.extras.items()})

    @staticmethod
    def cat(parts: Sequence[Embeddings]) -> Embeddings:
        if len(parts) == 1:
            return parts[0]
        extras = {name: _cat_padded([part.extras[name] for part in parts]) for name in parts[0].extras}
        return Embeddings(torch.cat([part.vectors for part in parts]), extras)


def to_device[T](batch: T, device: torch.device) -> T:
    return batch if device.type == "cpu" else apply_to_collection(batch, Tensor, lambda x: x.to(device))


def pad_tokens(tensor: Tensor, length: int) -> Tensor:
    """Lengthen (N, L, ...) to (N, length, ...) with zeros."""
    missing = length - tensor.shape[1]
    return pad(tensor, [0, 0] * (tensor.ndim - 2) + [0, missing]) if missing else tensor


def _cat_padded(tensors: list[Tensor]) -> Tensor:
    longest = max(tensor.shape[1] for tensor in tensors)
    return torch.cat([pad_tokens(tensor, longest) for tensor in tensors])
