"""What a command was asked to do, from its arguments, and the configs that follow from that."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from eigenlens.backbones import backbone_settings
from eigenlens.core.errors import require
from eigenlens.core.files import File
from eigenlens.core.settings import Settings
from eigenlens.datamodules import RetrievalData
from eigenlens.datamodules.tables.base import TableData
from eigenlens.sheets.sources import TableSource
from eigenlens.storage import Checkpoint, read_checkpoint
from eigenlens.workflows.configs import find_config, read_config, without_plugins
from eigenlens.workflows.flags import as_flags, take_flags
from eigenlens.workflows.parsing import Options
from eigenlens.workflows.trust import require_ours


@dataclass
class Request:
    """One use of a Trainer.

    Attributes:
        command: ``fit``, ``validate``, ``test`` or ``predict``.
        configs: Files or shipped experiments, each overriding those before it.
        flags: Settings that override them, such as ``--model.recipe.lr=3e-4``.
        table: The data: a path, or a table in memory. Without configs, its columns choose the experiment.
        backbone: The name of another backbone than the experiment's.
        ckpt_path: ``fit`` resumes it. The others evaluate its model, by default on its data.
        trust: Import the classes that the checkpoint names.
        overwrite: Replace whatever the run folder holds.
    """

    command: str
    configs: Sequence[File] = ()
    flags: Sequence[str] = ()
    table: Any = field(default=None, repr=False)
    backbone: str | None = None
    ckpt_path: File | None = None
    trust: bool = False
    overwrite: bool = False

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        """From what is typed after ``eigenlens``."""
        command, *rest = arguments
        table = rest.pop(0) if rest and not rest[0].startswith("-") else None
        parser = ArgumentParser(add_help=False, allow_abbrev=False, prog=f"eigenlens {command}")
        parser.add_argument("-c", "--config", action="append", default=[])
        parser.add_argument("--backbone")
        parser.add_argument("--ckpt_path")
        parser.add_argument("--trust_checkpoint", action="store_true")
        parser.add_argument("--overwrite", action="store_true")
        known, flags = parser.parse_known_args(rest)
        return cls(
            command,
            known.config,
            flags,
            table,
            known.backbone,
            known.ckpt_path,
            known.trust_checkpoint,
            known.overwrite,
        )

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        return None if self.ckpt_path is None else read_checkpoint(Path(self.ckpt_path))

    @property
    def evaluates_checkpoint(self) -> bool:
        return self.command != "fit" and self.ckpt_path is not None

    @property
    def model_changes(self) -> Settings:
        """For a checkpoint that is evaluated, what the flags change in its model."""
        return take_flags(self.flags, "model")[0] if self.evaluates_checkpoint else {}

    def options(self) -> Options:
        configs, flags = self._configs(), list(self.flags)
        require(
            configs or flags,
            f"Name a table, or an experiment: eigenlens {self.command} -c experiments/scenes_rankvr.yaml",
        )
        if self.table is not None:
            flags = (
                as_flags({"root": str(self.table) if isinstance(self.table, File) else "."}, "data") + flags
            )
        if self.evaluates_checkpoint:
            require(
                not self.backbone,
                "A checkpoint brings its own backbone. If that has moved, pass --model.backbone.name.",
            )
            configs = [{key: value for key, value in config.items() if key != "model"} for config in configs]
            return Options(self.command, configs, take_flags(flags, "model")[1], ("trainer", "data"))
        if self.backbone:
            configs.append({"model": {"init_args": {"backbone": backbone_settings(self.backbone)}}})
        configs = configs if self.command == "fit" else [without_plugins(config) for config in configs]
        return Options(self.command, configs, flags, ("trainer", "model", "data"))

    def data(self, options: Options) -> RetrievalData:
        data = options.build("data")
        if not isinstance(self.table, File | None):
            require(isinstance(data, TableData), f"{type(data).__name__} reads a folder, not a table.")
            data.table = self.table
        return data

    def _configs(self) -> list[Settings]:
        paths = [find_config(name) for name in self.configs]
        configs = [read_config(path) for path in paths]
        names_data = any(
            isinstance(data := config.get("data"), dict) and "class_path" in data for config in configs
        )
        inherits = self.checkpoint and self.checkpoint.config and (self.command != "fit" or not paths)
        given = take_flags(self.flags, "data")[0]
        table = given.get("root") if self.table is None else self.table
        if table is not None and not (names_data or inherits or "--data" in self.flags):
            columns = {
                key.removeprefix("columns."): x for key, x in given.items() if key.startswith("columns.")
            }
            task = TableSource(table, given.get("encoding")).task((given.get("columns") or {}) | columns)
            paths.insert(0, find_config(task))
            configs.insert(0, read_config(paths[0]))
        named = [{"experiment": paths[0].stem}] if paths else []
        return [*([self._inherited(names_data)] if inherits else []), *named, *configs]

    def _inherited(self, names_data: bool) -> Settings:
        assert self.checkpoint is not None
        config = self.checkpoint.config
        if self.command == "fit":  # less the run folder, which may have moved
            config = config | {"trainer": config["trainer"] | {"default_root_dir": None}}
        else:
            config = {
                key: config[key] for key in ("experiment", "seed_everything", *["data"] * (not names_data))
            }
        if not self.trust:
            require_ours(config, self.checkpoint.path)
        return config
