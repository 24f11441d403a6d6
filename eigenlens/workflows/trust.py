"""Parsing a config imports the classes that it names, so someone else's may only name ours."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eigenlens.core.errors import first_few, require
from eigenlens.core.settings import Settings

_OURS = re.compile(
    r"eigenlens\.(lightning_modules|datamodules|losses|networks|backbones|models|callbacks)\.[A-Z]\w*"
)
_WORD = re.compile(r"[\w-]*")
_TEXTS = re.compile(
    r"experiment|data\.init_args\.(root|images|review|noise_backbone|sketch_folder|columns\.\w+)"
    r"|model\.init_args\.(retriever\.init_args\.)?backbone\.init_args\.(name|pretrained)"
)
"""The settings that hold a name or a path."""


def require_ours(config: Settings, path: Path) -> None:
    foreign = list(_foreign(config))
    require(
        not foreign,
        f"{path} names code that is not part of eigenlens:\n{first_few(foreign)}\n"
        "If you trust whoever made it, pass --trust_checkpoint.",
    )


def _foreign(value: Any, key: str = "") -> Iterator[str]:
    """Every entry that could be read as outside code.

    The parser also takes a bare string for a class, for a further config, for an interpolation or for a
    boolean. So any text that is more than a word is suspect, and so is any mention of trust but a plain no.
    """
    if "trust" in key.lower():
        yield from [f"{key}: {value}"] * (value is not False and value is not None)
    elif isinstance(value, dict):
        for name, entry in value.items():
            yield from _foreign(entry, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _foreign(entry, key)
    elif isinstance(value, str) and _TEXTS.fullmatch(key):
        yield from [f"{key}: {value}"] * ("${" in value)
    elif isinstance(value, str):
        if not (_OURS if key.endswith("class_path") else _WORD).fullmatch(value) or Path(value).is_file():
            yield f"{key}: {value}"
    elif not (value is None or isinstance(value, bool | int | float)):
        yield f"{key}: {type(value).__name__}"
