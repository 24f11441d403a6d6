"""Dotted flags, such as ``--model.backbone.name FOLDER``, to settings and back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from eigenlens.core.errors import InputError, require

_TEXTS = ("name", "pretrained", "root", "images", "encoding", "review")
"""Settings whose values are never numbers or lists, however they are spelt."""


def take_flags(arguments: Sequence[str], section: str) -> tuple[dict[str, Any], list[str]]:
    """The settings that ``--<section>.…`` flags give, by the rest of their names; and the other arguments."""
    settings, others, rest = {}, [], iter(arguments)
    for argument in rest:
        if not argument.startswith(f"--{section}."):
            others.append(argument)
            continue
        flag, joined, text = argument.partition("=")
        value = text if joined else next(rest, None)
        require(value is not None, f"{flag} needs a value.")
        key = flag.removeprefix(f"--{section}.").replace("init_args.", "")
        try:
            is_text = key.rpartition(".")[2] in _TEXTS or key.startswith("columns.")
            settings[key] = value if is_text else yaml.safe_load(str(value))
        except yaml.YAMLError as error:
            raise InputError(f"{flag}: {value} is not a valid value.") from error
    return settings, others


def as_flags(settings: Mapping[str, Any], section: str = "") -> list[str]:
    prefix = f"--{section}." if section else "--"
    return [
        f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
        for key, value in settings.items()
    ]
