"""A run folder belongs to one set of settings and one dataset, and never gets another's results."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

import eigenlens
from eigenlens.core.errors import InputError, first_few, require
from eigenlens.core.files import File, read_json, require_format, write_json, write_text
from eigenlens.core.settings import Settings
from eigenlens.storage.checkpoints import LAST
from eigenlens.workflows.identity import differences

CLAIM_FORMAT, RESULTS_FORMAT = 2, 1
_FILES = ("config.yaml", "results.json", "metrics.csv", "checkpoints", "report.html", "figures", "table")
_FILES += ("split.csv", "spectra.csv", "completeness.csv", "queries.parquet", "bootstrap.parquet")  # type: ignore[assignment]


class Run:
    """A run's folder. It can be passed wherever a path to one can, as in ``eigenlens.load(run)``.

    Attributes:
        path: The folder.
        checkpoint: Its last checkpoint.
        report: Its ``report.html``.
    """

    def __init__(self, path: File) -> None:
        self.path = Path(path)
        self.checkpoint, self.report = self.path / LAST, self.path / "report.html"
        self._results, self._claim = self.path / "results.json", self.path / "run.json"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def exists(self) -> bool:
        return self._claim.exists() or self.checkpoint.exists()

    @property
    def metrics(self) -> dict[str, float]:
        """In percent, keyed as in ``results.json``: ``test/recall@1``."""
        return self.results().get("metrics", {})

    @property
    def untrained(self) -> dict[str, float]:
        """The same for the weights that training started from."""
        return self.results().get("untrained", {})

    def results(self) -> dict[str, Any]:
        """The content of ``results.json``; empty until the run has finished."""
        return _read(self._results, RESULTS_FORMAT)

    def settings(self) -> Settings:
        """Those that affect results."""
        return _read(self._claim, CLAIM_FORMAT).get("settings", {})

    def require_free_for(self, settings: Settings) -> None:
        """Refuse a folder that holds something which these settings did not make."""
        advice = "Choose another --trainer.default_root_dir, leave it out, or pass --overwrite."
        if not (theirs := self.settings()):
            taken = ", ".join(name for name in _FILES if (self.path / name).exists())
            require(not taken, f"{self.path} already has {taken}, but is not a run folder. Choose another.")
        elif theirs != settings and (self.checkpoint.exists() or self._results.exists()):
            if _read(self._claim, CLAIM_FORMAT)["format"] == 1:
                raise InputError(f"{self.path} holds a run of eigenlens 0.1.0. {CANNOT_RESUME}\n{advice}")
            changed = first_few(differences(theirs, settings))
            raise InputError(f"{self.path} holds another run, which differs in:\n{changed}\n{advice}")

    def clear(self) -> None:
        """Remove what an earlier run wrote. Other files stay, and so does a folder that is no run's."""
        for path in (self.path / name for name in _FILES if self.settings()):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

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
            for folder in (self.path, *(self.path / name for name in _FILES)):
                for leftover in folder.glob(f".*.{'?' * 32}.partial"):  # from a kill during a write
                    leftover.unlink()
            yield

    def claim(self, settings: Settings, config: Settings) -> None:
        write_json(self._claim, {"format": CLAIM_FORMAT, "settings": settings})
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False))

    def with_sections(self, **sections: dict[str, Any]) -> dict[str, Any]:
        """The results, with entries added to their sections."""
        packages = ("torch", "lightning", "open_clip_torch", "transformers")
        versions = {"eigenlens": eigenlens.__version__, "python": platform.python_version()}
        results = {"format": RESULTS_FORMAT, **self.results()}
        for name, section in sections.items():
            results[name] = results.get(name, {}) | section
        results.setdefault("versions", versions | {package: version(package) for package in packages})
        return results

    def write_results(self, results: dict[str, Any]) -> None:
        """This marks the run as finished, so it comes last."""
        write_json(self._results, results)


CANNOT_RESUME = (
    "It cannot be resumed or checked against the data: 0.1.0 did not record the pictures' content, and "
    "RankVR's objective has changed since. Its weights still load, as for `test`, `index` and `fit --start`."
)


def _read(path: Path, newest: int) -> dict[str, Any]:
    if not path.exists():
        return {}
    require_format(content := read_json(path), newest, path, "run's file")
    return content
