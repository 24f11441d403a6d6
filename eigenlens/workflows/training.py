"""The course of a ``fit``: score the start, train, choose the weights, and score those."""

import math
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from eigenlens.callbacks.choice import Choice, Chosen
from eigenlens.callbacks.history import History
from eigenlens.callbacks.untrained import Untrained
from eigenlens.core.settings import Settings
from eigenlens.datamodules import RetrievalData
from eigenlens.evaluation import Result
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.storage.checkpoints import LAST, store_chosen
from eigenlens.storage.loading import read_model
from eigenlens.workflows.schedules import VALIDATIONS, Schedule


class Training:
    """Make it before the Trainer, which takes its ``callbacks`` and its ``length``.

    Args:
        module: As it was built.
        data: Already set up.
        config: The run's settings.
        limits: The Trainer's arguments.
    """

    def __init__(
        self, module: RetrievalModule, data: RetrievalData, config: Settings, limits: Settings
    ) -> None:
        self.module, self.data, self.start = module, data, config["start"]
        if self.start:
            saved = read_model(Path(self.start))
            saved.require_fit(module.retriever.frozen_digest(), module.retriever.trained_state())
            module.retriever.load_state_dict(saved.state, strict=False)
        self._choice = Choice() if config["choose"] and not limits["fast_dev_run"] else None
        self.chosen: Chosen | None = None
        tested = [data.held_out()] * (limits["limit_test_batches"] != 0)
        validated = ["val"] * bool(self._choice or limits["limit_val_batches"] != 0)
        scored = [name for name in data.splits if name in tested + validated and not limits["fast_dev_run"]]
        self._untrained = Untrained(module.prepare, scored)
        self.callbacks: list[Callback] = [self._untrained, *([self._choice] if self._choice else [])]
        self.length: Settings = {}
        if config["schedule"] and limits["max_epochs"] is None and limits["max_steps"] == -1:
            epochs = Schedule(**config["schedule"]).fitted(len(data.samples), data.batch_size)
            self.length["max_epochs"] = epochs
            if limits["check_val_every_n_epoch"] == 1:
                self.length["check_val_every_n_epoch"] = math.ceil(epochs / VALIDATIONS)

    @property
    def untrained(self) -> dict[str, Result]:
        return self._untrained.results

    def run(self, trainer: Trainer, checkpoint: Path | None) -> None:
        module, data, held_out = self.module, self.data, self.data.held_out()
        trainer.fit(module, data, ckpt_path=checkpoint)
        if self._choice:
            self._choose(self._choice, trainer)
        elif "val" in data.splits and held_out != "val" and module.validated_at != trainer.global_step:
            trainer.validate(module, data, verbose=False)
        if held_out:
            trainer.test(module, data, verbose=False)

    def _choose(self, choice: Choice, trainer: Trainer) -> None:
        self.chosen, result = choice.choose(trainer, self.untrained.get("val"))
        self.module.results |= {"val": result} if result else {}
        if trainer.is_global_zero and (path := Path(trainer.default_root_dir) / LAST).exists():
            store_chosen(path, self.module.retriever.trained_parameters())
        for logger in trainer.loggers:
            if isinstance(logger, History):  # the chosen weights' figures are not the last epoch's
                logger.closed = self.data.held_out() == "val"

    def protocol(self) -> dict[str, Any]:
        protocol = {
            "checkpoint": "chosen on val" if self.chosen else "last",
            "steps": self.module.global_step,
        }
        return protocol | ({"start": self.start} if self.start else {})
