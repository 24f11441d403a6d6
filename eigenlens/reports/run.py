"""``report.html``: one page with a run's metrics, curves, figures and examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eigenlens.core.records import Item, Question
from eigenlens.reports import figures
from eigenlens.reports.gains import by_column, gains, start_of, verdict
from eigenlens.reports.pages import write_page


class Example(NamedTuple):
    task: str
    question: Question
    results: list[tuple[Item, float]]


def write_report(folder: Path, results: dict[str, Any], examples: Sequence[Example]) -> None:
    if (history := folder / "metrics.csv").exists() and "train/loss" in (table := pd.read_csv(history)):
        figures.save(figures.curves(table, results.get("untrained", {})), folder / "figures" / "curves.png")
    metrics: dict[str, list[list[str]]] = {}
    kept = [0, 1, 2, 3] if "untrained" in results else [1]
    for gain in sorted(gains(results), key=lambda gain: gain.metric.startswith("val/")):
        split, _, name = gain.metric.partition("/")
        headings = [start_of(results), "trained" if "untrained" in results else "", "gain", "95% interval"]
        rows = metrics.setdefault(split, [[split, *(headings[at] for at in kept)]])
        rows.append([name, *(gain.cells()[at] for at in kept)])
    write_page(
        "report.html",
        folder / "report.html",
        title=folder.resolve().name,
        verdict=verdict(results),
        metrics=list(metrics.values()),
        by=by_column(results, 100),
        protocol=results["protocol"] | results["versions"],
        figures=sorted(folder.glob("figures/*.png")),
        examples=examples,
    )
