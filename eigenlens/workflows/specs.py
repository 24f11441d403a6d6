"""A table's spec, and the runs that it stands for."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from eigenlens.core.errors import InputError, require
from eigenlens.workflows.configs import read_layers
from eigenlens.workflows.tuning import Search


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
    one_seed: list[str] = field(default_factory=list)
    """Columns that get the first seed only."""
    untrained: list[str] = field(default_factory=list)
    """Rows that are evaluated without training."""
    jobs: int = 1
    """How many cells may run at once on a CPU."""
    notes: list[str] = field(default_factory=list)
    published: list[Any] = field(default_factory=list)
    search: Search | None = None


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
    for row in spec.rows if spec.search else ():
        require(
            row in spec.untrained or (spec.search and spec.search.space_of(row)),
            f"{path}: the row `{row}` has nothing to search. Every method must get the same tuning.",
        )
    odd = [
        row for row in (*spec.untrained, *(spec.search.rows if spec.search else ())) if row not in spec.rows
    ]
    require(not odd, f"{path} has no row {', '.join(odd)}.")
    named = [*spec.one_seed, *filter(None, [spec.search and spec.search.column])]
    odd = [str(column) for column in named if column not in spec.columns]
    require(not odd, f"{path} has no column {', '.join(odd)}.")
    return spec


def cells(spec: Spec, data: Path, extra: Sequence[str]) -> Iterator[Cell]:
    grid = product(spec.datasets.items(), spec.rows.items(), (spec.columns or {"": ""}).items())
    for (name, dataset), (row, row_args), (column, column_args) in grid:
        untrained = row in spec.untrained
        for seed in spec.seeds[:1] if untrained or column in spec.one_seed else spec.seeds:
            arguments = [
                "test" if untrained else "fit",
                *shlex.split(f"{dataset.args} {row_args} {column_args}"),
            ]
            arguments += ["--data.root", str(data / dataset.folder), "--trainer.devices", "1"]
            arguments += ["--seed_everything", str(seed), "--data.noise_seed", str(seed), *extra]
            yield Cell(name, row, column, arguments, dataset.predict)
