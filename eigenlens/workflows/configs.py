"""Where a command's settings come from: files, shipped experiments, and checkpoints."""

import json
import re
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from eigenlens import experiments
from eigenlens.callbacks.checkpointing import FORMAT
from eigenlens.core.errors import InputError, first_few, require
from eigenlens.core.files import read_tensors, read_text

SHIPPED = Path(experiments.__file__).parent
_OURS = re.compile(r"eigenlens\.(lightning_modules|datamodules|losses|networks|callbacks)\.[A-Z]\w*")
_WORD = re.compile(r"[\w-]*")
_NAMES = {
    "experiment",
    "data.init_args.root",
    "data.init_args.sketch_folder",
    "model.init_args.backbone.init_args.name",
    "model.init_args.backbone.init_args.pretrained",
}


class Stored(NamedTuple):
    """What a checkpoint says about the run that wrote it."""

    path: Path
    config: dict[str, Any]
    settings: dict[str, Any]


def find_config(name: str) -> Path:
    """The file itself, or else the shipped experiment of that name."""
    path = Path(name)
    if path.is_file():
        return path
    shipped = SHIPPED.joinpath(*path.parts[path.parts[:1] == ("experiments",) :])
    names = ", ".join(sorted(sibling.name for sibling in shipped.parent.glob("*.yaml")))
    require(shipped.is_file(), f"There is no config {name}." + f" Shipped ones: {names}." * bool(names))
    return shipped


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    require(isinstance(content, dict), f"{path} must hold `key: value` settings.")
    return content


def read_checkpoint(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"There is no checkpoint {path}.")
    checkpoint = read_tensors(path, "checkpoint")
    require(
        isinstance(checkpoint, dict) and "eigenlens" in checkpoint, f"{path} is not an eigenlens checkpoint."
    )
    found = checkpoint["eigenlens"]["format"]
    require(found <= FORMAT, f"{path} has format {found}. Upgrade eigenlens to open it.")
    return checkpoint


def read_stored(path: Path) -> Stored:
    stamp = read_checkpoint(path)["eigenlens"]
    return Stored(path.resolve(), stamp["config"], stamp["settings"])


def class_paths(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        if "class_path" in config:
            yield str(config["class_path"])
        config = list(config.values())
    if isinstance(config, list):
        for value in config:
            yield from class_paths(value)


def layer(command: str, arguments: list[str]) -> tuple[list[str], Stored | None]:
    """Rewrite a command's arguments so that each config is found and a checkpoint supplies the rest.

    Outside ``fit``, the model is always the checkpoint's, changed only by flags, and has no plugins.
    The data is the checkpoint's unless a config names some.
    """
    parser = ArgumentParser(add_help=False, allow_abbrev=False, prog=f"eigenlens {command}")
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--ckpt_path")
    parser.add_argument("--trust_checkpoint", action="store_true")
    known, flags = parser.parse_known_args(arguments)
    paths = [find_config(name) for name in known.config]
    configs = [read_yaml(path) for path in paths]
    if paths:
        configs.insert(0, {"experiment": paths[0].stem})
    stored = read_stored(Path(known.ckpt_path)) if known.ckpt_path else None
    if command != "fit":
        configs = [without_plugins(config) for config in configs]
    if stored and (command != "fit" or not paths):
        inherited = _for_resuming(stored) if command == "fit" else _for_evaluation(stored.config, configs)
        if not known.trust_checkpoint:
            _require_ours(inherited, stored.path)
        configs = [
            inherited,
            *({key: v for key, v in config.items() if key != "model"} for config in configs),
        ]
    require(
        configs or flags,
        f"Name an experiment, as in: eigenlens {command} --config experiments/scenes_rankvr.yaml",
    )
    return [command, *(f"--config={json.dumps(config, default=str)}" for config in configs), *flags], stored


def without_plugins(config: dict[str, Any]) -> dict[str, Any]:
    model = config.get("model")
    if not isinstance(model, dict) or not isinstance(model.get("init_args"), dict):
        return config
    kept = {key: value for key, value in model["init_args"].items() if key not in ("losses", "weighers")}
    return config | {"model": model | {"init_args": kept}}


def _for_resuming(stored: Stored) -> dict[str, Any]:
    """The checkpoint's settings, less the run folder, which may have moved."""
    trainer = stored.config["trainer"] | {"default_root_dir": None}
    return stored.config | {"trainer": trainer}


def _for_evaluation(stored: dict[str, Any], given: list[dict[str, Any]]) -> dict[str, Any]:
    names_data = any("class_path" in (config.get("data") or {}) for config in given)
    keys = ["experiment", "seed_everything", "model", *([] if names_data else ["data"])]
    return without_plugins({key: stored[key] for key in keys})


def _require_ours(config: dict[str, Any], path: Path) -> None:
    """Parsing a class path imports it, so someone else's checkpoint may only name classes of ours."""
    foreign = list(_foreign(config))
    require(
        not foreign,
        f"{path} names code that is not part of eigenlens:\n{first_few(foreign)}\n"
        "If you trust whoever made it, pass --trust_checkpoint.",
    )


def _foreign(value: Any, key: str = "") -> Iterator[str]:
    """Every entry that could be read as outside code.

    The parser also takes a bare string for a class, for a further config, or for an interpolation, so
    any text that is more than a word is suspect, unless its key is known to hold a name or a path.
    """
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from _foreign(entry, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list):
        for entry in value:
            yield from _foreign(entry, key)
    elif isinstance(value, str) and key in _NAMES:
        yield from [f"{key}: {value}"] * ("${" in value)
    elif isinstance(value, str):
        if not (_OURS if key.endswith("class_path") else _WORD).fullmatch(value) or Path(value).is_file():
            yield f"{key}: {value}"
    elif value and key.endswith("trust_remote_code"):
        yield f"{key}: {value}"
