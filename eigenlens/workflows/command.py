"""``fit``, ``validate``, ``test`` and ``predict``: LightningCLI, with one safe folder per run."""

import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import torch
import yaml
from lightning import Trainer, seed_everything
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from eigenlens.callbacks.checkpointing import LastCheckpoint, StampedCheckpointIO
from eigenlens.callbacks.examples import Examples
from eigenlens.callbacks.history import History
from eigenlens.callbacks.speed import Speed
from eigenlens.core.errors import first_few, require
from eigenlens.core.files import digest, file_identity
from eigenlens.datamodules import RetrievalData
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.reports.run import write_report
from eigenlens.workflows.configs import layer, without_plugins
from eigenlens.workflows.hardware import choose_precision
from eigenlens.workflows.parsing import Parser, prepare_parsing
from eigenlens.workflows.runs import RunFolder, differences, result_settings

RUNS = Path("runs")


class Command(LightningCLI):
    """Parses and checks a command. :meth:`execute` then carries it out.

    Args:
        arguments: As typed after ``eigenlens``.
    """

    model: RetrievalModule
    datamodule: RetrievalData

    def __init__(self, arguments: list[str]) -> None:
        self.name = arguments[0]
        arguments, self.stored = layer(self.name, arguments[1:])
        prepare_parsing()
        super().__init__(
            RetrievalModule,
            RetrievalData,
            save_config_callback=None,
            trainer_defaults={
                "num_sanity_val_steps": 0,
                "log_every_n_steps": 10,
                "enable_model_summary": False,
            },
            seed_everything_default=0,
            parser_kwargs={"prog": "eigenlens", "parser_mode": "omegaconf+"},
            parser_class=Parser,
            subclass_mode_model=True,
            subclass_mode_data=True,
            args=arguments,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        ours = {"ckpt_path", "weights_only", "verbose", "return_predictions"}
        return {self.name: super().subcommands()[self.name] | ours}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--experiment", default="run", help="Names the run folder; by default the first config."
        )
        # `layer` has taken these two already. They are declared for the help.
        parser.add_argument("--ckpt_path", help="A checkpoint. It brings its own model and data settings.")
        parser.add_argument("--trust_checkpoint", action="store_true", help="Import classes that it names.")

    def instantiate_classes(self) -> None:
        """Only the data, which decides the run folder. Bad data then fails before any weights load."""
        self.options = options = self.config[self.name]
        require(options.get("data"), "The config names no data. Add a `data` section with a class_path.")
        options.trainer.precision = choose_precision(options.trainer.precision, options.trainer.accelerator)
        self.datamodule = self._instantiate("data")
        self.datamodule.setup(self.name)
        options.data.init_args.root = str(self.datamodule.root)
        self.settings = result_settings(self._dump(), self.datamodule.digest())
        if self.stored and self.name == "fit":
            changed = differences(self.stored.settings, self.settings)
            require(
                not changed, f"{self.stored.path} cannot resume with other settings:\n{first_few(changed)}"
            )
        self._joins_run = self._evaluates_own_run()
        if self.name != "fit":
            self.settings["checkpoint"] = self.stored and digest(file_identity(str(self.stored.path)))
        label = options.experiment if self.name == "fit" else f"{options.experiment}-{self.name}"
        default = RUNS / f"{label}-{digest(self.settings)[:8]}"
        if self.stored and (self._joins_run or self.name == "fit") and self._home().settings():
            default = self._home().path
        self.folder = RunFolder(Path(options.trainer.default_root_dir or default))
        options.trainer.default_root_dir = str(self.folder.path)

    def _home(self) -> RunFolder:
        assert self.stored is not None
        return RunFolder(self.stored.path.parent.parent)

    def _evaluates_own_run(self) -> bool:
        """Whether this scores a finished run's last checkpoint just as the run itself did."""
        if self.name == "fit" or not self.stored:
            return False
        home, chosen = self._home(), self.options.trainer.default_root_dir
        if home.checkpoint != self.stored.path or (chosen and Path(chosen).resolve() != home.path):
            return False
        config, then = self._dump(), self.stored.config
        same = (
            config["data"] == then["data"] and config["trainer"]["precision"] == then["trainer"]["precision"]
        )
        same_model = without_plugins(config)["model"] == without_plugins(then)["model"]
        return same and same_model and bool(home.results()) and self._same_splits(home)

    def _same_splits(self, home: RunFolder) -> bool:
        then, now = home.results()["protocol"], self.datamodule.protocol()
        return all(then.get(name, now[name]) == now[name] for name in self.datamodule.splits)

    def _instantiate(self, key: str) -> Any:
        return cast(Parser, self._parser(self.name)).build(self.options, key)

    def _dump(self) -> dict[str, Any]:
        config = yaml.safe_load(self._parser(self.name).dump(self.options, skip_unset=False))
        return {key: value for key, value in config.items() if key not in ("ckpt_path", "trust_checkpoint")}

    def _run_subcommand(self, subcommand: str) -> None:
        """Nothing runs until :meth:`execute`."""

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes the run's files."""
        return rank_zero_only.rank == 0  # type: ignore[attr-defined]

    @property
    def finished(self) -> bool:
        return self.name == "fit" and self.folder.settings() == self.settings and bool(self.folder.results())

    def build(self) -> None:
        """Create the model and the Trainer."""
        seed_everything(self.options.seed_everything, verbose=False)
        self.model = self._instantiate("model")
        settings = self._instantiate("trainer").as_dict()
        self._speed, self._examples = Speed(), Examples()
        callbacks = [*_as_list(settings.pop("callbacks")), self._speed, self._examples]
        has_own = any(isinstance(callback, LastCheckpoint) for callback in callbacks)
        if settings["enable_checkpointing"] is not False and not has_own:
            callbacks.append(LastCheckpoint())
        loggers = [logger for logger in _as_list(settings.pop("logger")) if isinstance(logger, Logger)]
        loggers += [] if self._joins_run else [History(self.folder.path)]
        plugins = [*_as_list(settings.pop("plugins")), StampedCheckpointIO(self._dump(), self.settings)]
        self.trainer = Trainer(**settings, callbacks=callbacks, logger=loggers, plugins=plugins)

    def execute(self, wait: bool = False) -> list[Path]:
        """Run the command, unless it is a ``fit`` that has finished. Returns what ``predict`` wrote.

        With ``wait``, a folder that another process is using is waited for rather than refused.
        """
        with self.folder.locked(wait) if self.leads else nullcontext():
            if self.finished:
                return []
            if not self._joins_run:
                self.folder.require_free_for(self.settings)
            self.build()
            if self.leads and not self._joins_run:
                self.folder.claim(self.settings, yaml.safe_dump(self._dump(), sort_keys=False))
            checkpoint = self.stored.path if self.stored else None
            if self.name == "predict":
                return self._predict(checkpoint)
            if self.name == "fit":
                self._fit(checkpoint or (self.folder.checkpoint if self.folder.checkpoint.exists() else None))
            else:
                getattr(self.trainer, self.name)(self.model, self.datamodule, checkpoint, verbose=False)
            if self.trainer.is_global_zero and not self.trainer.fast_dev_run:  # type: ignore[attr-defined]
                self._write_results()
                write_report(self.folder.path, self.folder.results(), self._examples.shown)
        return []

    def _fit(self, checkpoint: Path | None) -> None:
        try:
            self.trainer.fit(self.model, self.datamodule, ckpt_path=checkpoint)
        except SIGTERMException:  # its exit status is 0, which a scheduler would take for a finished run
            raise SystemExit(128 + signal.SIGTERM) from None
        held_out = self.datamodule.held_out()
        stale = self.model.validated_at != self.trainer.global_step
        if "val" in self.datamodule.splits and held_out != "val" and stale:
            self.trainer.validate(self.model, self.datamodule, verbose=False)
        if held_out:
            self.trainer.test(self.model, self.datamodule, verbose=False)

    def _predict(self, checkpoint: Path | None) -> list[Path]:
        self.trainer.predict(self.model, self.datamodule, return_predictions=False, ckpt_path=checkpoint)
        if not self.trainer.is_global_zero:
            return []
        evaluation = self.model.evaluation
        assert evaluation is not None
        with torch.inference_mode():
            return self.datamodule.write_predictions(evaluation.split, evaluation.top, self.folder.path)

    def _write_results(self) -> None:
        if self._joins_run:
            self.folder.write_results(metrics=self.model.metrics)
            return
        chosen = "last" if self.name == "fit" else str(self.stored.path) if self.stored else "untrained"
        protocol = self.datamodule.protocol() | self.model.protocol()
        protocol |= {"checkpoint": chosen, "precision": self.trainer.precision}
        self.folder.write_results(metrics=self.model.metrics, protocol=protocol, speed=self._speed.figures)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
