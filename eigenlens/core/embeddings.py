"""A batch of embedded items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True)
class Embeddings:
    """One unit vector per item, and whatever else the module needs to score them.

    Every extra has one row per item. Token extras are (N, L, ...), padded with zeros along L.
    """

    vectors: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Tensor | slice) -> "Embeddings":
        # Unlike plain indexing, `index_select` sums the gradients of repeated rows in a fixed order.
        return self.map(lambda x: x[rows] if isinstance(rows, slice) else x.index_select(0, rows))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Embeddings":
        return Embeddings(function(self.vectors), {name: function(x) for name, x in self.extras.items()})

    @staticmethod
    def cat(parts: Sequence["Embeddings"]) -> "Embeddings":
        if len(parts) == 1:
            return parts[0]
        extras = {name: _cat_padded([part.extras[name] for part in parts]) for name in parts[0].extras}
        return Embeddings(torch.cat([part.vectors for part in parts]), extras)


def pad_tokens(tensor: Tensor, length: int) -> Tensor:
    """Lengthen (N, L, ...) to (N, length, ...) with zeros."""
    missing = length - tensor.shape[1]
    return pad(tensor, [0, 0] * (tensor.ndim - 2) + [0, missing]) if missing else tensor


def _cat_padded(tensors: list[Tensor]) -> Tensor:
    longest = max(tensor.shape[1] for tensor in tensors)
    return torch.cat([pad_tokens(tensor, longest) for tensor in tensors])
