"""What ``predict`` writes for a dataset that has no submission format of its own."""

import json
from pathlib import Path

from eigenlens.core.files import write_text
from eigenlens.evaluation import Ranking


def write_top_results(ranking: Ranking, root: Path, path: Path) -> None:
    """One JSON line per query, with its best results and their scores, and its answers and their ranks."""
    lines = []
    for task in ranking.split.tasks:
        tops, answers = ranking.top(task, max(task.ks)), ranking.answers(task)
        for question, found, right in zip(task.questions, tops, answers, strict=True):
            line = {
                "task": task.prefix.rstrip("_"),
                "query": question.query.describe(root),
                "results": [item.describe(root) | {"score": round(score, 5)} for item, score in found],
                "answers": [item.describe(root) | {"rank": rank} for item, rank in right.items()],
            }
            lines.append(
                json.dumps(line | ({"row": question.row} if question.row else {}), ensure_ascii=False)
            )
    write_text(path, "".join(line + "\n" for line in lines))
