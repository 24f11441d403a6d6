"""Embedding one training batch: in chunks, with or without gradient caching, and over all processes."""

from typing import NamedTuple

import torch
import torch.distributed as dist
from lightning.pytorch.strategies import Strategy
from torch import Tensor

from eigenlens.core.embeddings import Embeddings, pad_tokens
from eigenlens.core.processes import Process
from eigenlens.core.records import Side
from eigenlens.datamodules.loading.batches import Rows
from eigenlens.lightning_modules.grad_cache import grad_cached
from eigenlens.models import Retriever


def seed(number: int, device: torch.device) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(number)  # a hundred times faster than seeding every backend
    else:
        torch.manual_seed(number)


class BatchEmbedder(NamedTuple):
    """Gives every process the embeddings of the whole batch, with gradients."""

    retriever: Retriever
    strategy: Strategy
    process: Process
    batch_seed: int
    grad_cache: bool

    def __call__(self, side: Side, rows: Rows) -> Embeddings:
        model, towers = self.retriever, self.retriever.towers(side)
        with model.autocast():  # the frozen stems run once, even where the rest runs twice
            chunks = [
                {name: towers[name].stemmed(given) for name, given in chunk.items()} for chunk in rows.chunks
            ]

        def embed(number: int) -> Embeddings:
            # A resumed run, and gradient caching's second pass, then draw the same dropout.
            seed(hash((self.batch_seed, self.process.rank, side == "query", number)), model.device)
            return model(side, chunks[number])

        if self.grad_cache and torch.is_grad_enabled():
            local = grad_cached(embed, len(chunks), list(model.trained_parameters().values()))
        else:
            local = Embeddings.cat([embed(number) for number in range(len(chunks))])
        return self._gather(local if rows.inverse is None else local[rows.inverse], rows.total)

    def _gather(self, local: Embeddings, total: int) -> Embeddings:
        """The first ``total`` rows over all processes, of which each holds equally many."""
        if self.process.total == 1:
            return local

        def gather(tensor: Tensor) -> Tensor:
            return self.strategy.all_gather(tensor.contiguous(), sync_grads=tensor.requires_grad).flatten(
                0, 1
            )[:total]

        extras = {}
        for name, tensor in local.extras.items():
            longest = torch.tensor(tensor.shape[1], device=tensor.device)
            dist.all_reduce(longest, dist.ReduceOp.MAX)
            extras[name] = gather(pad_tokens(tensor, int(longest)))
        return Embeddings(gather(local.vectors), extras)
