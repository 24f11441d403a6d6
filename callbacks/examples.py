"""Some held-out queries with what the model retrieves for them."""

from dataclasses import replace
from typing import Any

from lightning import Callback, LightningModule, Trainer

from eigenlens.reports.run import Example

QUERIES, RESULTS = 8, 5


class Examples(Callback):
    """Collects the examples of ``report.html``. They are evenly spaced over the split, not picked."""

    def __init__(self) -> None:
        self.shown: list[Example] = []

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if trainer.state.fn == "validate":
            self.on_test_batch_end(trainer, module, outputs)

    def on_test_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if not trainer.is_global_zero:
            return
        tasks = outputs["ranking"].split.tasks[: 2 * QUERIES]
        each, self.shown = max(1, QUERIES // len(tasks)), []
        for task in tasks:
            questions = task.questions[:: max(1, len(task.questions) // each)][:each]
            found = outputs["ranking"].top(replace(task, questions=questions), RESULTS)
            for question, results in zip(questions, found, strict=True):
                self.shown.append(Example(task.prefix.rstrip("_"), question, results))
