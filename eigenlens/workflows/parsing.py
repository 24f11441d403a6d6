"""Short messages for a config that does not parse."""

import re
import sys
from typing import NoReturn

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


def underlying(error: BaseException) -> BaseException:
    """The :class:`InputError` that caused ``error``, or else ``error`` itself."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    return cause or error
