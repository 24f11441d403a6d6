"""From configs and flags to objects, with short messages for what does not parse."""

import ast
import json
import logging
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace, set_parsing_settings
from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.cli import LightningArgumentParser

from eigenlens.core.errors import InputError, cause_of
from eigenlens.core.settings import Settings
from eigenlens.datamodules import RetrievalData
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.workflows.configs import read_yaml
from eigenlens.workflows.schedules import Schedule

_TRAINER = {"num_sanity_val_steps": 0, "log_every_n_steps": 10, "enable_model_summary": False}
_UNKNOWN_KEY = re.compile(r"(?:Option '|unrecognized arguments: -*)([\w.]+)")
_UNKNOWN_CLASS = re.compile(r"module '(eigenlens[\w.]*)' has no attribute '\w+'$", re.MULTILINE)
_FILLER = re.compile(r"Does not validate|Subtypes:|Errors:|Given value type|Expected a <class 'NoneType'>")
_CLASS_FLAG = re.compile(r"--(model|data|model\.(init_args\.)?backbone)")
_HANDLED = {
    "TABLE": "For fit, a table or a folder of them. Without --config, its columns choose the experiment.",
    "--backbone": "A Hugging Face model id or folder, or an open_clip NAME[:TAG].",
    "--ckpt_path": "A checkpoint, with its settings. With more epochs or other data, fit makes a new run.",
    "--trust_checkpoint": "Import the classes that it names, and run the remote code that it asks for.",
    "--overwrite": "Replace whatever run or files the run folder holds.",
}
"""What is taken from the arguments before they get here."""


class Options:
    """A command's settings, checked against the classes that they are for.

    Args:
        command: For the help.
        configs: Each overrides those before it.
        flags: They override the configs.
        sections: Which of ``model``, ``data`` and ``trainer`` there are.
    """

    def __init__(
        self, command: str, configs: Sequence[Settings], flags: Sequence[str], sections: Sequence[str]
    ) -> None:
        _prepare()
        others = " ".join(f"{name}: {text}" for name, text in _HANDLED.items())
        self._parser = parser = _Parser(
            prog=f"eigenlens {command}", description=others, parser_mode="omegaconf+"
        )
        parser.add_argument(
            "-c", "--config", action="config", help="An experiment. A later one overrides it."
        )
        parser.add_argument(
            "--experiment", default="run", help="Names the run folder; by default the first config."
        )
        parser.add_argument(
            "--seed_everything", type=int, default=0, help="The seed of the weights and the batches."
        )
        parser.add_argument(
            "--choose", type=bool, default=False, help="Keep the weights that val proves best, not the last."
        )
        parser.add_argument(
            "--schedule", type=Schedule | None, default=None, help="Fits the epochs to the data."
        )
        parser.add_argument(
            "--start", type=str | None, default=None, help="A run whose weights training starts from."
        )
        if "trainer" in sections:
            parser.add_lightning_class_args(Trainer, "trainer")
            parser.set_defaults({f"trainer.{name}": value for name, value in _TRAINER.items()})
        for name, kind in (("model", RetrievalModule), ("data", RetrievalData)):
            if name in sections:
                parser.add_lightning_class_args(kind, name, subclass_mode=True)
        self.values = parser.parse_args(
            [f"--config={json.dumps(_keeping(config), default=str)}" for config in configs]
            + [_keeping_flag(*pair) for pair in pairwise(["", *flags])]
        )

    def dump(self) -> Settings:
        """Every setting, as plain data."""
        return yaml.safe_load(self._parser.dump(self.values, skip_unset=False))

    def build(self, section: str) -> Any:
        """The object that one section describes; for ``trainer``, the Trainer's arguments."""
        try:
            return self._parser.instantiate(Namespace({section: self.values[section]}))[section]
        except (ValueError, TypeError, ImportError) as error:  # the parser wraps what a constructor raises
            raise _underlying(error, section) from None


class _Parser(LightningArgumentParser):
    """Raises :class:`InputError` with the key and what it allows, instead of printing pages of usage.

    Each nested class has a parser of its own, so a message passes through here once per level.
    """

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if unknown := _UNKNOWN_KEY.match(message):
            message = f"There is no setting `{unknown[1]}`. Allowed: {', '.join(self._siblings(unknown[1]))}."
        message = _UNKNOWN_CLASS.sub(lambda match: f"{match[0]}. It has: {_classes(match[1])}.", message)
        lines = [line.strip(" -") for line in message.splitlines() if not _FILLER.search(line)]
        lines = [line for line in lines if not line.startswith("Given value") or len(line) < 40]
        message = " ".join(lines).replace("typing.Literal", "choice of ")
        raise InputError(re.sub(r'Parser key "([^"]+)":', r"\1:", message)) from None

    def parse_args(self, args: Any = None, *others: Any, **options: Any) -> Any:
        """A nested parser gets its value as Python prints it, in which ``null`` has become ``None``."""
        if isinstance(args, list) and len(args) == 1 and "None" in args[0]:
            key, _, value = args[0].partition("=")
            with suppress(ValueError, SyntaxError):
                args = [f"{key}={json.dumps(ast.literal_eval(value))}"]
        return super().parse_args(args, *others, **options)

    def _siblings(self, key: str) -> list[str]:
        keys, prefix = list(self.get_defaults(skip_validation=True).keys()), key[: key.rfind(".") + 1]
        prefix = prefix if any(name.startswith(prefix) for name in keys) else ""
        return sorted({name.removeprefix(prefix).split(".")[0] for name in keys if name.startswith(prefix)})


def _keeping(config: Settings) -> Settings:
    """Another model, backbone or data class keeps the earlier settings that it has too, such as taps."""
    inner = (key for key in ("model", "data", "backbone", "init_args") if isinstance(config.get(key), dict))
    mark = {"prior_init_args": "keep"} if "class_path" in config else {}
    return mark | config | {key: _keeping(config[key]) for key in inner}


def _keeping_flag(before: str, word: str) -> str:
    """The same for the value of a flag such as ``--data``: a class's name, settings, or a file of them."""
    name, sign, value = ("", "", word) if _CLASS_FLAG.fullmatch(before) else word.partition("=")
    if not _CLASS_FLAG.fullmatch(name or before) or not value:
        return word
    with suppress(yaml.YAMLError):  # the parser reports it
        given = read_yaml(Path(value)) if Path(value).is_file() else yaml.safe_load(value)
        if isinstance(given, str | dict):
            settings = {"class_path": given} if isinstance(given, str) else given
            return name + sign + json.dumps(_keeping(settings), default=str)
    return word


def _classes(module: str) -> str:
    return ", ".join(
        name for name, value in sorted(vars(sys.modules[module]).items()) if isinstance(value, type)
    )


def _underlying(error: BaseException, section: str) -> InputError:
    """The :class:`InputError` that caused ``error``, or else one that names the first cause."""
    while not isinstance(error, InputError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return (
        error
        if isinstance(error, InputError)
        else InputError(f"Cannot make the {section}: {cause_of(error)}")
    )


def _prepare() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # for the user's own classes; last, so that it shadows nothing
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    # Lightning's banners, and advice that does not apply to cached features and frozen towers.
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for text in (
        "treespec, LeafSpec",
        "sync_dist=True",
        "callbacks used to create the",
        "Total length of `list`",
    ):
        warnings.filterwarnings("ignore", f".*{re.escape(text)}")
