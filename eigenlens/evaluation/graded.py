"""The measures that look past one cut-off: average precision, reciprocal rank and nDCG."""

import torch
from torch import Tensor

NDCG_DEPTH = 10


def graded(ranks: Tensor, relevant: Tensor, copies: Tensor) -> Tensor:
    """(3, Q) each query's average precision, reciprocal rank and nDCG@10, from 0 to 1, as trec_eval has them.

    Args:
        ranks: (Q, A) of its answers, ascending, and infinite where there is none.
        relevant: (Q,) how many answers it has, even if some cannot be retrieved.
        copies: (Q,) wrong copies of its best answer, which takes each of their places equally often.
    """
    ranks, places = ranks.double(), torch.arange(1.0, max(NDCG_DEPTH, ranks.shape[1]) + 1).double()
    ideal = _discount(places).cumsum(0)[relevant.clamp(1, NDCG_DEPTH) - 1]
    reciprocal, gain = torch.zeros(2, len(ranks), dtype=torch.float64)
    for ahead in range(int(copies.max()) + 1):
        share, best = (ahead <= copies) / (copies.double() + 1), (ranks[:, 0] - ahead).clamp(min=1)
        reciprocal += share / best
        gain += share * _discount(best)
    precision = reciprocal + (places[1 : ranks.shape[1]] / ranks[:, 1:]).sum(dim=1)
    gain += _discount(ranks[:, 1:]).sum(dim=1)
    return torch.stack([precision / relevant.clamp(min=1), reciprocal, gain / ideal])


def _discount(ranks: Tensor) -> Tensor:
    return (ranks <= NDCG_DEPTH) / (ranks + 1).log2()
