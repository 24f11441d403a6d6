"""An open_clip model with the right weights, activation, preprocessing and tokenizer."""

import logging
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import open_clip
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from safetensors import SafetensorError
from torch import nn

from eigenlens.backbones.open_clip import converting, plain
from eigenlens.core.errors import InputError, cause_of, require

_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")
_FAILURES = (RuntimeError, OSError, ValueError, ImportError, EOFError, UnpicklingError, SafetensorError)


def load(name: str, pretrained: str | None, preprocess: str | None, memory: Path) -> plain.Loaded:
    """A published model of the plain shape is remembered in the folder ``memory``, and opened from there."""
    model, config, tokenizer = _create(name, pretrained, preprocess)
    stock = plain.Loaded(model, config, tokenizer, _is_plain_image(model.visual), _is_plain_text(model))
    if ":" in name or not (tag := open_clip.get_pretrained_cfg(_plain(name), str(pretrained))):
        return stock
    if not plain.fits(config, weights := open_clip.download_pretrained(tag)):
        return stock
    with suppress(InputError):  # the cache may be read-only
        portable = converting.portable_tokenizer(tokenizer, fixed=False).tokenizer
        plain.remember(memory, f"{name}:{pretrained}: config and tokenizer", stock, weights, portable)
    return plain.recall(memory) or stock


def _is_plain_image(model: Any) -> bool:
    pooled = type(model) is VisionTransformer and model.attn_pool is None and model.pool_type == "tok"
    return pooled and model.proj is not None and _has_plain_blocks(model)


def _is_plain_text(model: Any) -> bool:
    pooled = type(model) is open_clip.CLIP and model.text_pool_type == "argmax"
    causal = pooled and model.attn_mask is not None
    return causal and isinstance(model.text_projection, nn.Parameter) and _has_plain_blocks(model)


def _has_plain_blocks(model: Any) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in model.transformer.resblocks)


def _create(name: str, pretrained: str | None, preprocess: str | None) -> tuple[Any, dict[str, Any], Any]:
    """The model, its config and its tokenizer."""
    preprocessing = None
    if ":" in name:
        pretrained = None
    else:
        require(pretrained, f"{name} needs weights: set `pretrained` to a tag or a file.")
        name = with_right_activation(name, str(pretrained))
        if preprocess or Path(str(pretrained)).is_file():
            preprocessing = preprocessing_of(name, preprocess)
    logging.getLogger("open_clip").setLevel(logging.CRITICAL)  # it logs each error that it raises
    part = f"open_clip model {name} ({pretrained or 'its own weights'})"
    try:
        with plain.SkipRandomInit():
            model = open_clip.create_model(
                name, pretrained, require_pretrained=True, force_preprocess_cfg=preprocessing
            )
        part = f"tokenizer of {name}"
        return model, open_clip.get_model_config(name), open_clip.get_tokenizer(name)
    except _FAILURES as error:
        raise InputError(
            f"Cannot load the {part}: {cause_of(error)}\n"
            "To use a local copy, pass --model.backbone.pretrained WEIGHTS_FILE "
            "or --model.backbone.name local-dir:FOLDER."
        ) from error


def with_right_activation(name: str, tag: str) -> str:
    """open_clip only warns when a tag was trained with another activation than the name builds."""
    weights = open_clip.get_pretrained_cfg(_plain(name), tag)
    if not weights:
        return name
    return f"{_plain(name)}-quickgelu" if weights.get("quick_gelu") else _plain(name)


def preprocessing_of(name: str, tag: str | None) -> dict[str, Any] | None:
    """A file of weights does not say how its pictures were prepared, but the architecture's tags do."""
    if tag == "openai":  # open_clip's default
        return None
    name = name.replace("/", "-")
    known = {
        each: {key: open_clip.get_pretrained_cfg(name, each)[key] for key in _PREPROCESSING}
        for each in open_clip.list_pretrained_tags_by_model(name)
    }
    if tag:
        require(tag in known, f"preprocess must be one of {name}'s tags, not {tag}: {', '.join(known)}.")
        return known[tag]
    first = next(iter(known.values()), None)
    require(
        all(found == first for found in known.values()),
        f"The published weights of {name} differ in their preprocessing, and a file names none.\n"
        f"Pass --model.backbone.preprocess with the tag that it came from: {', '.join(known)}.",
    )
    return first


def _plain(name: str) -> str:
    return name.replace("/", "-").removesuffix("-quickgelu")
