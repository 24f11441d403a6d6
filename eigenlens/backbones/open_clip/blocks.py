"""open_clip's transformer blocks, run on real tokens only. The results are the stock ones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from eigenlens.backbones.attention import attend
from eigenlens.core.embeddings import Tokens

_QUICK_GELU = 1.702
_ROUND_TO = 32  # few distinct shapes, so that matrix kernels are reused


def run_blocks(blocks: Sequence[Any], tokens: Tokens, causal: bool, keep: Tensor | None = None) -> Tensor:
    """Pass (N, L, W) tokens through ``blocks``.

    Padding is left out of every matrix product but the attention, where the causal mask hides it.

    Args:
        blocks: open_clip ``ResidualAttentionBlock`` modules.
        tokens: The sequences. Only causal ones may be padded.
        causal: Whether a token sees only those before it.
        keep: (N,) the one position to return of each sequence, which gives (N, 1, W).
    """
    count, length, width = tokens.values.shape
    x = tokens.values.reshape(-1, width)
    real = None
    if tokens.total + _ROUND_TO <= count * length:
        used = -(-tokens.total // _ROUND_TO) * _ROUND_TO
        real = (~tokens.mask).flatten().argsort(stable=True)[:used]

    def pack(rows: Tensor) -> Tensor:
        return rows if real is None else rows.index_select(0, real)

    def unpack(rows: Tensor) -> Tensor:
        if real is not None:
            rows = rows.new_zeros(count * length, rows.shape[1]).index_copy_(0, real, rows)
        return rows.view(count, length, -1)

    x = pack(x)
    for block in blocks if keep is None else blocks[:-1]:
        attention = block.attn
        qkv = unpack(linear(block.ln_1(x), attention.in_proj_weight, attention.in_proj_bias))
        q, k, v = (
            part.transpose(1, 2) for part in qkv.view(count, length, 3, attention.num_heads, -1).unbind(2)
        )
        mixed = attend(q, k, v, causal).transpose(1, 2)
        x = _finish(block, x, pack(mixed.reshape(-1, width)))
    return unpack(x) if keep is None else _one_token(blocks[-1], unpack(x), keep, causal)


def _one_token(block: Any, x: Tensor, keep: Tensor, causal: bool) -> Tensor:
    """With one query, no token needs its key or its value: q·(Kx) = (Kᵀq)·x, and Σ a Vx = V Σ a x.

    The keys' bias adds the same to every score, so it drops out.
    """
    (count, length, width), heads = x.shape, block.attn.num_heads
    to_query, to_key, to_value = block.attn.in_proj_weight.chunk(3)
    query_bias, _, value_bias = block.attn.in_proj_bias.chunk(3)
    at, normed = (torch.arange(count, device=x.device), keep), block.ln_1(x)
    query = linear(normed[at], to_query, query_bias).view(count, heads, -1) * (width // heads) ** -0.5
    scores = torch.einsum("nhd,hdw->nhw", query, to_key.view(heads, -1, width)) @ normed.mT
    if causal:
        scores = scores.masked_fill(torch.arange(length, device=x.device) > keep[:, None, None], -torch.inf)
    mixed = torch.einsum("nhw,hdw->nhd", scores.softmax(dim=2) @ normed, to_value.view(heads, -1, width))
    return _finish(block, x[at], mixed.flatten(1) + value_bias)[:, None]


def _finish(block: Any, x: Tensor, mixed: Tensor) -> Tensor:
    x = x + block.ls_1(block.attn.out_proj(mixed))
    mlp, normed = block.mlp, block.ln_2(x)
    if type(mlp.gelu).__name__ != "QuickGELU":
        return x + block.ls_2(mlp(normed))
    # x·sigmoid(1.702x) = silu(1.702x) / 1.702: one pass over the wide activations instead of three.
    hidden = silu(linear(normed * _QUICK_GELU, mlp.c_fc.weight, mlp.c_fc.bias * _QUICK_GELU))
    output = linear(hidden, mlp.c_proj.weight, mlp.c_proj.bias * _QUICK_GELU)
    return x + block.ls_2(output / _QUICK_GELU)
