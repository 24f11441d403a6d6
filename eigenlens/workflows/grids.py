"""``eigenlens table``: run a grid of experiments, skip the finished cells, and write the table."""

import gc
import math
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from eigenlens.core.errors import Diverged, require
from eigenlens.core.imaging import has_images
from eigenlens.core.outputs import replacing, require_replaceable
from eigenlens.core.progress import progress
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.reports.tables import FILES, write_results
from eigenlens.workflows.configs import find_config
from eigenlens.workflows.flags import as_flags
from eigenlens.workflows.job import RUNS, Job
from eigenlens.workflows.outcomes import BOOTSTRAP, read_outcome
from eigenlens.workflows.runs import Run
from eigenlens.workflows.specs import Cell, Spec, cells, read_spec
from eigenlens.workflows.tuning import Search, tune


def run_cell(cell: Cell) -> tuple[Path, dict[str, float]]:
    job = Job.from_arguments(cell.arguments)
    job.execute(wait=True, quiet=True)  # another cell may turn out to be the same run
    folder, results = job.run, job.run.results()
    del job
    gc.collect()  # a model and its Trainer refer to each other
    if cell.predict and not (done := folder.path / ".predicted").exists():
        checkpoint = ["--ckpt_path", str(folder.checkpoint), "--trust_checkpoint"]
        Job.from_arguments(["predict", *checkpoint, "--trainer.devices", "1"]).execute(quiet=True)
        done.touch()
    return folder.path, results["metrics"] | results["speed"]


def _tune_cell(search: Search, cell: Cell) -> list[tuple[dict, float]]:
    def score(settings: dict[str, Any]) -> float:
        try:
            folder, figures = run_cell(
                cell._replace(arguments=cell.arguments + as_flags(settings), predict=False)
            )
        except Diverged:
            return math.nan
        require(
            search.metric in figures,
            f"search: {folder} has no {search.metric}. It has: {', '.join(figures)}.",
        )
        return figures[search.metric]

    return tune(search.space_of(cell.row), search.trials, score)


def _run_all[T](work: Callable[[Cell], T], grid: list[Cell], jobs: int, label: str) -> Iterator[T]:
    if jobs == 1:
        yield from progress(map(work, grid), label, len(grid), "cells")
        return
    quiet = [
        cell._replace(arguments=[*cell.arguments, "--trainer.enable_progress_bar=false"]) for cell in grid
    ]
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        yield from progress(pool.map(work, quiet), label, len(grid), "cells")


def _tuned(search: Search, grid: list[Cell], jobs: int) -> tuple[list[Cell], pd.DataFrame]:
    """The grid with each cell's best settings, which are found on its first seed; and every trial."""

    def tuned_as(cell: Cell) -> tuple[str, str, str]:
        return cell.dataset, cell.row, search.column or cell.column

    trained = [cell for cell in reversed(grid) if cell.arguments[0] == "fit"]
    first = {cell[:3]: cell for cell in trained if cell[:3] == tuned_as(cell)}
    searches = _run_all(partial(_tune_cell, search), list(first.values()), jobs, "Tuning")
    best, lines = {}, []
    for key, tried in zip(first, searches, strict=True):
        best[key] = as_flags(tried[int(np.nanargmax([score for _, score in tried]))][0])
        lines += [(*key, shlex.join(flags := as_flags(x)), score, flags == best[key]) for x, score in tried]
    trials = pd.DataFrame(lines, columns=["dataset", "row", "column", "arguments", search.metric, "chosen"])
    return [cell._replace(arguments=cell.arguments + best.get(tuned_as(cell), [])) for cell in grid], trials


def _standings(table: pd.DataFrame) -> pd.Series:
    """Which rows are best, and which tie with them, when both the queries and the seeds are resampled."""
    samples = {run: read_outcome(Path(run), BOOTSTRAP) for run in table.run.unique()}
    standings, rng = pd.Series("", table.index), np.random.default_rng(0)
    for (_, _, key), rivals in table.groupby(["dataset", "column", "key"]):
        if rivals.row.nunique() < 2 or not all(key in samples[run] for run in rivals.run):
            continue
        means: dict[Any, np.ndarray] = {}
        for row, seeds in rivals.groupby("row"):
            values = np.array([samples[run][key] for run in seeds.run])
            means[row] = np.take_along_axis(values, rng.integers(len(values), size=values.shape), 0).mean(
                axis=0
            )
        measured = rivals.groupby("row").value.mean()
        tied = [row for row in means if not np.quantile(means[measured.idxmax()] - means[row], 0.025) > 0]
        standings[rivals.index[rivals.row.isin(tied)]] = "tied"
        standings[rivals.index[rivals.row.map(measured) == measured.max()]] = "best"
    return standings


