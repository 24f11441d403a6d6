"""Migrations from format 1, in which a LightningModule held the networks itself."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from eigenlens.core.files import digest, tensor_digest
from eigenlens.core.settings import Settings, flatten
from eigenlens.models import Retriever

_RETRIEVERS = {
    "eigenlens.lightning_modules.RankVR": "eigenlens.models.ComposedRetriever",
    "eigenlens.lightning_modules.SAGAT": "eigenlens.models.GraphReranker",
    "eigenlens.lightning_modules.TASKFormer": "eigenlens.models.SketchTextRetriever",
    "eigenlens.lightning_modules.FANoise": "eigenlens.models.MultimodalEmbedder",
}
_NETWORKS: dict[str, tuple[str, Settings]] = {  # each with the settings that keep what it did
    "eigenlens.networks.OpenClip": (
        "eigenlens.backbones.OpenClip",
        {"decode": "full", "preprocess": "openai"},
    ),
    "eigenlens.networks.Blip2": (
        "eigenlens.backbones.Blip2",
        {"decode": "full", "passes": 1, "strip_punctuation": False},
    ),
    "eigenlens.networks.VLM": ("eigenlens.backbones.VLM", {"decode": "full"}),
    "eigenlens.networks.RegionFeatures": ("eigenlens.backbones.RegionFeatures", {}),
    "eigenlens.networks.PairGraph": ("eigenlens.models.PairGraph", {}),
}
_TRAINING = ("losses", "weighers", "temperature", "recipe")
_NOT_EMBEDDING = ("name", "pretrained", "trust_remote_code", "shortlist")


def migrate_checkpoint(content: dict[str, Any], path: Path) -> dict[str, Any]:
    run = content["eigenlens"]
    module = run["config"]["model"]
    header = {
        "settings": _retriever(module),
        "frozen_digest": content["frozen_digest"],
        "temperature": module["init_args"].get("temperature", 0.02),
    }
    state = {
        f"{'objective' if name.startswith(('losses.', 'weighers.')) else 'retriever'}.{name}": value
        for name, value in content["state_dict"].items()
    }
    stamp = run | {"model": header, "stopped_at": _stopped_at(content, path)}
    return content | {"state_dict": state, "eigenlens": stamp}


def _retriever(module: Settings) -> Settings:
    kind = _RETRIEVERS.get(module["class_path"], module["class_path"])
    arguments = {
        name: _network(value) for name, value in module["init_args"].items() if name not in _TRAINING
    }
    if kind == "eigenlens.models.GraphReranker" and not arguments["graph"]:
        kind = "eigenlens.models.DualEncoder"
        arguments = {name: arguments[name] for name in ("backbone", "hidden", "dropout")}
    return {"class_path": kind, "init_args": arguments}


def _network(value: Any) -> Any:
    if not isinstance(value, dict) or value.get("class_path") not in _NETWORKS:
        return value
    kind, kept = _NETWORKS[value["class_path"]]
    return {"class_path": kind, "init_args": value["init_args"] | kept}


def _stopped_at(content: dict[str, Any], path: Path) -> str | None:
    trainer = content["eigenlens"]["config"]["trainer"]
    epochs = content["loops"]["fit_loop"]["epoch_progress"]["total"]["processed"]
    reached = epochs == trainer["max_epochs"] or content["global_step"] == trainer["max_steps"]
    if reached or (path.parent.parent / "results.json").exists():
        return None
    return (
        f"epoch {epochs} of {trainer['max_epochs']}"
        if trainer["max_epochs"]
        else f"step {content['global_step']}"
    )


def model_identity(
    config: Settings, state: Mapping[str, Tensor], changes: Mapping[str, Any], model: Retriever
) -> str:
    """How an index named the model that built it, from the config and state in its checkpoint."""
    module = config.get("model", {"init_args": {}})
    arguments = {
        name: value
        for name, value in module["init_args"].items()
        if name not in _TRAINING[:2] or value is None
    }
    settings = dict(flatten(module | {"init_args": arguments}))
    settings |= {key: value for key, value in flatten(changes) if key in settings}
    kept = {key: value for key, value in settings.items() if key.rpartition(".")[2] not in _NOT_EMBEDDING}
    trained = model.trained_parameters()
    return digest(
        kept, model.frozen_digest(), tensor_digest(x for name, x in state.items() if name in trained)
    )


def unchanged_since_indexed(path: str, recorded: str, text: str | None) -> bool:
    """An index knew a picture by its path and status, and by the text that went with it."""
    status = Path(path).stat()
    return recorded == f"{path}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}|{text}"
