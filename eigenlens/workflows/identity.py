"""What makes two runs the same run: the settings, the data's content and the user's own code."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import digest, file_digest
from eigenlens.core.pictures import file_identity
from eigenlens.core.settings import Settings, flatten
from eigenlens.storage import Checkpoint

_TRAINER = (
    "precision",
    "max_epochs",
    "max_steps",
    "max_time",
    "limit_train_batches",
    "overfit_batches",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "fast_dev_run",
)
_VALIDATION = ("check_val_every_n_epoch", "val_check_interval", "limit_val_batches")
_NOT_DATA = ("root", "images", "columns", "encoding", "review", "cache", "num_workers", "download")
"""They say where the data is and how to read it. Its content is hashed instead."""


def result_settings(config: Settings, data_digest: str) -> Settings:
    """The settings that affect results, as flat keys. Devices, loggers and paths are not among them."""
    data = {key: value for key, value in config["data"]["init_args"].items() if key not in _NOT_DATA}
    callbacks = config["trainer"]["callbacks"] or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    settings = {
        "seed_everything": config["seed_everything"],
        "model": config.get("model"),
        "choose": config["choose"] or None,
        "schedule": config["schedule"],
        "data": data | {"class_path": config["data"]["class_path"], "content": data_digest},
        "trainer": {key: config["trainer"][key] for key in _TRAINER},
        "callbacks": [entry for entry in callbacks if not entry["class_path"].startswith("eigenlens.")],
    }
    if config["choose"]:  # they decide which weights can be chosen
        settings["trainer"] |= {key: config["trainer"][key] for key in _VALIDATION}
    own = [name for name in _class_paths(settings) if name.split(".")[0] not in ("eigenlens", "lightning")]
    settings["source"] = {name: _source_digest(name) for name in own}
    settings["backbone_files"] = _local_files(dict(flatten(config.get("model") or {})))
    return {key: value for key, value in flatten(settings) if value is not None}


def differences(old: Settings, new: Settings) -> list[str]:
    def describe(key: str) -> str:
        if key.startswith("source."):
            return f"the code of {key.removeprefix('source.')}, or of a file that it imports"
        named = {"data.content": "the data's content", "backbone_files": "the backbone's files"}
        return named.get(key, f"{key}: {old.get(key)} then, {new.get(key)} now")

    return [describe(key) for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]


def lineage(stored: Checkpoint, settings: Settings) -> Settings:
    """What marks a run that goes on from a checkpoint. Of its settings, only the length may differ."""
    mark = {key: stored.settings[key] for key in ("continues",) if key in stored.settings}
    length = {"trainer.max_epochs": stored.epochs, "trainer.max_steps": stored.steps}
    then, now = (
        {key: x for key, x in side.items() if key not in length} for side in (stored.settings, settings)
    )
    changed = differences(then, now | mark)
    require(not changed, f"{stored.path} cannot resume with other settings:\n{first_few(changed)}")
    if settings | mark == stored.settings:
        return mark
    for key, done in length.items():
        require(
            not 0 <= settings.get(key, -1) <= done,
            f"{stored.path} cannot resume with other settings, except to train for longer. "
            f"It has reached {done}, so {key} must be more than that.",
        )
    return {"continues": digest(stored.settings)}


def _class_paths(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        if "class_path" in config:
            yield str(config["class_path"])
        config = list(config.values())
    if isinstance(config, list):
        for value in config:
            yield from _class_paths(value)


def _local_files(model: Settings) -> str | None:
    """A hash of a backbone that is on this machine, whose name says nothing of its weights."""
    named = [
        str(value) for key, value in model.items() if key.endswith(("backbone.name", "backbone.pretrained"))
    ]
    paths = [Path(name.removeprefix("local-dir:")) for name in named if name]
    files = [file for path in paths for file in ([path] if path.is_file() else sorted(path.glob("[!.]*")))]
    return digest([file_identity(str(file)) for file in files if file.is_file()]) if files else None


def _source_digest(class_path: str) -> str | None:
    """A hash of a class's file, and of every file of the user's own that it imports, however indirectly."""
    file = getattr(import_module(class_path.rpartition(".")[0]), "__file__", None)
    if not file:  # defined in a notebook or at the prompt
        return None
    installed = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
    roots = [
        root for entry in sys.path if not any(map((root := Path(entry).resolve()).is_relative_to, installed))
    ]
    files = [Path(file).resolve()]
    for path in files:  # it grows
        files += [found for found in dict.fromkeys(_imports(path, roots)) if found not in files]
    return digest([file_digest(path) for path in files])


def _imports(path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package, level = getattr(node, "module", None), getattr(node, "level", 0)
        for alias in node.names:
            parts = ".".join(filter(None, (package, alias.name))).split(".")
            for root in [path.parents[level - 1]] if level else [] if parts[0] == "eigenlens" else roots:
                for place in (root.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)):
                    yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
