"""Embedding one training batch: in chunks, with or without gradient caching, and over all processes."""

from typing import NamedTuple

import torch
import torch.distributed as dist

from eigenlens.core.embeddings import Embeddings, pad_tokens
from eigenlens.core.processes import Process
from eigenlens.core.records import Side
from eigenlens.datamodules.loading.batches import Rows
from eigenlens.lightning_modules.grad_cache import grad_cached
from eigenlens.models import Retriever

STEM_BYTES = 4 * 2**30
"""Of each side. The stems of further chunks are run again in gradient caching's second pass."""


def seed(number: int, device: torch.device) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(number)  # a hundred times faster than seeding every backend
    else:
        torch.manual_seed(number)


class BatchEmbedder(NamedTuple):
    """Gives every process the embeddings of the whole batch, with gradients."""

    retriever: Retriever
    process: Process
    batch_seed: int
    grad_cache: bool

    def __call__(self, side: Side, rows: Rows) -> Embeddings:
        model, towers = self.retriever, self.retriever.towers(side)
        chunks, room = list(rows.chunks), STEM_BYTES
        with model.autocast():  # the frozen stems run once, even where the rest runs twice
            for number, chunk in enumerate(chunks):
                if room > 0:
                    chunks[number] = {name: towers[name].stemmed(given) for name, given in chunk.items()}
                    room -= sum(x.stemmed.values.nbytes for x in chunks[number].values() if x.stemmed)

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

        extras = {}
        for name, tensor in local.extras.items():
            longest = torch.tensor(tensor.shape[1], device=tensor.device)
            dist.all_reduce(longest, dist.ReduceOp.MAX)
            extras[name] = self.process.join(pad_tokens(tensor, int(longest)), total)
        return Embeddings(self.process.join(local.vectors, total), extras)
