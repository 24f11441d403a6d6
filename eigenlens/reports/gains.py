"""Before and after: the lines that answer whether training helped, and by how much."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Gain(NamedTuple):
    metric: str
    before: float | None
    after: float
    interval: list[float] | None

    def cells(self) -> list[str]:
        """Before, after, the gain and its interval, as text. What is unknown is empty."""
        if self.before is None:
            return ["", f"{self.after:.2f}", "", ""]
        interval = "{:+.2f} to {:+.2f}".format(*self.interval) if self.interval else "too few queries"
        return [f"{self.before:.2f}", f"{self.after:.2f}", f"{self.after - self.before:+.2f}", interval]


def gains(results: Mapping[str, Any]) -> list[Gain]:
    """From the content of ``results.json``."""
    before, intervals = results.get("untrained", {}), results.get("gain_intervals", {})
    return [
        Gain(name, before.get(name), x, intervals.get(name)) for name, x in results.get("metrics", {}).items()
    ]


def headline(metrics: Mapping[str, Any]) -> str:
    """The metric that stands for a run: the held-out split's sum or mean, or else its first."""
    held_out = [name for name in metrics if name.startswith("test/")] or list(metrics)
    return next((name for name in held_out if name.partition("/")[2] in ("avg", "rsum")), held_out[0])


def start_of(results: Mapping[str, Any]) -> str:
    return "start" if "start" in results.get("protocol", {}) else "untrained"


def verdict(results: Mapping[str, Any]) -> list[str]:
    """What was chosen, and what came of training, in sentences."""
    choice = results.get("choice")
    lines = [choice["reason"]] if choice else []
    if not results.get("untrained") or (choice and not choice["blend"]):
        return lines
    gain = {gain.metric: gain for gain in gains(results)}[headline(results["untrained"])]
    before, after, change, interval = gain.cells()
    moved = f"{gain.metric} went from {before} to {after} ({change}; 95% interval: {interval})."
    if gain.after < (gain.before or 0):
        lines.append(f"WARNING: training made the model WORSE than it started. {moved}")
    elif gain.interval and gain.interval[0] > 0:
        lines.append(f"Training helped: {moved}")
    else:
        lines.append(f"Training is not shown to help: {moved}")
    if choice and gain.metric.startswith("val/"):
        lines.append(
            "Val also chose the weights, so that gain is a little high. A test table gives a fair one."
        )
    return lines


def by_column(results: Mapping[str, Any], most: int) -> dict[str, list[list[str]]]:
    """For each column, a table of its most frequent values with the first metric, under a header."""
    tables = {}
    for column, values in results.get("by", {}).items():
        metric = next(iter(next(iter(values.values()))["metrics"]))
        start = [start_of(results)] * ("untrained" in results)
        rows = [[column, "queries", *start, metric]]
        for value, entry in list(values.items())[:most]:
            figures = [entry[section].get(metric) for section in ("untrained", "metrics") if section in entry]
            rows.append(
                [
                    value or "(empty)",
                    f"{entry['queries']:,}",
                    *("" if x is None else f"{x:.2f}" for x in figures),
                ]
            )
        rest = [f"and {len(values) - most:,} more in results.json", *[""] * (len(rows[0]) - 1)]
        tables[column] = rows + [rest] * (len(values) > most)
    return tables