def _leave_out_absent(spec: Spec, data: Path, extra: Sequence[str]) -> list[str]:
    """Check every dataset now, since a missing second one should not surface days later."""
    absent = []
    for name, cell in {cell.dataset: cell for cell in cells(spec, data, extra)}.items():
        folder = data / spec.datasets[name].folder
        if spec.datasets[name].optional and not (folder.is_dir() and has_images(folder)):
            absent.append(
                f"Not run: {name}. {folder} {'has no pictures' if folder.is_dir() else 'is not there'}."
            )
            del spec.datasets[name]
        else:
            Job.from_arguments(cell.arguments)
    require(spec.datasets, "\n".join(["None of the table's datasets is at hand.", *absent]))
    print("\n".join([*absent, f"Running: {'; '.join(spec.datasets)}."]))
    return absent


def run_table(
    spec_path: str,
    data: Path = Path("data"),
    out: Path | None = None,
    jobs: int | None = None,
    seeds: Sequence[int] | None = None,
    extra: Sequence[str] = (),
    overwrite: bool = False,
) -> Path:
    """Run a spec and print its table. Returns the folder that holds the table's files.

    Args:
        spec_path: A file, or a shipped spec.
        data: The folder that holds the datasets.
        out: Where to write; ``runs/tables/<spec>`` by default. Each cell is an ordinary run in ``runs``.
        jobs: How many cells run at once, instead of the spec's number.
        seeds: Instead of the spec's seeds.
        extra: Further arguments for every cell. The table lists them.
        overwrite: Replace table files that were edited.
    """
    path = find_config(spec_path)
    spec = read_spec(path)
    spec.seeds, out = list(seeds or spec.seeds), out or RUNS / "tables" / path.stem
    require_replaceable(
        files := [out / name for name in (*FILES, *["tuning.csv"] * bool(spec.search))], overwrite
    )
    absent = _leave_out_absent(spec, data, extra)
    grid = list(cells(spec, data, extra))
    shape = len(spec.datasets), len(spec.rows), max(1, len(spec.columns)), len(spec.seeds)
    product = "datasets × rows × columns × seeds"
    print(f"{spec.title}\n{len(grid)} runs: {product} = {' × '.join(map(str, shape))}.")
    print("Finished runs are skipped.", flush=True)
    jobs = jobs or (1 if torch.cuda.is_available() else min(spec.jobs, os.cpu_count() or 1))
    lines = []
    if spec.search:
        grid, trials = _tuned(spec.search, grid, jobs)
    for (folder, figures), cell in zip(_run_all(run_cell, grid, jobs, "Table"), grid, strict=True):
        for heading, key in spec.datasets[cell.dataset].metrics.items():
            require(key in figures, f"{path}: {folder} has no metric {key}. It has: {', '.join(figures)}.")
            lines.append((cell.dataset, cell.row, cell.column, heading, figures[key], str(folder), key))
    table = pd.DataFrame(lines, columns=["dataset", "row", "column", "metric", "value", "run", "key"])
    table = table.assign(standing=_standings(table)).drop(columns="key")
    counted = f"Mean ± s.d. over {len(spec.seeds)} seeds" if len(spec.seeds) > 1 else "One seed"
    counted += f" (one for {', '.join(spec.one_seed)})" * (bool(spec.one_seed) and len(spec.seeds) > 1)
    chose = any("choice" in Run(run).results() for run in table.run.unique())
    notes = [f"{counted}, {'weights chosen on val' if chose else 'last checkpoint'}.", *spec.notes, *absent]
    if spec.search:
        what = f"row was tuned at {spec.search.column}" if spec.search.column else "cell was tuned"
        notes[0] += f" Each {what} for {spec.search.metric} in {spec.search.trials} trials."
    notes += [f"Every run also had `{shlex.join(extra)}`."] if extra else []
    with replacing(files, overwrite):
        if spec.search:
            write_csv(trials, out / "tuning.csv")
        print(
            "\n"
            + write_results(table, spec.title, re.sub(r"\W+", "-", path.stem), notes, spec.published, out)
        )
    return out
