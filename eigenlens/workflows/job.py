"""``fit``, ``validate``, ``test`` and ``predict``: a Trainer's work, in one safe folder for each run."""

import signal
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from eigenlens.callbacks.checkpointing import LastCheckpoint, RunCheckpointIO
from eigenlens.callbacks.examples import Examples
from eigenlens.callbacks.history import History
from eigenlens.callbacks.speed import Speed
from eigenlens.core.errors import InputError, cause_of, require
from eigenlens.core.files import File, digest
from eigenlens.core.hardware import choose_precision, describe_device, keep_freed_memory
from eigenlens.core.outputs import replacing, require_replaceable
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.models import Retriever
from eigenlens.reports import console
from eigenlens.reports.run import write_report
from eigenlens.storage import Checkpoint
from eigenlens.storage.loading import read_model
from eigenlens.workflows.identity import lineage, result_settings
from eigenlens.workflows.outcomes import metrics_of, write_outcomes
from eigenlens.workflows.requests import Request
from eigenlens.workflows.runs import CANNOT_RESUME, Run
from eigenlens.workflows.training import Training

RUNS = Path("runs")
VAL_SHARE = 0.2


class Job:
    """Making one parses the settings, checks the data and chooses the run folder.

    So bad data fails before any weights load. :meth:`execute` then does the work.
    """

    module: RetrievalModule
    trainer: Trainer

    def __init__(self, request: Request) -> None:
        self.request, self.command, self.stored = request, request.command, request.checkpoint
        if self.stored and self.command == "fit":
            require(self.stored.format > 1, f"{self.stored.path} is from eigenlens 0.1.0. {CANNOT_RESUME}")
            require(
                self.stored.config, f"{self.stored.path} is a plain Trainer's. Resume it with that Trainer."
            )
        self.options = request.options()
        trainer = self.options.values.trainer
        trainer.precision = choose_precision(trainer.precision, trainer.accelerator)
        values, arguments = self.options.values, self.options.values.data.init_args
        require(
            not (self.command == "fit" and values.choose and arguments.get("train_on_val")),
            "With train_on_val there is no val to choose on. Also pass --choose false.",
        )
        if values.choose and "val_share" in arguments and arguments.val_share is None:
            arguments.val_share = VAL_SHARE
        self.data = request.data(self.options)
        self.data.setup(self.command)
        self.config = self.options.dump()
        self.settings = result_settings(self.config, self.data.digest())
        self._joins_run = self._continues = False
        if self.command == "fit":
            self._settle_origin()
        else:
            require(self.stored or not values.start, "--start is for fit. To score a run, pass --ckpt_path.")
        self.run = self._choose_run(trainer.default_root_dir)
        self.config["trainer"]["default_root_dir"] = trainer.default_root_dir = str(self.run.path)
        self.config["data"]["init_args"] |= self.data.location(self.run.path)

    @classmethod
    def from_arguments(cls, arguments: Sequence[str]) -> Self:
        """From what is typed after ``eigenlens``."""
        return cls(Request.parse(arguments))

    def _settle_origin(self) -> None:
        """A checkpoint is resumed, trained for longer, or the start of a run on other data."""
        stored = self.stored
        if stored and self._is_new_data(stored):
            self.config["start"], stored, self.stored = str(stored.path), None, None
        if self.config["start"]:
            self.config["start"] = str(Path(self.config["start"]).resolve())
            self.settings["start"] = read_model(Path(self.config["start"])).state_digest()
        if stored:
            self.settings |= lineage(stored, self.settings)
            self._continues = self.settings != stored.settings

    def _is_new_data(self, stored: Checkpoint) -> bool:
        """Other rows, from another place than a finished run's. An edit in place may be an accident."""
        here = self.data.location(stored.path.parent.parent)["root"]
        elsewhere = here != stored.config["data"]["init_args"]["root"]
        in_memory = not isinstance(self.request.table, File | None)
        differs = stored.settings["data.content"] != self.settings["data.content"]
        return differs and (elsewhere or in_memory) and not stored.stopped_at

    def _choose_run(self, chosen: File | None) -> Run:
        label, stored = Path(self.config["experiment"]).name, self.stored
        home = stored and Run(stored.path.parent.parent)
        if self.command == "fit" and stored and home:
            chosen = chosen or (home.path if home.settings() and not self._continues else None)
        elif self.command != "fit":
            label = f"{label}-{self.command}"
            if stored and home:
                model = stored.model.header(), stored.model.state_digest(), self.request.model_changes
                self.settings["checkpoint"] = digest(*model)
                self._joins_run = Path(chosen or home.path).resolve() == home.path and self._repeats(home)
                chosen = home.path if self._joins_run else chosen
        return Run(chosen or RUNS / f"{label}-{digest(self.settings)[:8]}")

    def _repeats(self, home: Run) -> bool:
        """Whether this scores a finished run's last checkpoint just as the run itself did."""
        assert self.stored is not None
        if home.checkpoint != self.stored.path or self.request.model_changes or not home.results():
            return False
        same = [
            key
            for key in self.settings
            if key.startswith(("data.", "trainer.precision")) and key != "data.content"
        ]
        then, now = home.results()["protocol"], self.data.protocol()
        if self.command != "predict" and not set(self.data.splits) <= set(then):
            return False
        same_splits = all(then.get(name, now[name]) == now[name] for name in self.data.splits)
        same_place = self.data.location(home.path).items() <= self.stored.config["data"]["init_args"].items()
        return (
            same_place
            and same_splits
            and all(self.settings[key] == self.stored.settings.get(key) for key in same)
        )

    @property
    def is_global_zero(self) -> bool:
        """Whether this is the one process that writes the run's files."""
        return rank_zero_only.rank == 0  # type: ignore[attr-defined]

    @property
    def finished(self) -> bool:
        if self.command != "fit" or self.request.overwrite or self.run.settings() != self.settings:
            return False
        return bool(self.run.results()) and (self.run.report.exists() or not self.run.checkpoint.exists())

    def execute(self, wait: bool = False, quiet: bool = False) -> list[Path]:
        """Do the work, unless it is a ``fit`` that has finished. Returns the files that ``predict`` wrote.

        Args:
            wait: Wait for a folder that another process is using, rather than refuse it.
            quiet: Print neither what was found nor the results.
        """
        say = print if self.is_global_zero and not quiet else lambda _: None
        written = []
        with self.run.locked(wait) if self.is_global_zero else nullcontext():
            if self.finished:
                say("This run has already finished. To train it again, pass --overwrite.")
            else:
                self._require_folder()
                self.build()
                keep_freed_memory()
                say(console.opening(self.data.protocol(), self.data.notes, self._device(), self.command))
                written = self._work()
        if self.command == "predict":
            say("\n".join(f"Wrote {path}" for path in written))
        else:
            say(console.closing(self.run.results(), self.run.path))
        return written

    def _replaces(self) -> bool:
        needed = [Path(path) for path in (self.stored and self.stored.path, self.config["start"]) if path]
        keeps = self._joins_run or any(path.is_relative_to(self.run.path.resolve()) for path in needed)
        return self.request.overwrite and not keeps and bool(self.run.settings())

    def _require_folder(self) -> None:
        if not (self._joins_run or self._replaces()):
            self.run.require_free_for(self.settings)

    def _device(self) -> str:
        count, device = self.trainer.world_size, describe_device(self.trainer.strategy.root_device)
        return f"{f'{count} × ' * (count > 1)}{device}, {self.trainer.precision}"

    def build(self) -> None:
        """Create the module and the Trainer."""
        seed_everything(self.config["seed_everything"], verbose=False)
        settings = self.options.build("trainer").as_dict()
        if self.stored and self.request.evaluates_checkpoint:
            self.stored.note_if_unfinished()
            self.module = RetrievalModule(
                Retriever.restore(self.stored.model, self.request.trust, self.request.model_changes)
            )
        else:
            self.module = self.options.build("model")
        self._speed, self._examples, self._training = Speed(), Examples(), None
        callbacks = [*_as_list(settings.pop("callbacks")), self._speed, self._examples]
        if self.command == "fit":
            self._training = Training(self.module, self.data, self.config, settings)
            callbacks += self._training.callbacks
            settings |= self._training.length
        has_own = any(isinstance(callback, LastCheckpoint) for callback in callbacks)
        if settings["enable_checkpointing"] is not False and not (has_own or settings["fast_dev_run"]):
            callbacks.append(LastCheckpoint())
        loggers = [logger for logger in _as_list(settings.pop("logger")) if isinstance(logger, Logger)]
        loggers += [] if self._joins_run else [History(self.run.path, self._history_so_far())]
        plugins = [*_as_list(settings.pop("plugins")), RunCheckpointIO(self.config, self.settings)]
        try:
            self.trainer = Trainer(**settings, callbacks=callbacks, logger=loggers, plugins=plugins)
        except (MisconfigurationException, ValueError, ImportError) as error:
            raise InputError(f"Cannot make the trainer: {cause_of(error)}") from error

    def _resume_from(self) -> Path | None:
        own = self.run.checkpoint if self.run.checkpoint.exists() and not self._replaces() else None
        return self.stored.path if self.stored and not (self._continues and own) else own

    def _history_so_far(self) -> Path | None:
        if self._continues and (checkpoint := self._resume_from()):
            return checkpoint.parent.parent
        return None if self._replaces() else self.run.path

    def _work(self) -> list[Path]:
        resume_from = self._resume_from()
        if self.is_global_zero and not self._joins_run:
            if self._replaces():
                self.run.clear()
            self.run.claim(self.settings, self.config)
            self.data.write_files(self.run.path)
            for logger in self.trainer.loggers:
                logger.log_hyperparams(self.settings)
        try:
            if self.command == "predict":
                return self._predict()
            if self._training:
                self._training.run(self.trainer, resume_from)
            else:
                getattr(self.trainer, self.command)(self.module, self.data, verbose=False)
        except MisconfigurationException as error:
            raise InputError(cause_of(error)) from error
        except SIGTERMException:  # its exit status is 0, which a scheduler would take for a finished run
            raise SystemExit(128 + signal.SIGTERM) from None
        if self.trainer.is_global_zero and not self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._write_results()
        return []

    def _predict(self) -> list[Path]:
        (split,) = self.data.splits.values()
        require_replaceable(files := self.data.prediction_files(split, self.run.path), self.request.overwrite)
        rankings: Any = self.trainer.predict(self.module, self.data)
        if not (self.trainer.is_global_zero and rankings):
            return []
        with replacing(files, self.request.overwrite):
            self.data.write_predictions(rankings[0], files)
        return files

    def _write_results(self) -> None:
        if self._joins_run:
            results = self.run.with_sections(metrics=metrics_of(self.module.results))
        else:
            training, protocol = self._training, self.data.protocol() | self.module.retriever.protocol()
            protocol["checkpoint"] = str(self.stored.path) if self.stored else "untrained"
            protocol |= training.protocol() if training else {}
            if self.command != "fit" and self.stored and self.stored.stopped_at:
                protocol["unfinished"] = f"saved at {self.stored.stopped_at}"
            protocol |= {
                "precision": self.trainer.precision,
                "device": describe_device(self.trainer.strategy.root_device),
            }
            sections = write_outcomes(
                self.run.path, self.module.results, training.untrained if training else {}
            )
            sections |= {"choice": training.chosen._asdict()} if training and training.chosen else {}
            results = self.run.with_sections(**sections, protocol=protocol, speed=self._speed.figures)
        if not (self._joins_run and self.run.report.exists()):
            write_report(self.run.path, results, self._examples.shown)
        self.run.write_results(results)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
