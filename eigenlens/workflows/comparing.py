"""``eigenlens compare``."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import first_few, require
from eigenlens.core.files import File
from eigenlens.core.outputs import replacing
from eigenlens.core.settings import flatten
from eigenlens.evaluation.intervals import paired_intervals
from eigenlens.reports import comparison
from eigenlens.workflows.outcomes import BOOTSTRAP, QUERIES, read_outcome
from eigenlens.workflows.runs import Run


@dataclass(frozen=True)
class Comparison:
    """Runs against the first of them. Printing it gives the command's tables.

    Attributes:
        metrics: A row for each run and metric: ``value``, and ``gain`` over the first run, with the ends
            ``low`` and ``high`` of its 95% paired interval.
        settings: A row for each setting that differs, and a column for each run.
        queries: Each later run's queries with ``rank`` and ``first_rank``, from the largest gain to the
            largest loss.
    """

    metrics: pd.DataFrame
    settings: pd.DataFrame
    queries: pd.DataFrame

    def __str__(self) -> str:
        return comparison.as_text(self.metrics, self.settings)


def compare(*runs: str | os.PathLike[str], out: File | None = None, overwrite: bool = False) -> Comparison:
    """Set finished runs side by side, on the held-out split that all of them scored.

    Args:
        *runs: Their folders. The first is the baseline.
        out: Also write a page here, with the queries that gained and lost most.
        overwrite: Replace a page that was edited.

    Example:
        >>> print(eigenlens.compare("runs/infonce", "runs/rankvr"))
    """
    found = {os.fspath(run): Run(Path(run)) for run in runs}
    require(len(found) >= 2, "Name at least two different runs to compare.")
    for name, run in found.items():
        require(run.metrics, f"{name} is not the folder of a finished run with metrics.")
    samples = [read_outcome(run.path, BOOTSTRAP) for run in found.values()]
    split, (first, *others) = _common_split(found, samples), found
    keys = [
        key for key in samples[0].columns if key.startswith(f"{split}/") and all(key in x for x in samples)
    ]
    lines = []
    for (name, run), sample in zip(found.items(), samples, strict=True):
        ends = paired_intervals(samples[0][keys], sample[keys]) if name != first else {}
        values, base = run.metrics, found[first].metrics
        lines += [(name, x, values[x], values[x] - base[x], *ends.get(x, [np.nan] * 2)) for x in keys]
    metrics = pd.DataFrame(lines, columns=["run", "metric", "value", "gain", "low", "high"])
    ranked = {name: read_outcome(run.path, QUERIES) for name, run in found.items()}
    queries = pd.concat(_moves(name, ranked[name], ranked[first], split) for name in others)
    result = Comparison(metrics, _differing(found), queries.reset_index(drop=True))
    if out:
        with replacing([Path(out)], overwrite):
            comparison.write_comparison(Path(out), result.metrics, result.settings, result.queries)
    return result


def _common_split(runs: dict[str, Run], samples: Sequence[pd.DataFrame]) -> str:
    """Test, or else val. Figures are comparable only if the same was asked in the same way."""
    scored = [{name.partition("/")[0] for name in sample.columns} for sample in samples]
    split = next((name for name in ("test", "val") if all(name in names for names in scored)), "")
    require(split, "The runs have no split in common: one scored only val, and another only test.")
    protocols = {name: run.results()["protocol"] for name, run in runs.items()}
    asked = {name: dict(flatten(protocol[split])) for name, protocol in protocols.items()}
    (first, base), *others = asked.items()
    for name, own in others:
        odd = [
            "the queries or the gallery"
            if key == "content"
            else f"{key}: {_shown(base.get(key))} and {_shown(own.get(key))}"
            for key in sorted(base.keys() | own.keys())
            if base.get(key) != own.get(key) and not key.startswith("overlap.")
        ]
        require(
            not odd,
            f"{first} and {name} cannot be compared, since their {split} protocols differ in:\n"
            f"{first_few(odd)}\nScore both on one table: eigenlens test --ckpt_path RUN --data.root TABLE",
        )
    return split


def _shown(value: Any) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _differing(runs: dict[str, Run]) -> pd.DataFrame:
    settings = {name: run.settings() for name, run in runs.items()}
    keys = sorted({key for own in settings.values() for key in own})
    table = pd.DataFrame(
        {name: [_shown(own.get(key)) for key in keys] for name, own in settings.items()}, keys
    )
    return table[table.nunique(axis=1) > 1]


def _moves(run: str, own: pd.DataFrame, base: pd.DataFrame, split: str) -> pd.DataFrame:
    """A move counts by the ratio of the ranks, so 2 to 1 equals 200 to 100."""
    own, base = (x[(x.split == split) & ~x.task.str.startswith("unseen")] for x in (own, base))
    table = own.drop(columns="untrained_rank", errors="ignore").assign(
        run=run, first_rank=base["rank"].to_numpy()
    )
    return table.iloc[np.argsort((table["rank"] / table.first_rank).fillna(1).to_numpy(), kind="stable")]
