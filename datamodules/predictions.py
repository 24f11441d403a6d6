"""What ``predict`` writes for a dataset that has no submission format of its own."""

import json
from collections.abc import Callable
from pathlib import Path

from eigenlens.core.files import write_text
from eigenlens.core.records import Item, Split, Task

TopResults = Callable[[Task, int], list[list[tuple[Item, float]]]]


def write_top_results(split: Split, top: TopResults, root: Path, path: Path) -> None:
    """One JSON line per query, with its best results and their scores."""
    lines = []
    for task in split.tasks:
        for question, found in zip(task.questions, top(task, max(task.ks)), strict=True):
            results = [item.describe(root) | {"score": round(score, 5)} for item, score in found]
            line = {
                "task": task.prefix.rstrip("_"),
                "query": question.query.describe(root),
                "results": results,
            }
            lines.append(json.dumps(line, ensure_ascii=False) + "\n")
    write_text(path, "".join(lines))
