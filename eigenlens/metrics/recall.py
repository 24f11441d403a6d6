"""Recall at K."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric


class RecallAtK(Metric):
    """The percentage of queries with a right answer among the first K, for each K.

    Under DDP each process updates it with its own queries' ranks.
    """

    higher_is_better = True
    full_state_update = False
    hits: Tensor
    total: Tensor

    def __init__(self, ks: Sequence[int]) -> None:
        super().__init__()
        self.ks = tuple(ks)
        self.add_state("hits", torch.zeros(len(ks), dtype=torch.long), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, ranks: Tensor) -> None:
        self.hits += (ranks[:, None] <= ranks.new_tensor(self.ks)).sum(dim=0)
        self.total += len(ranks)

    def compute(self) -> Tensor:
        return 100 * self.hits.cpu().double() / self.total.cpu()
