"""open_clip's encoders, cut into a frozen stem and a trained top."""

from collections.abc import Sequence
from typing import Any, Literal

import open_clip
import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import linear

from eigenlens.core.errors import require
from eigenlens.networks.blocks import run_blocks
from eigenlens.networks.tower import Reader, Tokens, Tower

Blocks = int | Literal["all"]


class _TransformerTower(Tower):
    """Embeddings, blocks and a projecting head. The stem ends below the first trained block."""

    def __init__(
        self, model: Any, head: Sequence[Any], reader: Reader, settings: object, trained: Blocks, tokens: bool
    ) -> None:
        super().__init__(reader, None if trained == "all" else (settings, trained, tokens))
        self.model, self.trained, self.tokens = model, trained, tokens
        self.blocks = list(model.transformer.resblocks)
        if trained == "all":
            model.requires_grad_(True)
            return
        depth = len(self.blocks)
        require(0 <= trained <= depth, f"{reader.part}_blocks must be 0 to {depth} or all, not {trained}.")
        for part in [*self.blocks[-trained:], *head] if trained else []:
            part.requires_grad_(True)

    def embed(self, raw: Tokens) -> Tokens:
        raise NotImplementedError

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        """Run the last ``blocks`` and the head."""
        raise NotImplementedError

    def stem(self, raw: Tokens) -> Tokens:
        if self.trained == "all":
            return raw
        hidden = self.embed(raw)
        if self.trained == 0:
            return self.finish(self.blocks, hidden)
        causal = self.reader.part == "text"
        return hidden._replace(values=run_blocks(self.blocks[: -self.trained], hidden, causal))

    def top(self, hidden: Tokens) -> Tokens:
        if self.trained == "all":
            return self.finish(self.blocks, self.embed(hidden))
        return self.finish(self.blocks[-self.trained :], hidden) if self.trained else hidden


class VisionTransformerTower(_TransformerTower):
    """CLIP's ViT. With ``tokens``, one feature per patch follows the pooled one."""

    def __init__(self, model: Any, reader: Reader, settings: object, trained: Blocks, tokens: bool) -> None:
        super().__init__(model, (model.ln_post, model.proj), reader, settings, trained, tokens)

    @staticmethod
    def fits(model: Any) -> bool:
        plain = type(model) is VisionTransformer and model.attn_pool is None and model.pool_type == "tok"
        return plain and model.proj is not None and _has_plain_blocks(model)

    def embed(self, raw: Tokens) -> Tokens:
        return Tokens.of(self.model._embeds(raw.values))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        hidden = hidden._replace(values=run_blocks(blocks[:-1], hidden, causal=False))
        x = run_blocks(blocks[-1:], hidden, causal=False, keep=torch.zeros_like(hidden.lengths))
        if self.tokens:
            x = torch.cat([x, _value_path(blocks[-1], hidden.values[:, 1:])], dim=1)
        return Tokens.of(self.model.ln_post(x) @ self.model.proj)


class TextTransformerTower(_TransformerTower):
    """CLIP's causal text encoder, run up to each text's own length, which is exact.

    With ``tokens``, the words and the end token follow the pooled feature.
    """

    def __init__(self, model: Any, reader: Reader, settings: object, trained: Blocks, tokens: bool) -> None:
        del model.logit_scale, model.logit_bias  # the module has its own temperature
        super().__init__(model, (model.ln_final, model.text_projection), reader, settings, trained, tokens)

    @staticmethod
    def fits(model: Any) -> bool:
        plain = type(model) is open_clip.CLIP and model.text_pool_type == "argmax"
        causal = plain and model.attn_mask is not None
        return causal and isinstance(model.text_projection, nn.Parameter) and _has_plain_blocks(model)

    def embed(self, raw: Tokens) -> Tokens:
        positions = self.model.positional_embedding[: raw.values.shape[1]]
        return raw._replace(values=self.model.token_embedding(raw.values) + positions)

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        last = hidden.lengths - 1
        x = run_blocks(blocks, hidden, causal=True, keep=None if self.tokens else last)
        x = self.model.ln_final(x) @ self.model.text_projection
        if not self.tokens:
            return Tokens.of(x)
        pooled = x[torch.arange(len(x), device=x.device), last]
        return hidden._replace(values=torch.cat([pooled[:, None], x[:, 1:]], dim=1))


class WholeTower(Tower):
    """Any other encoder, such as a ResNet or a timm or Hugging Face model: all frozen or all trained."""

    def __init__(self, encoder: nn.Module, reader: Reader, settings: object, trained: bool) -> None:
        super().__init__(reader, None if trained else settings)
        self.encoder, self.trained = encoder.requires_grad_(trained), trained

    def _encode(self, raw: Tokens) -> Tokens:
        output = self.encoder(raw.values)
        return Tokens.of((output[0] if isinstance(output, tuple) else output)[:, None])

    def stem(self, raw: Tokens) -> Tokens:
        return raw if self.trained else self._encode(raw)

    def top(self, hidden: Tokens) -> Tokens:
        return self._encode(hidden) if self.trained else hidden


def _has_plain_blocks(model: Any) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in model.transformer.resblocks)


def _value_path(block: Any, patches: Tensor) -> Tensor:
    """What each patch offers the pooled token in the last block.

    CLIP never trains the last block's patch outputs, but it does train these, so they match words better.
    """
    attention, width = block.attn, patches.shape[-1]
    values = linear(block.ln_1(patches), attention.in_proj_weight[-width:], attention.in_proj_bias[-width:])
    return attention.out_proj(values)
