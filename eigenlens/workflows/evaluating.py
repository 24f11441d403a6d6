"""``eigenlens.evaluate``."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from eigenlens.core.errors import require
from eigenlens.core.files import File
from eigenlens.core.progress import note
from eigenlens.datamodules import Pairs, RetrievalData, Sketches, Triplets
from eigenlens.datamodules.tables.base import TableData
from eigenlens.evaluation import Result, evaluate_split
from eigenlens.models import ComposedRetriever, DualEncoder, Retriever, SketchTextRetriever
from eigenlens.sheets.sources import TableSource
from eigenlens.storage import load, read_checkpoint
from eigenlens.storage.loading import is_stored
from eigenlens.workflows.stored_data import data_of

_DATA: dict[str, type[TableData]] = {"pairs": Pairs, "triplets": Triplets, "sketches": Sketches}


def evaluate(
    model: Retriever | str | os.PathLike[str],
    data: Any = None,
    *,
    split: Literal["val", "test"] | None = None,
    columns: Mapping[str, str] | None = None,
    images: File | None = None,
    **options: Any,
) -> Result:
    """Score a model, without writing a run.

    Args:
        model: A retriever, or what ``eigenlens.load`` takes.
        data: A table as ``fit`` takes it, or a DataModule. By default the data of the model's run.
        split: By default test, or val if test has no answers. A single table is scored whole unless a
            split is named here, which is then cut from it as ``fit`` does.
        columns: The table's own heading for each role.
        images: The folder that its paths start from.
        **options: Those of ``eigenlens.load``.

    Returns:
        Its ``metrics``, and each query's rank.

    Example:
        >>> eigenlens.evaluate("runs/mine", new_rows).metrics["test/rsum"]
    """
    if data is None:
        require(
            not isinstance(model, Retriever) and is_stored(model), "Name the data to evaluate this model on."
        )
        data = data_of(read_checkpoint(Path(model)), options.get("trust", False))  # type: ignore[arg-type]
    elif not isinstance(data, RetrievalData):
        data = _DATA[TableSource(data).task(columns or {})](data, columns=dict(columns or {}), images=images)
        data.whole_as = None if split else "test"
    stage = "validate" if split == "val" else "test"
    data.setup(stage)
    (name,) = data.split_names(stage)
    require(split in (None, name), f"There is no {split} split with answers.")
    for text in data.notes:
        note(text)
    retriever = model if isinstance(model, Retriever) else _for_task(load(model, **options), data)
    return evaluate_split(retriever, data.splits[name], data.batch_size, data.cache)


def _for_task(model: Retriever, data: RetrievalData) -> Retriever:
    """An untrained dual encoder serves any task, with the sum of a query's parts."""
    if (
        type(model) is not DualEncoder
        or model.trained_parameters()
        or not {"reference", "sketch"} & set(data.parts)
    ):
        return model
    kind = ComposedRetriever if "reference" in data.parts else SketchTextRetriever
    return kind(model.backbone, hidden=0).use_precision(model.precision).eval()
