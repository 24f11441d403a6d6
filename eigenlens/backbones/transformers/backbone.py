"""transformers' dual encoders as two towers: frozen, partly trained, fully trained or with LoRA."""

import json
import math
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from tokenizers import normalizers

from eigenlens.backbones import portable
from eigenlens.backbones.attention import register_with_transformers
from eigenlens.backbones.base import Backbone
from eigenlens.backbones.hub import load_model, loading, model_type
from eigenlens.backbones.lora import add_lora, merged_weights
from eigenlens.backbones.pixels import Decode, Fit, PictureReader, Pixels
from eigenlens.backbones.readers import TextReader
from eigenlens.backbones.taps import tapped
from eigenlens.backbones.tower import BlockTower
from eigenlens.backbones.transformers import towers
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.files import write_weights

MODEL_TYPES = ("clip", "siglip", "siglip2")


class Transformers(Backbone):
    """CLIP, SigLIP or SigLIP 2, from the Hugging Face hub or a folder.

    Args:
        name: A model id, or a folder saved by ``save_pretrained``.
        image_blocks: How many of the image tower's top blocks to train: 0 freezes it, ``all`` trains
            the embeddings too.
        text_blocks: The same for the text tower.
        lora_rank: Above 0, those blocks are trained through adapters of this rank, and nothing else is.
        lora_alpha: The adapters' output is scaled by ``lora_alpha / lora_rank``.
        fit: How a picture gets the input's shape: ``crop``, ``pad`` (white), ``targetpad`` or ``squash``.
            By default, as the model was trained. A NaFlex model keeps each picture's own shape.
        tokens: Give a feature for every patch and word, besides the pooled one.
        decode: ``reduced`` decodes large JPEGs at a fraction of their size; ``full`` never does.
        taps: The model also gets the patches at these shares of the image tower's depth, such as [0.6].
        tap_grid: They are averaged over the cells of a grid with this many to a side.

    Example:
        >>> backbone = Transformers("google/siglip2-base-patch16-224", text_blocks=3, lora_rank=8)
    """

    formats = ("transformers",)

    def __init__(
        self,
        name: str = "google/siglip2-base-patch16-224",
        image_blocks: int | Literal["all"] = 0,
        text_blocks: int | Literal["all"] = 0,
        lora_rank: int = 0,
        lora_alpha: int = 16,
        fit: Fit | None = None,
        tokens: bool = False,
        decode: Decode = "reduced",
        taps: list[float] | None = None,
        tap_grid: int = 1,
    ) -> None:
        require(lora_rank >= 0, f"lora_rank must be 0 or more, not {lora_rank}.")
        require(
            not lora_rank or image_blocks or text_blocks,
            "lora_rank adapts the blocks that image_blocks and text_blocks choose, and both are 0.",
        )
        model, tokenizer, processor = _load(name)
        kind, config = model.config.model_type, model.config
        if lora_rank:  # the embeddings stay frozen, so they can be cached
            image_blocks = config.vision_config.num_hidden_layers if image_blocks == "all" else image_blocks
            text_blocks = config.text_config.num_hidden_layers if text_blocks == "all" else text_blocks
        if kind == "siglip2":
            pictures: PictureReader = towers.PatchReader(processor, decode)
        else:
            pictures = PictureReader(_pixels(processor, config.vision_config.image_size, fit, decode))
        tokenize = _Tokenize(tokenizer, config.text_config.max_position_embeddings, causal=kind == "clip")
        seen, read = towers.TOWERS[kind]
        settings = config.vision_config.to_dict(), pictures.pixels
        image: BlockTower = seen(model, pictures, settings, image_blocks, tokens)
        text: BlockTower = read(model, TextReader(tokenize), tokenize.describe(), text_blocks, tokens)
        for tower in (image, text) if lora_rank else ():
            tower.requires_grad_(False)
            for block in tower.blocks[len(tower.blocks) - int(tower.trained) :]:
                add_lora(block, lora_rank, lora_alpha)
        width = config.projection_dim if kind == "clip" else config.vision_config.hidden_size
        widths = None if kind == "siglip2" else (config.vision_config.hidden_size, width)
        temperature = math.exp(-model.logit_scale.item())
        super().__init__(tapped(image, taps, tap_grid, widths), text, width, temperature, tokens)
        self._original, self._tokenize = (model, processor), tokenize

    def words(self, text: str) -> list[str]:
        ids, (length,), *_ = self._tokenize([text])
        shown = ids[0, self._tokenize.causal : length].tolist()
        return [self._tokenize.tokenizer.decode([token]).strip() for token in shown]

    def portable_tokenizer(self) -> portable.Portable:
        tokenizer, length, causal = self._tokenize.tokenizer, self._tokenize.length, self._tokenize.causal
        plain, lower = portable.from_transformers(tokenizer), [normalizers.Lowercase()]
        ready = portable.prepared(plain, lower, length, tokenizer.pad_token_id, fixed=not causal)
        return portable.Portable(ready, plain_special_tokens=True)

    def export(self, folder: Path, temperature: float, format: str = "") -> None:
        """A folder for ``transformers.AutoModel.from_pretrained``. Adapters are merged into the weights."""
        model, processor = self._original
        weights = merged_weights(model) | {
            "logit_scale": torch.full_like(model.logit_scale, -math.log(temperature))
        }
        pixels, processor = self.pixels, deepcopy(processor)
        if model.config.model_type != "siglip2":
            assert pixels is not None
            require(
                pixels.fit == _pixels(processor, pixels.size, None, pixels.decode).fit,
                f"The model's processor has no preprocessing like `fit: {pixels.fit}`.",
            )
        write_weights(folder / "model.safetensors", weights)
        for part in (model.config, processor, self._tokenize.tokenizer):
            part.save_pretrained(folder)


class _Tokenize:
    """A causal tower is cut at each text's end. SigLIP's sees the padding, so it gets all of it."""

    def __init__(self, tokenizer: Any, length: int, causal: bool) -> None:
        self.tokenizer, self.length, self.causal = tokenizer, length, causal

    def __call__(self, texts: Sequence[str]) -> Tokens:
        batch = self.tokenizer(
            [text.lower() for text in texts],  # as all three were trained
            padding=True if self.causal else "max_length",
            truncation=True,
            max_length=self.length,
            return_attention_mask=True,
            split_special_tokens=True,
            return_tensors="pt",
        )
        return Tokens.of(batch.input_ids, batch.attention_mask.sum(dim=1))

    def describe(self) -> str:
        vocabulary = self.tokenizer.vocab_size, self(["A sample, 12 cafés."]).values.tolist()
        return json.dumps([type(self.tokenizer).__name__, self.length, vocabulary])


class _Pixels(Pixels):
    round_down = True


def _pixels(processor: Any, size: int | tuple[int, int], fit: Fit | None, decode: Decode) -> Pixels:
    own: Fit = "crop" if getattr(processor, "do_center_crop", False) else "squash"
    interpolation = Image.Resampling(int(processor.resample)).name.lower()
    return _Pixels(
        size, tuple(processor.image_mean), tuple(processor.image_std), fit or own, interpolation, decode
    )


def _load(name: str) -> tuple[Any, Any, Any]:
    with loading(name):
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

        kind = model_type(name)
        require(kind in MODEL_TYPES, f"{name} is a {kind} model. This class takes: {', '.join(MODEL_TYPES)}.")
        attention = register_with_transformers()
        model = load_model(
            AutoModel, name, dtype=torch.float32, attn_implementation=attention, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", trust_remote_code=False)
        return model.eval(), tokenizer, AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
