"""An open_clip model with the right weights, activation, preprocessing and tokenizer."""

import logging
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import open_clip
from safetensors import SafetensorError
from torch.overrides import TorchFunctionMode

from eigenlens.core.errors import InputError, cause_of, require

_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")
_FAILURES = (RuntimeError, OSError, ValueError, ImportError, EOFError, UnpicklingError, SafetensorError)


class _SkipRandomInit(TorchFunctionMode):
    """Drawing 150 million numbers that the pretrained weights then replace takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def load(name: str, pretrained: str | None, preprocess: str | None) -> tuple[Any, dict[str, Any], Any]:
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
        with _SkipRandomInit():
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
