"""What a run keeps of its evaluations: gains over the start, figures by column, and each query's rank."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.core.errors import InputError, cause_of, require
from eigenlens.core.files import atomic_write, printable, require_format
from eigenlens.core.records import Item, Sketch
from eigenlens.evaluation import Result
from eigenlens.evaluation.intervals import by_value, paired_intervals, replicates

FORMAT = 1
QUERIES, BOOTSTRAP = "queries.parquet", "bootstrap.parquet"


def write_outcomes(
    folder: Path, results: Mapping[str, Result], untrained: Mapping[str, Result]
) -> dict[str, dict[str, Any]]:
    """Write the files that ``compare`` reads, and return the sections of ``results.json``."""
    if not results:
        return {"metrics": {}}
    before = {name: untrained[name] for name in results if name in untrained}
    after = pd.concat(map(replicates, results.values()), axis=1)
    _write(after, folder / BOOTSTRAP)
    _write(pd.concat([_queries(x, before.get(name)) for name, x in results.items()]), folder / QUERIES)
    sections: dict[str, dict[str, Any]] = {"metrics": metrics_of(results)}
    if before:
        sections["untrained"] = metrics_of(before)
        sections["gain_intervals"] = paired_intervals(
            pd.concat(map(replicates, before.values()), axis=1), after
        )
    held_out = results.get("test") or results["val"]
    for column in held_out.asked.columns:
        found = {"metrics": held_out, "untrained": before.get(held_out.split)}
        for section, result in found.items():
            for value, line in by_value(result, column).iterrows() if result else ():
                entry = sections.setdefault("by", {}).setdefault(column, {}).setdefault(value, {})
                entry["queries"] = int(line["queries"])
                entry[section] = line.drop("queries").dropna().add_prefix(f"{held_out.split}/").to_dict()
    return sections


def metrics_of(results: Mapping[str, Result]) -> dict[str, float]:
    return {name: value for result in results.values() for name, value in result.metrics.items()}


def _queries(result: Result, untrained: Result | None) -> pd.DataFrame:
    def parts(item: Item) -> tuple[Any, ...]:
        sketch = item.sketch or Sketch("")
        return *(printable(x or "") for x in (item.image, item.text, sketch.file)), sketch.traced

    tables, names = (
        [],
        [f"{side}_{x}" for side in ("query", "answer") for x in ("image", "text", "sketch", "traced")],
    )
    for task in result.asked.tasks:
        lines = [(x.row, *parts(x.query), *parts(next(iter(x.answers), Item()))) for x in task.questions]
        table = pd.DataFrame(lines, columns=["row", *names]).assign(split=result.split, task=task.prefix[:-1])
        for column, found in (("rank", result), ("untrained_rank", untrained)):
            if found:
                table[column] = found.ranks[task.prefix].rank[: len(lines)].numpy()
        tables.append(table)
    return pd.concat(tables)


def _write(table: pd.DataFrame, path: Path) -> None:
    table.attrs["format"] = FORMAT
    with atomic_write(path) as file:
        table.to_parquet(file, index=False)


def read_outcome(folder: Path, name: str) -> pd.DataFrame:
    """One of a run's two files."""
    require(
        (folder / name).is_file(),
        f"{folder} has no {name}. Score it again into a new folder, and name that one:\n"
        f"eigenlens test --ckpt_path {folder} --trainer.default_root_dir NEW",
    )
    try:
        table = pd.read_parquet(folder / name)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / name} is damaged: {cause_of(error)}") from error
    require_format(table.attrs, FORMAT, folder / name, "run's file")
    return table
