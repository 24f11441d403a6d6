"""TASK-former's two studies: how recall grows with the strokes and with the words."""

import re
from typing import Any

import pandas as pd
from lightning import Callback

from eigenlens.callbacks.publishing import publish, run_folder
from eigenlens.reports import figures
from eigenlens.reports.spreadsheets import write_csv

_STUDY = re.compile(r"(strokes|words)(\d+)_")
_ENDS = {"": [("strokes", 100), ("words", 100)], "sketch_only_": [("words", 0)]}


class Completeness(Callback):
    """Writes ``completeness.csv`` and ``figures/completeness.png`` after a test with ``--data.studies``."""

    def on_test_end(self, trainer: Any, module: Any) -> None:
        split = trainer.datamodule.current_split
        if not (trainer.is_global_zero and any(_STUDY.fullmatch(task.prefix) for task in split.tasks)):
            return
        lines = []
        for task in split.tasks:
            recalls = {
                f"recall@{k}": module.metrics[f"{split.name}/{task.prefix}recall@{k}"] for k in task.ks
            }
            step = _STUDY.fullmatch(task.prefix)
            for study, share in [(step[1], int(step[2]))] if step else _ENDS.get(task.prefix, []):
                lines.append({"study": study, "percent_kept": share, **recalls})
        table = pd.DataFrame(lines).sort_values(["study", "percent_kept"])
        write_csv(table.assign(sketches=split.protocol["sketches"]), run_folder(trainer) / "completeness.csv")
        publish(trainer, "completeness", figures.completeness(table, split.protocol["sketches"]))
