"""``eigenlens.fit``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eigenlens.core.files import File
from eigenlens.workflows.flags import as_flags
from eigenlens.workflows.job import Job
from eigenlens.workflows.requests import Request
from eigenlens.workflows.runs import Run


def fit(
    table: Any = None,
    *,
    columns: Mapping[str, str] | None = None,
    images: File | None = None,
    out: File | None = None,
    backbone: str | None = None,
    start: File | Run | None = None,
    by: str | Sequence[str] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    precision: str | int | None = None,
    config: File | Sequence[File] = (),
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Run:
    """Train and evaluate, as ``eigenlens fit`` does. An interrupted run resumes; a finished one is kept.

    Args:
        table: A path, a DataFrame, a Hugging Face dataset, or a dictionary of them by split. Its columns
            choose the experiment. A single table is split.
        columns: The table's own heading for each role, such as ``{"image": "filename", "text": "title"}``.
        images: The folder that its paths start from; by default the table's own, or the current one.
        out: The run folder; by default one in ``runs`` that is named after the settings and the data.
        backbone: A Hugging Face model id or folder, or an open_clip name.
        start: A finished run to go on from, in a new folder: on another table, or for more ``epochs``.
        by: Headings of columns. The held-out figures are also reported for each of their values.
        epochs: How often training sees each row; by default it is fitted to the table's size.
        batch_size: Rows in a step.
        seed: Of the new weights and of the batches.
        precision: ``32``, ``bf16`` or ``16``. By default, mixed precision where the hardware has it.
        config: Experiments or overlays, such as ``"pairs_finetune"`` or ``"methods/rcl"``.
        settings: Any other setting by its flag's name, such as ``{"model.recipe.lr": 3e-4}``.
        overwrite: Replace another run in ``out``.
        quiet: Print nothing but warnings.

    Example:
        >>> run = eigenlens.fit(frame, columns={"image": "filename", "text": "title"}, images="photos")
        >>> run.metrics["test/rsum"]
    """
    named = {
        "data.columns": columns and dict(columns),
        "data.images": images and str(images),
        "data.by": [by] if isinstance(by, str) else by and list(by),
        "data.batch_size": batch_size,
        "trainer.default_root_dir": out and str(out),
        "trainer.max_epochs": epochs,
        "trainer.precision": precision,
        "trainer.devices": 1,  # further processes would run the caller's script again
        "trainer.enable_progress_bar": False if quiet else None,
        "seed_everything": seed,
    }
    flags = as_flags({key: value for key, value in named.items() if value is not None} | dict(settings or {}))
    configs = [config] if isinstance(config, File) else config
    job = Job(
        Request("fit", configs, flags, table, backbone, Path(start) if start else None, overwrite=overwrite)
    )
    job.execute(quiet=quiet)
    return job.run
