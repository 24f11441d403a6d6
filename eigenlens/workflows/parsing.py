"""From settings to objects, with short messages for what does not parse."""

import ast
import json
import logging
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace, set_parsing_settings
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.cli import LightningArgumentParser

from eigenlens.core.errors import InputError

_UNKNOWN_KEY = re.compile(r"(?:Option '|unrecognized arguments: -*|Subcommand .* option ')([\w.]+)")
_UNKNOWN_CLASS = re.compile(r"module '(eigenlens[\w.]*)' has no attribute '\w+'$", re.MULTILINE)
_FILLER = re.compile(r"Does not validate|Subtypes:|Errors:|Given value type|Expected a <class 'NoneType'>")


class Parser(LightningArgumentParser):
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

    def build(self, options: Namespace, key: str) -> Any:
        """The object that one section of the options describes."""
        try:
            return self.instantiate(Namespace({key: options[key]}))[key]
        except (ValueError, TypeError) as error:  # the parser wraps what a constructor raises
            raise _underlying(error) from None

    def _siblings(self, key: str) -> list[str]:
        commands = self._subcommands_action
        parser = next(iter(commands.choices.values())) if commands else self
        prefix = key[: key.rfind(".") + 1]
        keys = [action.dest for action in parser._actions]
        prefix = prefix if any(name.startswith(prefix) for name in keys) else ""
        names = (name.removeprefix(prefix).split(".")[0] for name in keys if name.startswith(prefix))
        return sorted(set(names) - {"help"})


def _classes(module: str) -> str:
    return ", ".join(
        name for name, value in sorted(vars(sys.modules[module]).items()) if isinstance(value, type)
    )


def _underlying(error: BaseException) -> BaseException:
    """The :class:`InputError` that caused ``error``, or else ``error`` itself."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    return cause or error


def prepare_parsing() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # for the user's own classes; last, so that it shadows nothing
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    _quieten_lightning()


def _quieten_lightning() -> None:
    """Drop its banners, and advice that does not apply to cached features and frozen towers."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for text in (
        "LightningCLI's args parameter",
        "treespec, LeafSpec",
        "sync_dist=True",
        "predict returned None",
        "callbacks used to create the checkpoint",
        "Total length of `list`",
    ):
        warnings.filterwarnings("ignore", f".*{re.escape(text)}")
