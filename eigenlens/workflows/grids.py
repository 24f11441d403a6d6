"""``eigenlens table``: run a grid of experiments, skip the finished cells, and write the table."""

import gc
import os
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from eigenlens.core.errors import InputError, require
from eigenlens.core.images import has_images
from eigenlens.core.outputs import replacing, require_replaceable
from eigenlens.core.progress import progress
from eigenlens.reports.tables import FILES, write_results
from eigenlens.workflows.configs import find_config, read_layers
from eigenlens.workflows.job import RUNS, Job


@dataclass
class DatasetSpec:
    args: str
    """The arguments of ``fit`` that every cell on this dataset starts with."""
    folder: str
    """The dataset's folder, under ``--data``."""
    metrics: dict[str, str]
    """Headings, and the keys in ``results.json`` that they show. The first is plotted."""
    predict: bool = False
    optional: bool = False
    """Leave it out, and say so, if it is not there or lacks its pictures."""


@dataclass
class Spec:
    """A table. Each row and each column maps its heading to further arguments of ``fit``."""

    title: str
    datasets: dict[str, DatasetSpec]
    rows: dict[str, str]
    columns: dict[str, str] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    untrained: list[str] = field(default_factory=list)
    """Rows that are evaluated without training."""
    jobs: int = 1
    """How many cells may run at once on a CPU."""
    notes: list[str] = field(default_factory=list)
    published: list[Any] = field(default_factory=list)


class Cell(NamedTuple):
    dataset: str
    row: str
    column: str
    arguments: list[str]
    predict: bool


def read_spec(path: Path) -> Spec:
    """A spec that ``extends`` another replaces whole keys of it."""
    content = {key: value for layer in read_layers(path) for key, value in layer.items()}
    try:
        spec = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Spec), content))
    except OmegaConfBaseException as error:
        keys = ", ".join(Spec.__dataclass_fields__)
        raise InputError(f"{path}: {str(error).splitlines()[0]}\nA table spec has: {keys}.") from error
    assert isinstance(spec, Spec)
    require(spec.datasets and spec.rows and spec.seeds, f"{path} needs at least one dataset, row and seed.")
    return spec


def cells(spec: Spec, data: Path, extra: Sequence[str]) -> Iterator[Cell]:
    grid = product(spec.datasets.items(), spec.rows.items(), (spec.columns or {"": ""}).items())
    for (name, dataset), (row, row_args), (column, column_args) in grid:
        untrained = row in spec.untrained
        for seed in spec.seeds[:1] if untrained else spec.seeds:
            arguments = [
                "test" if untrained else "fit",
                *shlex.split(f"{dataset.args} {row_args} {column_args}"),
            ]
            arguments += ["--data.root", str(data / dataset.folder), "--trainer.devices", "1"]
            arguments += ["--seed_everything", str(seed), "--data.noise_seed", str(seed), *extra]
            yield Cell(name, row, column, arguments, dataset.predict)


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


def _run_all(grid: list[Cell], jobs: int) -> Iterator[tuple[Path, dict[str, float]]]:
    if jobs == 1:
        yield from map(run_cell, grid)
        return
    quiet = [
        cell._replace(arguments=[*cell.arguments, "--trainer.enable_progress_bar=false"]) for cell in grid
    ]
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        yield from pool.map(run_cell, quiet)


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
    require_replaceable(files := [out / name for name in FILES], overwrite)
    absent = _leave_out_absent(spec, data, extra)
    grid = list(cells(spec, data, extra))
    shape = len(spec.datasets), len(spec.rows), max(1, len(spec.columns)), len(spec.seeds)
    print(
        f"{spec.title}\n{len(grid)} runs: datasets × rows × columns × seeds = {' × '.join(map(str, shape))}."
    )
    print("Finished runs are skipped.", flush=True)
    jobs = jobs or (1 if torch.cuda.is_available() else min(spec.jobs, os.cpu_count() or 1))
    lines = []
    outcomes = progress(_run_all(grid, jobs), "Table", len(grid), "runs")
    for (folder, figures), cell in zip(outcomes, grid, strict=True):
        for heading, key in spec.datasets[cell.dataset].metrics.items():
            require(key in figures, f"{path}: {folder} has no metric {key}. It has: {', '.join(figures)}.")
            lines.append((cell.dataset, cell.row, cell.column, heading, figures[key], str(folder)))
    table = pd.DataFrame(lines, columns=["dataset", "row", "column", "metric", "value", "run"])
    counted = f"Mean ± s.d. over {len(spec.seeds)} seeds" if len(spec.seeds) > 1 else "One seed"
    notes = [f"{counted}, last checkpoint.", *spec.notes, *absent]
    notes += [f"Every run also had `{shlex.join(extra)}`."] if extra else []
    with replacing(files, overwrite):
        print("\n" + write_results(table, spec.title, notes, spec.published, out))
    return out
