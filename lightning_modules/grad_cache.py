"""Gradient caching: the gradients of a whole batch, in the memory of one chunk."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from eigenlens.core.embeddings import Embeddings


def grad_cached(embed: Callable[[int], Embeddings], chunks: int, parameters: Sequence[Tensor]) -> Embeddings:
    """Embed all chunks without a graph. The backward pass then embeds them again, one at a time.

    To autograd this is one operation on ``parameters``, so loss scaling, clipping, accumulation and
    DDP's single synchronisation all work as they do without it.

    Args:
        embed: Embeds the chunk of that number, with the same random draws each time.
        chunks: The number of chunks.
        parameters: Everything that is trained.
    """
    with torch.no_grad():
        parts = [embed(number) for number in range(chunks)]
    torch.clear_autocast_cache()  # its copies of the weights carry no gradient
    whole = Embeddings.cat(parts)
    vectors, *extras = _GradCache.apply(embed, [len(part) for part in parts], _tensors(whole), *parameters)
    return Embeddings(vectors, dict(zip(whole.extras, extras, strict=True)))


def _tensors(embeddings: Embeddings) -> list[Tensor]:
    return [embeddings.vectors, *embeddings.extras.values()]


class _GradCache(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embed: Any, sizes: list[int], outputs: list[Tensor], *parameters: Tensor) -> Any:
        ctx.embed, ctx.sizes, ctx.parameters = embed, sizes, parameters
        ctx.set_materialize_grads(False)
        return tuple(output.clone() for output in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        totals: list[Tensor | None] = [None] * len(ctx.parameters)
        start = 0
        for number, size in enumerate(ctx.sizes):
            with torch.enable_grad():
                outputs = _tensors(ctx.embed(number))
            wanted = [
                (output, gradient[start : start + size, : output.shape[1]])
                for output, gradient in zip(outputs, gradients, strict=True)
                if gradient is not None and output.requires_grad
            ]
            start += size
            if not wanted:
                continue
            ends, slopes = zip(*wanted, strict=True)
            for at, share in enumerate(torch.autograd.grad(ends, ctx.parameters, slopes, allow_unused=True)):
                if share is not None:
                    total = totals[at]
                    totals[at] = share.clone() if total is None else total.add_(share)
        return None, None, None, *totals
