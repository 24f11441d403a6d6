"""Short messages for a config that does not parse."""

from typing import NoReturn

from lightning.pytorch.cli import LightningArgumentParser

from eigenlens.core.errors import InputError


class Parser(LightningArgumentParser):
    """Raises :class:`InputError` instead of printing pages of usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(message) from None


def underlying(error: BaseException) -> BaseException:
    """The :class:`InputError` that caused ``error``, or else ``error`` itself."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    return cause or error
