"""Who owns this process: mtkit's command line, or a program that imported mtkit.

Only the command line changes settings of the whole process, and only its messages name flags.
"""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

COMMAND_VARIABLE = "_MTKIT_COMMAND"  # in the environment, so that a command's own subprocesses inherit it

command: str | None = os.environ.get(COMMAND_VARIABLE)


def start_command(name: str) -> None:
    """Declare that this process runs `mtkit NAME`."""
    global command
    command = os.environ[COMMAND_VARIABLE] = name


def is_command_line() -> bool:
    return command is not None


def get_logger(name: str) -> "Logger":
    """The logger of a module of mtkit. On the command line, its warnings appear as `mtkit COMMAND: ...`.

    `logging` is imported here, and not at start-up, because most commands never log.
    """
    import logging

    root = logging.getLogger("mtkit")
    if command and not root.handlers:
        handler = logging.StreamHandler()
        handler.setLevel(logging.WARNING)
        erase_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
        handler.setFormatter(
            logging.Formatter(erase_bar + "mtkit %(command)s: %(message)s", defaults={"command": command})
        )
        root.addHandler(handler)
        root.propagate = False
    return logging.getLogger(name)
