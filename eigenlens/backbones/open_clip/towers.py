"""open_clip's encoders, cut into a frozen stem and a trained top."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from eigenlens.backbones.open_clip.blocks import run_blocks
from eigenlens.backbones.readers import Reader
from eigenlens.backbones.tower import Blocks, BlockTower
from eigenlens.core.embeddings import Tokens


class VisionTransformerTower(BlockTower):
    """CLIP's ViT. With ``tokens``, one feature per patch follows the pooled one."""

    def __init__(self, model: Any, reader: Reader, settings: object, trained: Blocks, tokens: bool) -> None:
        head = model.ln_post, model.proj
        super().__init__(model, model.transformer.resblocks, head, reader, settings, trained, tokens)

    def embed(self, raw: Tokens) -> Tokens:
        model = self.model
        patches = model.conv1(raw.values).flatten(2).transpose(1, 2)
        first = model.class_embedding.to(patches.dtype).expand(patches.shape[0], 1, -1)
        x = torch.cat([first, patches], dim=1) + model.positional_embedding.to(patches.dtype)
        return Tokens.of(model.ln_pre(model.patch_dropout(x)))

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        return hidden._replace(values=run_blocks(blocks, hidden, causal=False))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        hidden = self.run(blocks[:-1], hidden)
        x = run_blocks(blocks[-1:], hidden, causal=False, keep=torch.zeros_like(hidden.lengths))
        if self.tokens:
            x = torch.cat([x, _value_path(blocks[-1], hidden.values[:, 1:])], dim=1)
        return Tokens.of(self.model.ln_post(x) @ self.model.proj)


class TextTransformerTower(BlockTower):
    """CLIP's causal text encoder, run up to each text's own length, which is exact.

    With ``tokens``, the words and the end token follow the pooled feature.
    """

    def __init__(self, model: Any, reader: Reader, settings: object, trained: Blocks, tokens: bool) -> None:
        del model.logit_scale, model.logit_bias  # the module has its own temperature
        head = model.ln_final, model.text_projection
        super().__init__(model, model.transformer.resblocks, head, reader, settings, trained, tokens)

    def embed(self, raw: Tokens) -> Tokens:
        positions = self.model.positional_embedding[: raw.values.shape[1]]
        return raw._replace(values=self.model.token_embedding(raw.values) + positions)

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        return hidden._replace(values=run_blocks(blocks, hidden, causal=True))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        last = hidden.lengths - 1
        x = run_blocks(blocks, hidden, causal=True, keep=None if self.tokens else last)
        x = self.model.ln_final(x) @ self.model.text_projection
        if not self.tokens:
            return Tokens.of(x)
        pooled = x[torch.arange(x.shape[0], device=x.device), last]
        return hidden._replace(values=torch.cat([pooled[:, None], x[:, 1:]], dim=1))


def _value_path(block: Any, patches: Tensor) -> Tensor:
    """What each patch offers the pooled token in the last block.

    CLIP never trains the last block's patch outputs, but it does train these, so they match words better.
    """
    attention, width = block.attn, patches.shape[-1]
    values = linear(block.ln_1(patches), attention.in_proj_weight[-width:], attention.in_proj_bias[-width:])
    return attention.out_proj(values)
