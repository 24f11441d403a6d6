"""open_clip models as two towers, each frozen, partly trained or fully trained."""

import math
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from eigenlens.backbones.base import Backbone
from eigenlens.backbones.open_clip import converting, plain
from eigenlens.backbones.open_clip.towers import TextTransformerTower, VisionTransformerTower
from eigenlens.backbones.pixels import Decode, Fit, PictureReader, Pixels
from eigenlens.backbones.portable import Portable
from eigenlens.backbones.readers import TextReader
from eigenlens.backbones.taps import tapped
from eigenlens.backbones.tower import Blocks, Tower, WholeTower
from eigenlens.core.cache import entry
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.files import digest, write_json, write_weights

_FITS: dict[str, Fit] = {"shortest": "crop", "longest": "pad", "squash": "squash"}


class OpenClip(Backbone):
    """Any open_clip model.

    Args:
        name: An architecture such as ``ViT-B-32``, or ``hf-hub:ORG/MODEL``, or ``local-dir:FOLDER``.
        pretrained: The weights' tag, or a weights file. The last two kinds of name bring their own.
        image_blocks: How many of the image tower's top blocks to train: 0 freezes it, ``all`` trains
            the embeddings too.
        text_blocks: The same for the text tower.
        fit: How a picture gets the input's shape: ``crop``, ``pad`` (white), ``targetpad`` or ``squash``.
            By default, as the model was trained.
        tokens: Give a feature for every patch and word, besides the pooled one.
        preprocess: With a weights file, the tag whose preprocessing it needs. Only where the tags differ.
        decode: ``reduced`` decodes large JPEGs at a fraction of their size; ``full`` never does.
        taps: The model also gets the patches at these shares of the image tower's depth, such as [0.6].
        tap_grid: They are averaged over the cells of a grid with this many to a side.

    Example:
        >>> backbone = OpenClip("ViT-B-16", "laion2b_s34b_b88k", image_blocks=2)
    """

    def __init__(
        self,
        name: str = "ViT-B-32-quickgelu",
        pretrained: str | None = "openai",
        image_blocks: int | Literal["all"] = 0,
        text_blocks: int | Literal["all"] = 0,
        fit: Fit | None = None,
        tokens: bool = False,
        preprocess: str | None = None,
        decode: Decode = "reduced",
        taps: list[float] | None = None,
        tap_grid: int = 1,
    ) -> None:
        model, config, tokenizer, plain_image, plain_text = _load(name, pretrained, preprocess)
        visual, given = model.requires_grad_(False).eval().visual, model.visual.preprocess_cfg
        size = given["size"] if isinstance(given["size"], int) else tuple(given["size"])
        fit = fit or _FITS[given["resize_mode"]]
        pixels = Pixels(size, tuple(given["mean"]), tuple(given["std"]), fit, given["interpolation"], decode)
        temperature, model.visual = math.exp(-model.logit_scale.item()), nn.Identity()
        image: Tower
        if plain_image:
            image = VisionTransformerTower(
                visual, PictureReader(pixels), (config, pixels), image_blocks, tokens
            )
        else:
            _require_whole(name, "image", image_blocks, tokens)
            image = WholeTower(visual, PictureReader(pixels), (config, pixels), image_blocks == "all")
        square = plain_image and len(set(visual.grid_size)) == 1
        image = tapped(
            image, taps, tap_grid, (visual.transformer.width, config["embed_dim"]) if square else None
        )
        text: Tower
        if plain_text:
            text = TextTransformerTower(model, TextReader(_Trimmed(tokenizer)), config, text_blocks, tokens)
        else:
            _require_whole(name, "text", text_blocks, tokens)
            text = WholeTower(_TextEncoder(model), TextReader(tokenizer), config, text_blocks == "all")
            for key, weight in model.named_parameters():
                if key.startswith(("logit_", "text_decoder.")):  # the temperature, and CoCa's captioner
                    weight.requires_grad_(False)
        super().__init__(image, text, config["embed_dim"], temperature, tokens)
        self._original, self._name, self._tokenize = (config, visual, model), name, tokenizer
        self.formats = ("open_clip", "transformers")[: 1 + (plain_image and plain_text)]

    @cached_property
    def tokenizer(self) -> Any:
        """open_clip's own."""
        import open_clip

        is_own = not isinstance(self._tokenize, plain.Tokenize)
        return self._tokenize if is_own else open_clip.get_tokenizer(self._name.replace("/", "-"))

    def words(self, text: str) -> list[str]:
        ids = self.text.reader.preprocess([text]).values[0, 1:]
        return [self.tokenizer.decode([token]).strip() for token in ids.tolist()]

    def portable_tokenizer(self) -> Portable:
        return converting.portable_tokenizer(self.tokenizer, fixed=isinstance(self.text, WholeTower))

    def export(self, folder: Path, temperature: float, format: str = "") -> None:
        """A folder for ``open_clip.create_model_and_transforms("local-dir:FOLDER")``, or for transformers."""
        config, visual, rest = self._original
        assert self.pixels is not None
        weights = rest.state_dict() | visual.state_dict(prefix="visual.")
        weights["logit_scale"] = torch.tensor(-math.log(temperature))
        if format == "transformers":
            converting.write_as_transformers(folder, weights, visual, rest, self.tokenizer, self.pixels)
            return
        modes, fit = {fit: mode for mode, fit in _FITS.items()}, self.pixels.fit
        require(fit in modes, f"open_clip has no preprocessing like `fit: {fit}`.")
        if "init_logit_bias" in config:
            weights["logit_bias"] = torch.tensor(0.0)
        write_weights(folder / "open_clip_model.safetensors", weights)
        preprocessing = visual.preprocess_cfg | {"resize_mode": modes[fit], "fill_color": 255}
        write_json(folder / "open_clip_config.json", {"model_cfg": config, "preprocess_cfg": preprocessing})
        if hasattr(self.tokenizer, "save_pretrained"):
            self.tokenizer.save_pretrained(folder)


def _load(name: str, pretrained: str | None, preprocess: str | None) -> plain.Loaded:
    memory = entry(digest("open_clip", version("open_clip_torch"), name, pretrained, preprocess))
    if known := plain.recall(memory):
        return known
    from eigenlens.backbones.open_clip.loading import load  # open_clip is slow to import

    return load(name, pretrained, preprocess, memory)


class _Trimmed:
    def __init__(self, tokenizer: Callable[[list[str]], Tensor]) -> None:
        self.tokenizer = tokenizer

    def __call__(self, texts: list[str]) -> Tokens:
        ids = self.tokenizer(texts)
        lengths = ids.argmax(dim=1) + 1  # the end token has the highest id
        return Tokens.of(ids[:, : int(lengths.max())], lengths)


class _TextEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        return self.model.encode_text(ids)


def _require_whole(name: str, side: str, blocks: Blocks, tokens: bool) -> None:
    require(
        blocks in (0, "all") and not tokens,
        f"The {side} tower of {name} is not open_clip's plain transformer, so it can only be used whole: "
        f"set {side}_blocks to 0 or all, and tokens to false.",
    )
