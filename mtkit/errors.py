"""Failures that the user can act on. Each message is one line: place, cause, remedy."""

import re
from importlib import import_module
from types import ModuleType

_CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]")


class MtkitError(Exception):
    """Base of every failure that is not a bug in mtkit."""

    status = 1


class DataError(MtkitError):
    """An input file or a model folder cannot be used as it is."""

    def __str__(self) -> str:
        return _plain(super().__str__())


class JobError(MtkitError):
    """A worker, a trainer or a write failed."""


class UsageError(MtkitError):
    """The arguments ask for something impossible."""

    status = 2

    def __str__(self) -> str:
        return _plain(super().__str__())


def _plain(message: str) -> str:
    """A message may quote a damaged file, whose control characters must not reach the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], message)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise JobError(
            f"this needs {error.name}, which is not installed; in mtkit's source folder, run: pip install '.[{extra}]'"
        ) from None
