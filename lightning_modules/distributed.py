"""Joining the embeddings that several processes computed."""

import torch
import torch.distributed as dist
from lightning import LightningModule
from torch import Tensor

from eigenlens.core.embeddings import Embeddings, pad_tokens


def gather_rows(module: LightningModule, local: Embeddings, total: int) -> Embeddings:
    """The first ``total`` rows over all processes, with gradients. Each process holds equally many."""
    if module.trainer.world_size == 1:
        return local

    def gather(tensor: Tensor) -> Tensor:
        gathered = module.trainer.strategy.all_gather(tensor.contiguous(), sync_grads=tensor.requires_grad)
        return gathered.flatten(0, 1)[:total]

    extras = {}
    for name, tensor in local.extras.items():
        longest = torch.tensor(tensor.shape[1], device=tensor.device)
        dist.all_reduce(longest, dist.ReduceOp.MAX)
        extras[name] = gather(pad_tokens(tensor, int(longest)))
    return Embeddings(gather(local.vectors), extras)


def join_batches(module: LightningModule, batches: dict[int, Embeddings]) -> Embeddings:
    """Evaluation batches from all processes, keyed by their first row, in order and without repeats."""
    if module.trainer.world_size > 1:
        shares: list[dict[int, Embeddings]] = [{}] * module.trainer.world_size
        dist.all_gather_object(shares, {start: part.map(Tensor.cpu) for start, part in batches.items()})
        batches = {start: part for share in shares for start, part in share.items()}
    joined = Embeddings.cat([batches[start] for start in sorted(batches)])
    return joined.map(lambda tensor: tensor.to(module.device))
