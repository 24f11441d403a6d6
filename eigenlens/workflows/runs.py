"""A run folder belongs to one set of settings and one dataset, and never gets another's results."""

import inspect
import json
import pkgutil
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import eigenlens
from eigenlens.core.errors import InputError, first_few, require
from eigenlens.core.files import digest, read_json, write_text
from eigenlens.workflows.configs import class_paths

FORMAT = 1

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
_NOT_DATA = ("root", "cache", "num_workers", "download")


def result_settings(config: dict[str, Any], data_digest: str) -> dict[str, Any]:
    """The settings that affect results, as flat keys. Devices, loggers and paths are not among them."""
    data = {key: value for key, value in config["data"]["init_args"].items() if key not in _NOT_DATA}
    callbacks = config["trainer"]["callbacks"] or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    settings = {
        "seed_everything": config["seed_everything"],
        "model": config["model"],
        "data": data | {"class_path": config["data"]["class_path"], "content": data_digest},
        "trainer": {key: config["trainer"][key] for key in _TRAINER},
        "callbacks": [entry for entry in callbacks if not entry["class_path"].startswith("eigenlens.")],
    }
    own = [name for name in class_paths(settings) if name.split(".")[0] not in ("eigenlens", "lightning")]
    settings["source"] = {name: _source_digest(name) for name in own}
    return {key: value for key, value in flatten(settings) if value is not None}


def _source_digest(class_path: str) -> str | None:
    """Editing one's own loss makes a new run."""
    try:
        return digest(inspect.getsource(pkgutil.resolve_name(class_path)))
    except (OSError, TypeError):  # defined in a notebook or at the prompt
        return None


def flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, float(value) if type(value) is int else value


class RunFolder:
    """``config.yaml``, ``run.json``, ``metrics.csv``, ``checkpoints/``, ``figures/`` and ``results.json``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoints" / "last.ckpt"
        self._results, self._claim = path / "results.json", path / "run.json"

    def _read(self, path: Path) -> dict[str, Any]:
        content = read_json(path) if path.exists() else {}
        require(
            content.get("format", 0) <= FORMAT, f"{path} has a newer format. Upgrade eigenlens to open it."
        )
        return content

    def results(self) -> dict[str, Any]:
        """The content of ``results.json``; empty until the run has finished."""
        return self._read(self._results)

    def settings(self) -> dict[str, Any]:
        return self._read(self._claim).get("settings", {})

    def require_free_for(self, settings: dict[str, Any]) -> None:
        """Refuse a folder that holds something which these settings did not make."""
        theirs = self.settings()
        if not theirs:
            taken = [
                name
                for name in ("config.yaml", "results.json", "metrics.csv", "checkpoints")
                if (self.path / name).exists()
            ]
            require(
                not taken,
                f"{self.path} already has {', '.join(taken)}, but is not a run folder. Choose another.",
            )
        elif theirs != settings and (self.checkpoint.exists() or self._results.exists()):
            changed = first_few(differences(theirs, settings))
            raise InputError(
                f"{self.path} holds another run, which differs in:\n{changed}\n"
                "Choose another --trainer.default_root_dir, or leave it out."
            )

    @contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=-1 if wait else 0).acquire()
        except Timeout as error:
            raise InputError(f"Another process is running in {self.path}.") from error
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Set --trainer.default_root_dir."
            ) from error
        with lock:
            for leftover in self.checkpoint.parent.glob(".*.partial"):  # from a kill during a save
                leftover.unlink()
            yield

    def claim(self, settings: dict[str, Any], config_yaml: str) -> None:
        write_text(self._claim, json.dumps({"format": FORMAT, "settings": settings}, indent=2) + "\n")
        write_text(self.path / "config.yaml", config_yaml)

    def write_results(self, **sections: dict[str, Any]) -> None:
        """Add to the sections of ``results.json``."""
        packages = ("torch", "lightning", "open_clip_torch", "transformers")
        versions = {"eigenlens": eigenlens.__version__, "python": platform.python_version()}
        results = {"format": FORMAT, **self.results()}
        for name, section in sections.items():
            results[name] = results.get(name, {}) | section
        results.setdefault("versions", versions | {package: version(package) for package in packages})
        write_text(self._results, json.dumps(results, indent=2) + "\n")


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        "the data's content" if key == "data.content" else f"{key}: {old.get(key)} then, {new.get(key)} now"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]
