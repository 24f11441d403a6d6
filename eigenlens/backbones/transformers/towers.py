"""transformers' CLIP and SigLIP encoders, cut into a frozen stem and a trained top."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, einsum, nn
from torch.nn.functional import linear, pad

from eigenlens.backbones.pixels import Decode, PictureReader, Pixels, in_threads, standardized
from eigenlens.backbones.readers import Reader
from eigenlens.backbones.tower import Blocks, BlockTower
from eigenlens.backbones.transformers import frozen
from eigenlens.core.embeddings import Tokens


class _Encoder(BlockTower):
    """``model.tower`` is transformers' text or vision model."""

    parts: dict[str, str]
    """What the tower takes from the whole model, by its name here."""
    head: tuple[str, ...]

    def __init__(self, whole: Any, reader: Reader, settings: object, trained: Blocks, tokens: bool) -> None:
        model: Any = nn.ModuleDict({name: getattr(whole, source) for name, source in self.parts.items()})
        head = [model.get_submodule(name) for name in self.head]
        super().__init__(model, model.tower.encoder.layers, head, reader, settings, trained, tokens)

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        x = hidden.values
        for block in blocks:
            x = self.through(block, x)
        return hidden._replace(values=x)

    def through(self, block: Any, x: Tensor) -> Tensor:
        return frozen.run_block(block, x) if frozen.applies(block, x) else block(x, None)


class ClipVision(_Encoder):
    parts = {"tower": "vision_model", "projection": "visual_projection"}  # noqa: RUF012
    head = "tower.post_layernorm", "projection"

    def embed(self, raw: Tokens) -> Tokens:
        return Tokens.of(self.model.tower.pre_layrnorm(self.model.tower.embeddings(raw.values)))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        hidden, last = self.run(blocks[:-1], hidden), blocks[-1]
        x = self.run([last], hidden).values[:, :1]
        if self.tokens:  # what each patch offers the pooled token, which is all that CLIP trains of it
            offered = last.self_attn.out_proj(last.self_attn.v_proj(last.layer_norm1(hidden.values[:, 1:])))
            x = torch.cat([x, offered], dim=1)
        return Tokens.of(self.model.projection(self.model.tower.post_layernorm(x)))


class ClipText(_Encoder):
    parts = {"tower": "text_model", "projection": "text_projection"}  # noqa: RUF012
    head = "tower.final_layer_norm", "projection"

    def through(self, block: Any, x: Tensor) -> Tensor:
        return block(x, None, is_causal=True)

    def embed(self, raw: Tokens) -> Tokens:
        return raw._replace(values=self.model.tower.embeddings(raw.values))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        x = self.run(blocks, hidden).values
        pooled = x[torch.arange(x.shape[0], device=x.device), hidden.lengths - 1][:, None]
        x = torch.cat([pooled, x[:, 1:]], dim=1) if self.tokens else pooled
        x = self.model.projection(self.model.tower.final_layer_norm(x))
        return hidden._replace(values=x) if self.tokens else Tokens.of(x)


