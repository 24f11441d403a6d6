"""``eigenlens.load``: a retriever, ready to use, from wherever it is stored."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from eigenlens.backbones import Backbone, backbone_settings
from eigenlens.core.errors import InputError, require
from eigenlens.core.hardware import DTYPES, choose_device, choose_precision
from eigenlens.core.settings import instantiate
from eigenlens.models import ComposedRetriever, DualEncoder, MultimodalEmbedder, Retriever
from eigenlens.models.saving import SETTINGS, SavedModel
from eigenlens.storage.checkpoints import read_checkpoint

_BACKBONE_FILES = ("config.json", "open_clip_config.json", "adapter_config.json")
_PLAIN: dict[str, Callable[[Backbone], Retriever]] = {
    "none": DualEncoder,
    "composer": ComposedRetriever,
    "joint": MultimodalEmbedder,
}


def load(
    source: str | os.PathLike[str],
    *,
    device: str | torch.device | None = None,
    precision: str | int | None = None,
    trust: bool = False,
    changes: Mapping[str, Any] | None = None,
    trained: bool = True,
) -> Retriever:
    """A trained model, or a backbone as an untrained one.

    Args:
        source: A run's folder, a checkpoint, a folder from ``Retriever.save``, or a backbone's name.
        device: By default a GPU, if there is one.
        precision: ``32``, ``bf16`` or ``16``. By default, mixed precision where the hardware has it.
        trust: Import whatever classes the stored files name, and run the remote code that they ask for.
        changes: Settings to replace, such as ``{"backbone.name": FOLDER}`` or ``{"shortlist": 100}``.
        trained: False gives a stored model as it was before any training.

    Example:
        >>> model = eigenlens.load("runs/mine")
        >>> model.encode_queries(text=["a red shoe"])
    """
    place = choose_device(device)
    precision = choose_precision(precision, place.type)
    if is_stored(source):
        return ready(Retriever.restore(read_model(Path(source)), trust, changes, trained), place, precision)
    return ready(_untrained(os.fspath(source), changes or {}), place, precision)


def ready(model: Retriever, device: str | torch.device | None, precision: str | int | None) -> Retriever:
    """On that device and in that precision, for inference."""
    place = choose_device(device)
    return model.use_precision(DTYPES[choose_precision(precision, place.type)]).to(place).eval()


def is_stored(source: str | os.PathLike[str]) -> bool:
    """Whether it names a place of ours, rather than a backbone."""
    path = Path(source)
    if path.exists():
        return not any((path / name).is_file() for name in _BACKBONE_FILES)
    meant_as_path = (
        path.is_absolute() or path.suffix == ".ckpt" or (len(path.parts) > 1 and path.parent.exists())
    )
    require(not meant_as_path or ":" in str(path)[2:], f"There is no run, checkpoint or model {source}.")
    return False


def read_model(path: Path) -> SavedModel:
    if (path / SETTINGS).is_file():
        return SavedModel.read(path)
    checkpoint = read_checkpoint(path)
    checkpoint.note_if_unfinished()
    return checkpoint.model


def _untrained(name: str, changes: Mapping[str, Any]) -> Retriever:
    wrong = [key for key in changes if not key.startswith("backbone.")]
    require(not wrong, f"An untrained model has only its backbone's settings, not {', '.join(wrong)}.")
    try:
        settings = backbone_settings(name)
        settings["init_args"] |= {key.rpartition(".")[2]: value for key, value in changes.items()}
        backbone = instantiate(settings)
    except InputError as error:
        raise InputError(
            f"{name} is not a run or a saved model, so it was taken as a backbone.\n{error}"
        ) from error
    return _PLAIN[backbone.fusion](backbone)
