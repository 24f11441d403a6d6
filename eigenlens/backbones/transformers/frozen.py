"""Frozen SigLIP blocks on a CPU with bf16 instructions, where autocast would spend half the time on copies.

The tokens stay in bf16 throughout, and oneDNN applies the GELU while it multiplies.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention
from torch.overrides import has_torch_function

from eigenlens.core.hardware import has_cpu_bf16, in_cpu_bf16


def applies(block: Any, x: Tensor) -> bool:
    frozen = not x.requires_grad and not any(weight.requires_grad for weight in block.parameters())
    return frozen and in_cpu_bf16(x) and has_cpu_bf16() and block.mlp.config.hidden_act == "gelu_pytorch_tanh"


def run_block(block: Any, x: Tensor) -> Tensor:
    """For (N, L, width) tokens that all attend to one another."""
    attention, x = block.self_attn, x.bfloat16()
    normed = _norm(block.layer_norm1, x)
    q, k, v = (
        _linear(layer, normed).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for layer in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    x = _linear(attention.out_proj, scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)).add_(x)
    return _linear(block.mlp.fc2, _linear(block.mlp.fc1, _norm(block.layer_norm2, x), gelu=True)).add_(x)


def _norm(layer: nn.LayerNorm, x: Tensor) -> Tensor:
    return layer_norm(x, layer.normalized_shape, layer.weight, layer.bias, layer.eps)


def _linear(layer: nn.Linear, x: Tensor, gelu: bool = False) -> Tensor:
    if has_torch_function([x]):  # a mode such as Int8 is entered, and it sees only torch's own linear
        return nn.functional.gelu(layer(x), approximate="tanh") if gelu else layer(x)
    then: tuple[str, list[float], str] = ("gelu", [], "tanh") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(x, layer.weight.bfloat16(), layer.bias.bfloat16(), *then)
