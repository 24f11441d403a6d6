"""open_clip models as two towers, each frozen, partly trained or fully trained."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import open_clip
import torch
from safetensors.torch import save_file
from torch import nn
from torch.overrides import TorchFunctionMode

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import write_text
from eigenlens.networks.clip_towers import Blocks, TextTransformerTower, VisionTransformerTower, WholeTower
from eigenlens.networks.pixels import Fit, Pixels
from eigenlens.networks.tower import Backbone, Reader, Tokens

_FITS: dict[str, Fit] = {"shortest": "crop", "longest": "pad", "squash": "squash"}


class OpenClip(Backbone):
    """Any open_clip model.

    Args:
        name: An architecture such as ``ViT-B-32``, or ``hf-hub:ORG/MODEL``, or ``local-dir:FOLDER``.
        pretrained: The weights' tag, or a weights file. The last two kinds of name bring their own.
        image_blocks: How many of the image tower's top blocks to train: 0 freezes it, ``all`` trains
            the embeddings too.
        text_blocks: The same for the text tower.
        fit: How a picture becomes square: ``crop``, ``pad`` (white), ``targetpad`` or ``squash``.
            By default, as the model was trained.
        tokens: Give a feature for every patch and word, besides the pooled one.
    """

    def __init__(
        self,
        name: str = "ViT-B-32-quickgelu",
        pretrained: str | None = "openai",
        image_blocks: int | Literal["all"] = 0,
        text_blocks: int | Literal["all"] = 0,
        fit: Fit | None = None,
        tokens: bool = False,
    ) -> None:
        super().__init__()
        model, config = _load(name, pretrained)
        model.requires_grad_(False).eval()
        self.width = config["embed_dim"]
        given = model.visual.preprocess_cfg
        size = given["size"] if isinstance(given["size"], int) else given["size"][0]
        fit = fit or _FITS[given["resize_mode"]]
        pixels = Pixels(size, tuple(given["mean"]), tuple(given["std"]), fit, given["interpolation"])
        images = Reader("image", pixels)
        self.pixels, self.has_tokens = pixels, tokens
        self._original = config, model.visual, model
        self.tokenizer = tokenizer = open_clip.get_tokenizer(name)

        if VisionTransformerTower.fits(model.visual):
            self.image = VisionTransformerTower(model.visual, images, (config, pixels), image_blocks, tokens)
        else:
            _require_whole(name, "image", image_blocks, tokens)
            self.image = WholeTower(model.visual, images, (config, pixels), image_blocks == "all")
        model.visual = nn.Identity()
        if TextTransformerTower.fits(model):
            texts = Reader("text", _Tokenize(tokenizer, trim=True))
            self.text = TextTransformerTower(model, texts, config, text_blocks, tokens)
        else:
            _require_whole(name, "text", text_blocks, tokens)
            texts = Reader("text", _Tokenize(tokenizer, trim=False))
            self.text = WholeTower(_TextEncoder(model), texts, config, text_blocks == "all")
            for parameter_name, parameter in model.named_parameters():
                if parameter_name.startswith("logit_"):  # the module has its own temperature
                    parameter.requires_grad_(False)

    def export(self, folder: Path, temperature: float) -> None:
        """A folder for ``open_clip.create_model_and_transforms("local-dir:FOLDER")``."""
        config, visual, rest = self._original
        modes = {fit: mode for mode, fit in _FITS.items()}
        require(self.pixels.fit in modes, f"open_clip has no preprocessing like `fit: {self.pixels.fit}`.")
        weights = rest.state_dict() | visual.state_dict(prefix="visual.")
        weights["logit_scale"] = torch.tensor(-math.log(temperature))
        if "init_logit_bias" in config:
            weights["logit_bias"] = torch.tensor(0.0)
        save_file(
            {name: x.cpu().contiguous() for name, x in weights.items()},
            folder / "open_clip_model.safetensors",
        )
        preprocessing = visual.preprocess_cfg | {"resize_mode": modes[self.pixels.fit], "fill_color": 255}
        content = {"model_cfg": config, "preprocess_cfg": preprocessing}
        write_text(folder / "open_clip_config.json", json.dumps(content, indent=2))
        if hasattr(self.tokenizer, "save_pretrained"):
            self.tokenizer.save_pretrained(folder)


class _Tokenize:
    def __init__(self, tokenizer: Callable[[list[str]], torch.Tensor], trim: bool) -> None:
        self.tokenizer, self.trim = tokenizer, trim

    def __call__(self, texts: Sequence[str]) -> Tokens:
        ids = self.tokenizer(list(texts))
        if not self.trim:
            return Tokens.of(ids)
        lengths = ids.argmax(dim=1) + 1  # the end token has the highest id
        return Tokens.of(ids[:, : int(lengths.max())], lengths)


class _TextEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model.encode_text(ids)


class _SkipRandomInit(TorchFunctionMode):
    """Drawing 150 million numbers that the pretrained weights then replace takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def _load(name: str, pretrained: str | None) -> tuple[Any, dict[str, Any]]:
    if ":" in name:
        pretrained = None
    else:
        require(pretrained, f"{name} needs weights: set `pretrained` to a tag or a file.")
        name = _with_right_activation(name, str(pretrained))
    logging.getLogger("open_clip").setLevel(logging.CRITICAL)  # it logs each error that it raises
    try:
        with _SkipRandomInit():
            return open_clip.create_model(
                name, pretrained, require_pretrained=True
            ), open_clip.get_model_config(name)
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the open_clip model {name} ({pretrained or 'its own weights'}): "
            f"{str(error).splitlines()[0][:200]}\n"
            "To use a local copy, pass --model.backbone.pretrained WEIGHTS_FILE "
            "or --model.backbone.name local-dir:FOLDER."
        ) from error


def _with_right_activation(name: str, tag: str) -> str:
    """open_clip only warns when a tag was trained with another activation than the name builds."""
    plain = name.replace("/", "-").removesuffix("-quickgelu")
    weights = open_clip.get_pretrained_cfg(plain, tag)
    if not weights:
        return name
    return f"{plain}-quickgelu" if weights.get("quick_gelu") else plain


def _require_whole(name: str, side: str, blocks: Blocks, tokens: bool) -> None:
    require(
        blocks in (0, "all") and not tokens,
        f"The {side} tower of {name} is not open_clip's plain transformer, so it can only be used whole: "
        f"set {side}_blocks to 0 or all, and tokens to false.",
    )
