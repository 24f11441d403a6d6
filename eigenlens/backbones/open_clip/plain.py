"""A published CLIP of the plain shape, opened without open_clip, whose import takes seconds.

Our towers run the blocks themselves, so all they need is the weights under open_clip's names. The cache
remembers where those are, with the config and the tokenizer.
"""

import html
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import ftfy
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from eigenlens.core.files import read_json, write_json, write_text
from eigenlens.core.places import LABEL

_KEYS = {
    "vision_cfg": {"image_size", "layers", "width", "patch_size"},
    "text_cfg": {"context_length", "vocab_size", "width", "heads", "layers"},
}
_HEAD_WIDTH = 64


class Loaded(NamedTuple):
    model: Any
    config: dict[str, Any]
    tokenize: Any
    plain_image: bool = True
    """Whether the tower is a plain transformer, which can be cut between its blocks."""
    plain_text: bool = True


class SkipRandomInit(TorchFunctionMode):
    """Drawing 150 million numbers that the pretrained weights then replace takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


class _Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).to(x.dtype)


class QuickGELU(nn.Module):
    """Only a mark: ``run_blocks`` computes it."""


def _holder(**parts: Any) -> Any:
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def _weight(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


def _transformer(layers: int, width: int, heads: int, quick: bool) -> nn.Module:
    def block() -> nn.Module:
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        mlp = OrderedDict[str, Any](c_fc=widen, gelu=QuickGELU() if quick else nn.GELU(), c_proj=narrow)
        first = {"ln_1": _Norm(width), "attn": nn.MultiheadAttention(width, heads), "ls_1": nn.Identity()}
        return _holder(**first, ln_2=_Norm(width), mlp=nn.Sequential(mlp), ls_2=nn.Identity())

    return _holder(width=width, resblocks=nn.ModuleList(block() for _ in range(layers)))


def _model(config: dict[str, Any]) -> Any:
    """The weights are in open_clip's order, on which a stored model's digest depends."""
    image, text, quick = config["vision_cfg"], config["text_cfg"], config.get("quick_gelu", False)
    width, patch, side = image["width"], image["patch_size"], image["image_size"] // image["patch_size"]
    visual = _holder(
        patch_size=(patch, patch),
        grid_size=(side, side),
        class_embedding=_weight(width),
        positional_embedding=_weight(side * side + 1, width),
        proj=_weight(width, config["embed_dim"]),
        conv1=nn.Conv2d(3, width, patch, patch, bias=False),
        patch_dropout=nn.Identity(),
        ln_pre=_Norm(width),
        transformer=_transformer(image["layers"], width, width // _HEAD_WIDTH, quick),
        ln_post=_Norm(width),
    )
    return _holder(
        vocab_size=text["vocab_size"],
        context_length=text["context_length"],
        positional_embedding=_weight(text["context_length"], text["width"]),
        text_projection=_weight(text["width"], config["embed_dim"]),
        logit_scale=_weight(),
        logit_bias=None,
        visual=visual,
        transformer=_transformer(text["layers"], text["width"], text["heads"], quick),
        token_embedding=nn.Embedding(text["vocab_size"], text["width"]),
        ln_final=_Norm(text["width"]),
    )


class Tokenize(NamedTuple):
    tokenizer: Tokenizer

    def __call__(self, texts: list[str]) -> Tensor:
        """Cleaned as open_clip does."""
        fixed = (html.unescape(html.unescape(ftfy.fix_text(text))) for text in texts)
        ids = [self.tokenizer.encode(" ".join(text.split()).lower()).ids for text in fixed]
        return pad_sequence([torch.tensor(row) for row in ids], batch_first=True)


def fits(config: dict[str, Any], weights: str) -> bool:
    same_keys = all(set(config[tower]) == keys for tower, keys in _KEYS.items())
    plain = same_keys and set(config) <= {"embed_dim", "quick_gelu", *_KEYS}
    return plain and isinstance(config["vision_cfg"]["image_size"], int) and weights.endswith(".safetensors")


def remember(folder: Path, label: str, stock: Loaded, weights: str, tokenizer: Tokenizer) -> None:
    write_text(folder / LABEL, label)
    write_text(folder / "tokenizer.json", tokenizer.to_str())
    given = {"config": stock.config, "preprocessing": stock.model.visual.preprocess_cfg, "weights": weights}
    write_json(folder / "model.json", given)


def recall(folder: Path) -> Loaded | None:
    """None if it is not remembered, or if a file has since gone or been damaged."""
    try:
        given = read_json(folder / "model.json")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        with SkipRandomInit():
            model = _model(given["config"])
        model.load_state_dict({key: x.float() for key, x in load_file(given["weights"]).items()}, assign=True)
    except Exception:  # tokenizers and safetensors raise nothing narrower
        return None
    model.visual.preprocess_cfg = given["preprocessing"]
    return Loaded(model, given["config"], Tokenize(tokenizer))