class SiglipVision(_Encoder):
    parts = {"tower": "vision_model"}  # noqa: RUF012
    head = "tower.post_layernorm", "tower.head"

    def embed(self, raw: Tokens) -> Tokens:
        """In float32. In bf16 this layer moves a product photo's vector further than all the rest do."""
        with torch.autocast(raw.values.device.type, enabled=False):
            return Tokens.of(self.model.tower.embeddings(raw.values))

    def pool(self, patches: Tensor, mask: Tensor) -> Tensor:
        """The head's attention has one query, so its keys and values need no projection for each patch."""
        head, width = self.model.tower.head, patches.shape[-1]
        attention = head.attention
        ask, key, value = attention.in_proj_weight.view(3, attention.num_heads, -1, width)
        ask_bias, _, value_bias = attention.in_proj_bias.view(3, attention.num_heads, -1)
        asked = (ask @ head.probe.view(-1) + ask_bias) * ask.shape[1] ** -0.5
        scores = linear(patches, einsum("hd,hdw->hw", asked, key)).float()
        weights = scores.masked_fill(~mask[..., None], -torch.inf).softmax(dim=1)
        x = attention.out_proj((einsum("nhw,hdw->nhd", weights.mT @ patches, value) + value_bias).flatten(1))
        return x + head.mlp(head.layernorm(x))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        patches = self.model.tower.post_layernorm(self.run(blocks, hidden).values)
        pooled = self.pool(patches, hidden.mask)[:, None]
        if not self.tokens:
            return Tokens.of(pooled)
        head, width = self.model.tower.head, patches.shape[-1]  # each patch as if the pooling saw it alone
        attention = head.attention
        x = attention.out_proj(
            linear(patches, attention.in_proj_weight[-width:], attention.in_proj_bias[-width:])
        )
        x = torch.cat([pooled, x + head.mlp(head.layernorm(x))], dim=1)
        return Tokens(x, hidden.lengths + 1, hidden.total + x.shape[0])


class NaFlexVision(SiglipVision):
    """SigLIP 2's variant that takes each picture in its own shape, so some patches are padding."""

    def embed(self, raw: Tokens) -> Tokens:
        given: Any = raw.values
        return raw._replace(values=self.model.tower.embeddings(given["patches"], given["shapes"]))

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        x = hidden.values
        for block in blocks:
            x = block(x, hidden.mask[:, None, None])
        return hidden._replace(values=x)


class PatchReader(PictureReader):
    """Reads pictures as a NaFlex model's padded lists of patches."""

    def __init__(self, processor: Any, decode: Decode) -> None:
        side = round(processor.patch_size * processor.max_num_patches**0.5)
        super().__init__(Pixels(side, tuple(processor.image_mean), tuple(processor.image_std), decode=decode))
        self.processor = processor

    def stack(self, draw: Callable[[Any], Image.Image], sources: Sequence[Any]) -> Tokens:
        batch = self.processor(
            in_threads(draw, sources), do_rescale=False, do_normalize=False, return_tensors="pt"
        )
        given: Any = {"patches": batch["pixel_values"].to(torch.uint8), "shapes": batch["spatial_shapes"]}
        return Tokens.of(given, batch["pixel_attention_mask"].sum(dim=1))

    def normalize(self, raw: Tokens) -> Tokens:
        given: Any = raw.values
        patches = standardized(given["patches"].unflatten(2, (-1, 3)), self.pixels.mean, self.pixels.std, -1)
        return raw._replace(values=given | {"patches": patches.flatten(2)})


class SiglipText(_Encoder):
    """It attends to its padding, so every text keeps the full length. A last column marks the real tokens."""

    parts = {"tower": "text_model"}  # noqa: RUF012
    head = "tower.final_layer_norm", "tower.head"

    def embed(self, raw: Tokens) -> Tokens:
        x = self.model.tower.embeddings(raw.values)
        return Tokens.of(torch.cat([x, raw.mask[..., None].to(x.dtype)], dim=2))

    def run(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        x, marks = hidden.values[..., :-1], hidden.values[..., -1:]
        for block in blocks:
            x = self.through(block, x)
        return hidden._replace(values=torch.cat([x, marks.to(x.dtype)], dim=2))

    def finish(self, blocks: Sequence[Any], hidden: Tokens) -> Tokens:
        x = self.run(blocks, hidden).values
        real = pad(x[..., -1] > 0, (1, 0), value=True)
        x = torch.cat([x[:, -1:], x], dim=1) if self.tokens else x[:, -1:]
        x = self.model.tower.head(self.model.tower.final_layer_norm(x[..., :-1]))
        return Tokens(x, real.sum(dim=1), real.numel()) if self.tokens else Tokens.of(x)


TOWERS: dict[str, tuple[type[_Encoder], type[_Encoder]]] = {
    "clip": (ClipVision, ClipText),
    "siglip": (SiglipVision, SiglipText),
    "siglip2": (NaFlexVision, SiglipText),
}
