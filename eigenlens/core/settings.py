"""Objects as plain settings, ``{"class_path": ..., "init_args": {...}}``, and back."""

import inspect
import pkgutil
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import wraps
from pathlib import PurePath
from typing import Any

from eigenlens.core.errors import InputError, cause_of, require

Settings = dict[str, Any]

_OURS = re.compile(r"eigenlens\.(models|backbones)\.[A-Z]\w*")


class Configurable:
    """Remembers the arguments that it was made with, so that it can be made again."""

    _arguments: Settings

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not (init := vars(cls).get("__init__")):
            return

        @wraps(init)
        def remembering(self: Any, /, *args: Any, **kwargs: Any) -> None:
            if "_arguments" not in vars(self):  # a subclass's call comes first
                bound = inspect.signature(init).bind(self, *args, **kwargs)
                bound.apply_defaults()
                names = list(bound.arguments)[1 : len(bound.args)]
                vars(self)["_arguments"] = dict(zip(names, bound.args[1:], strict=False)) | bound.kwargs
            init(self, *args, **kwargs)

        setattr(cls, "__init__", remembering)  # noqa: B010

    def settings(self) -> Settings:
        module = type(self).__module__.split(".")
        package = ".".join(module[:2] if module[0] == "eigenlens" else module)
        return {"class_path": f"{package}.{type(self).__qualname__}", "init_args": _plain(self._arguments)}


def _plain(value: Any) -> Any:
    if isinstance(value, Configurable):
        return value.settings()
    if isinstance(value, Mapping):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, PurePath):
        return str(value)
    return (
        value if value is None or type(value) in (str, int, float, bool) else {"object": type(value).__name__}
    )


def overridden(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy with some arguments changed. Their keys have dots, as in ``backbone.name``."""
    settings = deepcopy(settings)
    for key, value in changes.items():
        owner: Any = {"": settings}
        name = ""
        for part in key.replace("init_args.", "").split("."):
            owner, name = owner[name].get("init_args", {}) if isinstance(owner[name], dict) else {}, part
            require(name in owner, f"The model has no setting `{key}`. Allowed there: {', '.join(owner)}.")
        owner[name] = value
    return settings


def distrusted(settings: Any) -> Any:
    """Someone else's settings, which may name only classes of ours and cannot ask for remote code."""
    if isinstance(settings, list):
        return [distrusted(entry) for entry in settings]
    if not isinstance(settings, dict):
        return settings
    require(
        "class_path" not in settings or _OURS.fullmatch(str(settings["class_path"])),
        f"The model names code that is not part of eigenlens: {settings.get('class_path')}\n"
        "If you trust whoever made it, pass --trust_checkpoint, or trust=True in Python.",
    )
    return {
        key: False if key == "trust_remote_code" else distrusted(value) for key, value in settings.items()
    }


def instantiate(settings: Any) -> Any:
    """The object that ``settings`` describe. It imports the classes that they name."""
    if not isinstance(settings, dict):
        return settings
    require(
        list(settings) != ["object"],
        f"The model was made with a {settings.get('object')} as an argument, which could not be saved. "
        "Give its class only names and numbers.",
    )
    if "class_path" not in settings:
        return settings
    try:
        kind = pkgutil.resolve_name(settings["class_path"])
        arguments = {name: instantiate(value) for name, value in settings["init_args"].items()}
        return kind(**arguments)
    except (ImportError, AttributeError, TypeError, KeyError) as error:
        raise InputError(f"Cannot make a {settings['class_path']}: {cause_of(error)}") from error


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under the name that its flag has. Integers become floats, so that 1 equals 1.0."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, float(value) if type(value) is int else value
