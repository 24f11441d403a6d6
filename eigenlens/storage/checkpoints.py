"""A Lightning checkpoint with eigenlens's stamp, read as plain data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import read_tensors, require_format, write_tensors
from eigenlens.core.progress import note
from eigenlens.core.settings import Settings
from eigenlens.models.saving import SavedModel
from eigenlens.storage.format1 import migrate_checkpoint

FORMAT = 2
LAST = Path("checkpoints", "last.ckpt")
_PREFIX = "retriever."


class Checkpoint(NamedTuple):
    path: Path
    format: int
    """The one that it was written in."""
    model: SavedModel
    stopped_at: str | None
    """How far the training had come, if it had not finished."""
    config: Settings
    """Every setting of its run. Empty if a plain Trainer wrote it."""
    settings: Settings
    """Those that affect results."""
    epochs: int
    """How many it had begun."""
    steps: int

    def note_if_unfinished(self) -> None:
        if self.stopped_at:
            note(f"{self.path} is from an unfinished run: it was saved at {self.stopped_at}.")


def stamp(model: SavedModel, stopped_at: str | None) -> Settings:
    """What a module adds to a checkpoint, under ``eigenlens``. The state is in Lightning's ``state_dict``."""
    return {"format": FORMAT, "model": model.header(), "stopped_at": stopped_at}


def saved_model(content: dict[str, Any]) -> SavedModel:
    """The retriever in a checkpoint of the current format."""
    state: dict[str, Tensor] = content["state_dict"]
    own = {name.removeprefix(_PREFIX): value for name, value in state.items() if name.startswith(_PREFIX)}
    return SavedModel(state=own, **content["eigenlens"]["model"])


def store_chosen(path: Path, weights: Mapping[str, Tensor]) -> None:
    """Make these the checkpoint's model. The last weights stay under ``last``, for training on."""
    content = read_tensors(path, "checkpoint", mapped=False)
    chosen = {_PREFIX + name: weight.detach().cpu() for name, weight in weights.items()}
    content["eigenlens"].setdefault("last", {name: content["state_dict"][name] for name in chosen})
    write_tensors(path, content | {"state_dict": content["state_dict"] | chosen})


def read_checkpoint(path: Path) -> Checkpoint:
    """``path`` is the file, or a run's folder."""
    if path.is_dir():
        require(
            (path / LAST).is_file(), f"{path} has no {LAST.as_posix()}. Name the folder of a trained run."
        )
        path /= LAST
    require(path.is_file(), f"There is no checkpoint {path}.")
    content = read_tensors(path, "checkpoint")
    found = require_format(isinstance(content, dict) and content.get("eigenlens"), FORMAT, path, "checkpoint")
    try:
        content = migrate_checkpoint(content, path) if found == 1 else content
        run = content["eigenlens"]
        settings = run.get("config", {}), run.get("settings", {})
        done = content.get("epoch", 0) + 1, content.get("global_step", 0)
        return Checkpoint(path.resolve(), found, saved_model(content), run["stopped_at"], *settings, *done)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: it is not laid out as a checkpoint ({error!r}).") from error
