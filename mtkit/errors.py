"""Failures that the user can act on. Each message is one line: place, cause, remedy."""

from importlib import import_module
from types import ModuleType


class MtkitError(Exception):
    """Base of every failure that is not a bug in mtkit."""

    status = 1


class DataError(MtkitError):
    """An input file or a model folder cannot be used as it is."""


class JobError(MtkitError):
    """A worker, a trainer or a write failed."""


class UsageError(MtkitError):
    """The arguments ask for something impossible."""

    status = 2


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise JobError(
            f"this needs {error.name}, which is not installed; in mtkit's source folder, run: pip install '.[{extra}]'"
        ) from None
