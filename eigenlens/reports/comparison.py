"""Runs side by side, as text and as a page."""

from pathlib import Path

import pandas as pd

from eigenlens.core.records import Item, Sketch
from eigenlens.reports.console import aligned
from eigenlens.reports.pages import write_page

SHOWN = 6
"""Queries that gained, and as many that lost."""
_LEGEND = "Gains are over the first run, with a 95% paired interval. * marks those that exclude 0."


def _metric_rows(metrics: pd.DataFrame) -> list[list[str]]:
    runs = list(metrics.run.unique())
    rows = [["", runs[0], *(heading for run in runs[1:] for heading in (run, "gain"))]]
    for metric, lines in metrics.groupby("metric", sort=False):
        rows.append([str(metric), f"{lines.value.iloc[0]:.2f}"])
        for value, gain, low, high in lines[["value", "gain", "low", "high"]].to_numpy()[1:]:
            interval = f" ({low:+.2f} to {high:+.2f}){'*' if low > 0 or high < 0 else ' '}" * pd.notna(low)
            rows[-1] += [f"{value:.2f}", f"{gain:+.2f}{interval}"]
    return rows


def _setting_rows(settings: pd.DataFrame) -> list[list[str]]:
    return [["", *settings.columns], *map(list, settings.itertuples())]


def as_text(metrics: pd.DataFrame, settings: pd.DataFrame) -> str:
    differing = f"Settings that differ:\n{aligned(_setting_rows(settings))}"
    return "\n\n".join(
        [aligned(_metric_rows(metrics)), _LEGEND, differing if len(settings) else "No setting differs."]
    )


def write_comparison(
    path: Path, metrics: pd.DataFrame, settings: pd.DataFrame, queries: pd.DataFrame
) -> None:
    def item(line: dict, side: str) -> Item:
        image, text, sketch = (line[f"{side}_{part}"] or None for part in ("image", "text", "sketch"))
        return Item(image, text, sketch=sketch and Sketch(sketch, line[f"{side}_traced"]))

    moves = {}
    for run, lines in queries.groupby("run", sort=False):
        gained, lost = lines[lines["rank"] < lines.first_rank], lines[lines["rank"] > lines.first_rank]
        for verb, part in (("gained", gained), ("lost", lost[::-1])):
            shown = [
                x | {"query": item(x, "query"), "answer": item(x, "answer")}
                for x in part[:SHOWN].to_dict("records")
            ]
            moves[f"{run}: {len(part):,} of {len(lines):,} queries {verb}"] = shown
    tables = {"metrics": _metric_rows(metrics), "settings": _setting_rows(settings)}
    write_page("compare.html", path, title="Runs compared", legend=_LEGEND, moves=moves, **tables)
