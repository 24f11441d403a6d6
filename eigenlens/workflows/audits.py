"""``eigenlens audit``."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from eigenlens.auditing import report
from eigenlens.auditing.examining import Examination
from eigenlens.core.errors import require
from eigenlens.core.files import File, digest
from eigenlens.core.outputs import replacing
from eigenlens.core.progress import note
from eigenlens.core.settings import Settings
from eigenlens.datamodules import RetrievalData
from eigenlens.datamodules.tables.base import TableData
from eigenlens.models import Replicas, Retriever
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.sheets.queue import FILE as QUEUE
from eigenlens.storage import load, read_checkpoint
from eigenlens.storage.loading import ready
from eigenlens.workflows.flags import as_flags
from eigenlens.workflows.job import RUNS
from eigenlens.workflows.requests import Request
from eigenlens.workflows.reviewing import Reviewing
from eigenlens.workflows.runs import Run
from eigenlens.workflows.stored_data import data_of

FILES = ("audit.csv", "audit.html")


@dataclass(frozen=True)
class Audit:
    """What an audit found. Printing it gives the command's summary.

    Attributes:
        rows: Every row, most suspect first, with ``row``, ``probability`` and ``field``: see ``audit.csv``.
        wrong_share: The mean of the probabilities, from 0 to 1.
        interval: At 95%, for that share. It is (0, 1) if the rows could only be ranked.
        summary: In sentences, with the kinds of error that the share covers.
        folder: Where the files are.
        cleaned: The table with the review applied, as ``fit`` takes it: the path of a copy, or a DataFrame
            for a table in memory. None until something is decided.
    """

    rows: pd.DataFrame
    wrong_share: float
    interval: tuple[float, float]
    summary: str
    folder: Path
    cleaned: Any = None

    def __str__(self) -> str:
        return self.summary


def audit(
    table: Any,
    *,
    columns: Mapping[str, str] | None = None,
    images: File | None = None,
    out: File | None = None,
    review: File | None = None,
    drop_above: float | None = None,
    backbone: str | None = None,
    config: File | Sequence[File] = (),
    data: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    devices: int | None = None,
    **options: Any,
) -> Audit:
    """Say how likely each row is to be wrong, and how many are. The table itself is never changed.

    Args:
        table: As ``fit`` takes it, with all its splits. Or a run's folder, for the table that it trained on.
        columns: The table's own heading for each role.
        images: The folder that its paths start from.
        out: Where to write. By default the run's folder, or one in ``runs`` that is named after the table.
        review: The decisions for the cleaned copy; by default ``review.csv`` in that folder.
        drop_above: Also leave undecided training rows above this probability out of the cleaned copy.
        backbone: The name of another one to judge by.
        config: Experiments that say how to read the data, as for a benchmark.
        data: Other arguments of the DataModule, such as ``{"noise_ratio": 0.2}``.
        overwrite: Replace files that were edited. A review is never replaced.
        devices: How many encode. By default every GPU.
        **options: Those of ``eigenlens.load``.

    Example:
        >>> found = eigenlens.audit("listings.csv")
        >>> found.wrong_share, found.rows.head(20)
    """
    require(drop_above is None or 0 <= drop_above <= 1, f"drop_above is from 0 to 1, not {drop_above}.")
    named = {
        "columns": columns and dict(columns),
        "images": images and str(images),
        "review": review and str(review),
    }
    changes = {name: value for name, value in named.items() if value} | dict(data or {})
    run = Run(os.fspath(table)) if isinstance(table, str | os.PathLike) else None
    run = run if run and run.exists() else None
    require(not (run and (backbone or config)), "A run brings its own backbone and settings. Name its table.")
    dataset, model = (
        _of_run(run, changes, options) if run else _of_table(table, backbone, config, changes, options)
    )
    dataset.prepare_data()
    reviewing = None
    if isinstance(dataset, TableData) and not dataset.noise_ratio:
        reviewing = Reviewing(dataset, train_only=bool(run))
    else:
        require(drop_above is None, "Only your own tables, without injected noise, get a cleaned copy.")
        dataset.setup("audit")
    for text in dataset.notes:
        note(text)
    folder = Path(out) if out else _folder(table, run, dataset, changes)
    found = _write(
        lambda: Replicas(model(), devices, options.get("device")), dataset, reviewing, folder, overwrite
    )
    if not reviewing:
        return found
    cleaned, said = reviewing.clean(found.rows, drop_above, folder, overwrite)
    return replace(found, cleaned=cleaned, summary="\n".join([found.summary, *said]))


Source = tuple[RetrievalData, Callable[[], Retriever]]
"""The model comes later, so that bad data fails before any weights load."""


def _of_run(run: Run, changes: Settings, options: Settings) -> Source:
    data = data_of(read_checkpoint(run.path), options.get("trust", False), changes)
    return data, partial(load, run, trained=False, **options)


def _of_table(
    table: Any, backbone: str | None, config: File | Sequence[File], changes: Settings, options: Settings
) -> Source:
    """As ``fit`` would have them, so that the two share their cache."""
    unknown = ", ".join(set(options) - {"device", "precision", "trust", "changes"})
    require(not unknown, f"audit has no option {unknown}.")
    flags = as_flags(changes, "data") + as_flags(options.get("changes") or {}, "model")
    request = Request("audit", [config] if isinstance(config, File) else config, flags, table, backbone)
    parsed, place = request.options(), (options.get("device"), options.get("precision"))

    def model() -> Retriever:
        with torch.random.fork_rng([]):
            return ready(parsed.build("model").retriever, *place)

    return request.data(parsed), model


def _folder(table: Any, run: Run | None, data: RetrievalData, changes: Settings) -> Path:
    """A table's stays the same while it is edited, so that its review is found again."""
    if run:
        content = data.samples.digest()
        trained_on = run.results().get("protocol", {}).get("train_content")
        return (
            run.path
            if set(changes) <= {"review"} or content == trained_on
            else run.path / f"audit-{content[:8]}"
        )
    if isinstance(table, File) and not data.noise_ratio:
        return RUNS / f"audit-{Path(table).resolve().stem}-{digest(Path(table).resolve())[:8]}"
    return RUNS / f"audit-{data.samples.digest()[:8]}"


def _write(
    models: Callable[[], Replicas],
    data: RetrievalData,
    reviewing: Reviewing | None,
    folder: Path,
    overwrite: bool,
) -> Audit:
    files = [folder / name for name in (*FILES, *[QUEUE] * bool(reviewing))]
    if reviewing:
        listed, own = reviewing.listed(folder), reviewing.listing.own_columns()
    else:
        listed, own = pd.DataFrame({"split": "train", "row": data.samples.row}), pd.DataFrame()
        listed = listed.assign(injected=np.asarray(data.injected)) if (data.injected != "").any() else listed
    with replacing(files, overwrite):
        found = Examination(models(), data, listed.split)
        table = report.as_table(found, listed, own, data.root)
        table = table.sort_values("suspicion", ascending=False, kind="stable")
        summary = report.summarise(found, table)
        if left := len(reviewing.listing.listed) - len(table) if reviewing else data.skipped_rows:
            summary.append(f"{left:,} further rows lack a target or a readable picture, and were not judged.")
        write_csv(table, files[0])
        report.write_audit_page(found, table, summary, files[1])
        if reviewing:
            reviewing.offer(found, table, summary, folder)
    said = "\n".join([*summary, f"Wrote {files[0]} and {files[1]}"])
    return Audit(
        table.reset_index(drop=True), float(table.probability.mean()), found.interval(), said, folder
    )
