"""Attention by the faster way. On a CPU in bf16, two matrix products beat PyTorch's fused kernel.

That kernel's backward pass is up to five times slower, and its forward pass twice on long sequences.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from eigenlens.core.hardware import in_cpu_bf16

_SCORES = 2**23  # held at once


def _products_are_faster(q: Tensor) -> bool:
    return in_cpu_bf16(q) and (q.requires_grad or q.shape[2] > 128) and q.shape[2] <= 1024


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None = None) -> Tensor:
    """Self-attention over (N, heads, L, width)."""
    if not _products_are_faster(q):
        return scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale)
    _, heads, length, width = q.shape
    rows = max(1, _SCORES // (heads * length**2))
    hidden = torch.full((length, length), -torch.inf, dtype=torch.bfloat16).triu(1) if causal else None
    parts = []
    for asks, keys, values in zip(*(x.split(rows) for x in (q * (scale or width**-0.5), k, v)), strict=True):
        scores = asks @ keys.mT
        parts.append((scores if hidden is None else scores + hidden).softmax(dim=3) @ values)
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def register_with_transformers() -> str:
    """Returns the ``attn_implementation`` that is transformers' ``sdpa`` but for the case above."""
    from transformers import AttentionInterface, AttentionMaskInterface

    stock = AttentionInterface()["sdpa"]

    def forward(module: Any, q: Tensor, k: Tensor, v: Tensor, attention_mask: Any, **options: Any) -> Any:
        if attention_mask is not None or options.get("dropout") or not _products_are_faster(q):
            return stock(module, q, k, v, attention_mask, **options)
        if (groups := q.shape[1] // k.shape[1]) > 1:
            k, v = k.repeat_interleave(groups, dim=1), v.repeat_interleave(groups, dim=1)
        causal = module.is_causal if options.get("is_causal") is None else options["is_causal"]
        return attend(q, k, v, causal, options.get("scaling")).transpose(1, 2).contiguous(), None

    AttentionInterface.register("eigenlens", forward)
    AttentionMaskInterface.register("eigenlens", AttentionMaskInterface()["sdpa"])
    return "eigenlens"
