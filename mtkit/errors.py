"""Failures that the user can act on. Each message is one line: location, cause, remedy.

Messages are written with the flags of the command line. `render` turns those into argument names for Python callers.
"""

import re
from importlib import import_module
from types import ModuleType

from mtkit import host

_CONTROL = r"[\0-\x1f\x7f-\x9f\ud800-\udfff]"
_FLAG_OR_QUOTATION = r"""(?x)
    `[^`]*` | (?<!\w)'[^']*'(?!\w) | (?<!\w)"[^"]*"(?!\w)
    | (?<![^\s(]) (?:
        --set[ ](?P<setting>\w+=)
        | (?P<flag>--[a-z][a-z0-9]*(?:-[a-z0-9]+)* | -[oj]) (?![\w/=-]|\.\w)
          (?:[ ](?P<value>\d+(?:,\d+)? | fr,en | cpu | cuda | float32 | utf-8 | utf-16-[bl]e | cp1252) (?![\w/-]|\.\w))?
    )"""
# Any other flag is its argument's name, with underscores for hyphens.
_ARGUMENTS = {
    "-o": "output",
    "-j": "workers",
    "--jobs": "workers",
    "--from": "source",
    "--to": "target",
    "--set": "settings",
    "--backend-arg": "backend_args",
    "--drop-pattern": "drop_patterns",
    "--pattern": "patterns",
}


class MtkitError(Exception):
    """Base of every failure that is not a bug in mtkit."""

    status = 1

    def __str__(self) -> str:
        return render(super().__str__())


class DataError(MtkitError):
    """An input file or a model folder cannot be used as it is."""

    def __str__(self) -> str:
        return _escape_controls(super().__str__())


class JobError(MtkitError):
    """A worker, a trainer or a write failed."""


class UsageError(MtkitError):
    """The arguments ask for something impossible."""

    status = 2

    def __str__(self) -> str:
        return _escape_controls(super().__str__())


def render(message: str) -> str:
    """The message as its reader should see it. Quoted commands, quoted values and file names never change."""
    return message if host.is_command_line() else re.sub(_FLAG_OR_QUOTATION, _as_argument, message)


def _as_argument(match: re.Match[str]) -> str:
    flag, value = match["flag"], match["value"]
    if match["setting"]:
        return f"the setting {match['setting']}"
    if not flag:
        return match[0]
    if flag.startswith("--no-") and not value:
        return f"`{flag.removeprefix('--no-')}=False`"
    name = _ARGUMENTS.get(flag, flag[2:].replace("-", "_"))
    if not value:
        return f"`{name}`"
    if "," in value and value[0].isdigit():
        return f"`{name}=({value.replace(',', ', ')})`"
    return f"`{name}={value}`" if value.isdigit() else f'`{name}="{value}"`'


def _escape_controls(message: str) -> str:
    """A message may quote a damaged file, whose control characters must not reach the terminal."""
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], message)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise JobError(
            f"this needs {error.name}, which is not installed; in mtkit's source folder, run: pip install '.[{extra}]'"
        ) from None
