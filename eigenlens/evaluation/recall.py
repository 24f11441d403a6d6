"""Recall at K."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric


def hits(ranks: Tensor, copies: Tensor, ks: Sequence[int]) -> Tensor:
    """(Q, len(ks)) the chance that each query's answer is among the first K."""
    ranks = ranks.double()[:, None]
    places = 1 + copies.to(ranks)[:, None]
    return ((ranks.new_tensor(ks) - ranks + places) / places).clamp(0, 1)


class RecallAtK(Metric):
    """The percentage of queries with a right answer among the first K, for each K.

    An answer that ties with copies of itself takes each of their places equally often.
    """

    higher_is_better = True
    full_state_update = False
    hits: Tensor
    total: Tensor

    def __init__(self, ks: Sequence[int]) -> None:
        super().__init__(sync_on_compute=False)
        self.ks = tuple(ks)
        self.add_state("hits", torch.zeros(len(ks), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, ranks: Tensor, copies: Tensor | None = None) -> None:
        """``ranks`` count the answer behind its ``copies``, which are not answers themselves."""
        ranks = ranks.to(self.hits.device)
        self.hits += hits(ranks, torch.zeros_like(ranks) if copies is None else copies, self.ks).sum(dim=0)
        self.total += len(ranks)

    def compute(self) -> Tensor:
        return 100 * self.hits / self.total
