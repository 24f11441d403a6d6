"""TASK-former's two studies: how recall grows with the strokes and with the words."""

import re
from typing import Any

import pandas as pd
from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback
from eigenlens.reports import figures
from eigenlens.reports.spreadsheets import write_csv

_STUDY = re.compile(r"(strokes|words)(\d+)_")
_ENDS = {"": [("strokes", 100), ("words", 100)], "sketch_only_": [("words", 0)]}


class Completeness(RunCallback):
    """Writes ``completeness.csv`` and ``figures/completeness.png`` after a test with ``--data.studies``."""

    def on_test_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        split, summary = outputs["ranking"].split, outputs["result"].summary
        if not (trainer.is_global_zero and any(_STUDY.fullmatch(task.prefix) for task in split.tasks)):
            return
        lines = []
        for task in split.tasks:
            recalls = {f"recall@{k}": summary[f"{task.prefix}recall@{k}"] for k in task.ks}
            step = _STUDY.fullmatch(task.prefix)
            for study, share in [(step[1], int(step[2]))] if step else _ENDS.get(task.prefix, []):
                lines.append({"study": study, "percent_kept": share, **recalls})
        table = pd.DataFrame(lines).sort_values(["study", "percent_kept"])
        write_csv(table.assign(sketches=split.protocol["sketches"]), self.folder / "completeness.csv")
        self.publish(trainer, "completeness", figures.completeness(table, split.protocol["sketches"]))
