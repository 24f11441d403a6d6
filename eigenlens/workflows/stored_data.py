"""The data that a run was trained on."""

from collections.abc import Mapping
from typing import Any

from eigenlens.core.errors import require
from eigenlens.datamodules import RetrievalData
from eigenlens.storage import Checkpoint
from eigenlens.workflows.flags import as_flags
from eigenlens.workflows.parsing import Options
from eigenlens.workflows.trust import require_ours


def data_of(
    checkpoint: Checkpoint, trust: bool = False, changes: Mapping[str, Any] | None = None
) -> RetrievalData:
    """``changes`` replace its arguments, as in ``{"root": FOLDER}``."""
    require(checkpoint.config, f"{checkpoint.path} is a plain Trainer's, and does not say what its data was.")
    config = {"data": checkpoint.config["data"]}
    if not trust:
        require_ours(config, checkpoint.path)
    return Options("test", [config], as_flags(changes or {}, "data"), ["data"]).build("data")
