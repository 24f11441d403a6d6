"""Finding and reading configs. One that ``extends`` others states only what differs from them."""

from pathlib import Path
from typing import Any

import yaml

from eigenlens import experiments
from eigenlens.core.errors import InputError, require
from eigenlens.core.files import File, read_text
from eigenlens.core.settings import Settings

SHIPPED = Path(experiments.__file__).parent
PLUGINS = ("losses", "weighers", "perturbations")


def find_config(name: File, beside: Path = Path()) -> Path:
    """The file itself, or else the shipped experiment of that name. ``.yaml`` may be left off."""
    path = Path(name)
    if (beside / path).is_file():
        return beside / path
    shipped = SHIPPED.joinpath(*path.parts[path.parts[:1] == ("experiments",) :])
    shipped = shipped if shipped.suffix else shipped.with_suffix(".yaml")
    names = ", ".join(sorted(sibling.name for sibling in shipped.parent.glob("*.yaml")))
    require(shipped.is_file(), f"There is no config {name}." + f" Shipped ones: {names}." * bool(names))
    return shipped


def read_yaml(path: Path) -> Settings:
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    require(isinstance(content, dict), f"{path} must hold `key: value` settings.")
    return content


def read_layers(path: Path, within: tuple[Path, ...] = ()) -> list[Settings]:
    """The configs that a file ``extends``, in order, and then its own content."""
    require(path.resolve() not in within, f"{path} extends itself.")
    own = read_yaml(path)
    bases = own.pop("extends", [])
    found = [find_config(str(base), path.parent) for base in (bases if isinstance(bases, list) else [bases])]
    return [*(layer for base in found for layer in read_layers(base, (*within, path.resolve()))), own]


def read_config(path: Path) -> Settings:
    """An experiment as one config."""
    config: Settings = {}
    for layer in read_layers(path):
        config = _merged(config, layer)
    return config


def _merged(base: Any, own: Any) -> Any:
    """Lists and dictionaries of plugins are replaced whole. A backbone with a class starts afresh."""
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    merged = dict(base)
    for key, value in own.items():
        anew = key in (*PLUGINS, "rates") or (
            key == "backbone" and isinstance(value, dict) and "class_path" in value
        )
        merged[key] = value if anew else _merged(base.get(key), value)
    return merged


def without_plugins(config: Settings) -> Settings:
    """Evaluation needs none, and so never imports a user's loss."""
    model = config.get("model")
    if not isinstance(model, dict) or not isinstance(model.get("init_args"), dict):
        return config
    kept = {key: value for key, value in model["init_args"].items() if key not in PLUGINS}
    return config | {"model": model | {"init_args": kept}}
