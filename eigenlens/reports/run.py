"""``report.html``: one page with a run's metrics, curves, figures and examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eigenlens.core.records import Item, Question
from eigenlens.reports import figures
from eigenlens.reports.pages import write_page


class Example(NamedTuple):
    task: str
    question: Question
    results: list[tuple[Item, float]]


def write_report(folder: Path, results: dict[str, Any], examples: Sequence[Example]) -> None:
    if (history := folder / "metrics.csv").exists() and "train/loss" in (table := pd.read_csv(history)):
        figures.save(figures.curves(table), folder / "figures" / "curves.png")
    metrics: dict[str, dict[str, float]] = {}
    for key, value in results["metrics"].items():
        split, _, name = key.partition("/")
        metrics.setdefault(name, {})[split] = value
    write_page(
        "report.html",
        folder / "report.html",
        title=folder.resolve().name,
        metrics=metrics,
        splits=list(dict.fromkeys(split for values in metrics.values() for split in values)),
        protocol=results["protocol"] | results["versions"],
        figures=sorted(folder.glob("figures/*.png")),
        examples=examples,
    )
