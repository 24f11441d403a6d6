"""Some held-out queries with what the model retrieves for them."""

from dataclasses import replace
from typing import Any

from lightning import Callback

from eigenlens.reports.run import Example

QUERIES, RESULTS = 8, 5


class Examples(Callback):
    """Collects the examples of ``report.html``. They are evenly spaced over the split, not picked."""

    def __init__(self) -> None:
        self.shown: list[Example] = []

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if trainer.state.fn == "validate":
            self.on_test_end(trainer, module)

    def on_test_end(self, trainer: Any, module: Any) -> None:
        if not (trainer.is_global_zero and module.evaluation):
            return
        tasks = module.evaluation.split.tasks[: 2 * QUERIES]
        each, self.shown = max(1, QUERIES // len(tasks)), []
        for task in tasks:
            questions = task.questions[:: max(1, len(task.questions) // each)][:each]
            found = module.evaluation.top(replace(task, questions=questions), RESULTS)
            for question, results in zip(questions, found, strict=True):
                self.shown.append(Example(task.prefix.rstrip("_"), question, results))
