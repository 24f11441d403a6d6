"""What each VLM config needs of a GPU at most, from one full-size layer with random weights.

A layer is run on a short text, and the bytes that it keeps for the backward pass are scaled to the tokens
of a chunk. The worst batch has a picture of the largest size on both sides of every row.
"""

from typing import NamedTuple

import torch
from tabulate import tabulate
from transformers import LlamaConfig, LlamaModel

from eigenlens.backbones.lora import add_lora
from eigenlens.lightning_modules.embedding import STEM_BYTES

BATCH, CHUNK, TEXT = 1024, 4, 256


class Size(NamedTuple):
    billions: float
    width: int
    inner: int
    layers: int
    heads: int
    shared_heads: int
    tokens: int
    """Of the largest picture."""
    pixel_bytes: int
    is_eager: bool = False


SIZES = {
    "qwen2_vl_2b": Size(2.2, 1536, 8960, 28, 12, 2, 2304, 3 * 1344**2),
    "qwen2_vl_7b": Size(8.3, 3584, 18944, 28, 28, 4, 2304, 3 * 1344**2),
    "llava_low": Size(7.6, 4096, 14336, 32, 32, 8, 1176, 3 * 3 * 336**2),
    "llava_high": Size(7.6, 4096, 14336, 32, 32, 8, 2928, 5 * 3 * 336**2),
    "phi35_v": Size(4.2, 3072, 8192, 32, 32, 32, 757, 4 * 5 * 3 * 336**2, is_eager=True),
}


def kept_by_a_layer(size: Size, length: int = 64) -> float:
    """Bytes for each token. The weights are not among them."""
    config = LlamaConfig(
        vocab_size=8,
        hidden_size=size.width,
        intermediate_size=size.inner,
        num_hidden_layers=1,
        num_attention_heads=size.heads,
        num_key_value_heads=size.shared_heads,
    )
    model = LlamaModel(config).bfloat16()
    add_lora(model, 8, 16)

    def kept(tokens: int) -> int:
        storages = {}

        def note(tensor: torch.Tensor) -> torch.Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x), torch.autocast("cpu"):
            model(inputs_embeds=torch.randn(1, tokens, size.width, requires_grad=True), use_cache=False)
        return sum(storages.values())

    return (kept(2 * length) - kept(length)) / length


def gigabytes(size: Size) -> dict[str, float]:
    length = size.tokens + TEXT
    attention = CHUNK * size.heads * length**2 * 6 * size.is_eager  # the softmax, in float32 and in bf16
    layer = CHUNK * length * kept_by_a_layer(size) + attention
    parts = {
        "weights": 2e9 * size.billions,
        "a batch's pixels": 2 * BATCH * size.pixel_bytes,
        "kept picture tokens": 2 * min(STEM_BYTES, 2 * BATCH * size.tokens * size.width),
        "the layers' inputs": CHUNK * length * size.width * 4 * size.layers,
        "one layer and its gradients": 2 * layer,
    }
    totals = {"sum": sum(parts.values()), "activations without checkpointing": size.layers * layer}
    return {name: value / 1e9 for name, value in (parts | totals).items()}


if __name__ == "__main__":
    print(tabulate([{"GB": name} | gigabytes(size) for name, size in SIZES.items()], "keys", "github", ".1f"))
