"""Whether translations are being piped to `score`, when files are named too.

Standard input is often open for other reasons: ssh and job runners leave an idle pipe, which must not be waited for,
and `while read` shares its list with the commands in the loop, which must not consume it.
"""

import fcntl
import os
import select
import stat
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_WAIT_SECONDS = 1.0
_PIPE_BYTES = 1 << 16  # what a pipe holds
_PROCESSES = Path("/proc")


def has_piped_data(reference: str, warn: Callable[[str], None]) -> bool:
    """Reads nothing. `warn` is called if standard input is left alone although it may hold translations."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)):
        return False
    if _belongs_to_caller():
        if _waiting_bytes() > _min_system_bytes(reference):
            warn("standard input was left unread for the calling script; to score it, name - as a system")
        return False
    if not _becomes_readable(_WAIT_SECONDS):
        if not (stat.S_ISFIFO(mode) and _is_in_pipeline()):
            warn("standard input is open but has sent nothing, so it was not read; to wait for it, name - as a system")
            return False
        _becomes_readable(None)
    if not _PROCESSES.is_dir() and 0 < _waiting_bytes() <= _min_system_bytes(reference):  # on macOS, only size can tell
        warn("standard input is too short for translations, so it was not read; to score it, name - as a system")
        return False
    return _waiting_bytes() > 0


def is_ended_pipe() -> bool:
    """Is standard input a pipe that was closed with nothing in it, as after a command that failed?"""
    with suppress(OSError):
        return stat.S_ISFIFO(os.fstat(0).st_mode) and _becomes_readable(0) and not _waiting_bytes()
    return False


def _min_system_bytes(reference: str) -> int:
    """Translations are about as long as the reference, or fill the pipe. A loop's list of names is much shorter."""
    size = Path(reference).stat().st_size if Path(reference).is_file() else 0
    return min(size, _PIPE_BYTES) // 4


def _becomes_readable(seconds: float | None) -> bool:
    """The end of the input counts too."""
    return bool(select.select([0], [], [], seconds)[0])


def _waiting_bytes() -> int:
    return int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder, signed=True)


def _belongs_to_caller() -> bool:
    """Is it the parent's standard input too? A wrapper such as `timeout` or `uv run` only passes it on."""
    parent = _PROCESSES / str(os.getppid())
    while _is_our_input(parent / "fd/0"):
        command = os.fsdecode((parent / "cmdline").read_bytes()).replace("\0", " ").rstrip()
        if not command.endswith(" ".join(sys.argv[1:])):
            return True
        _state, parent_id, *_ = (parent / "stat").read_bytes().rpartition(b")")[2].split()
        parent = _PROCESSES / parent_id.decode()
    return False


def _is_in_pipeline() -> bool:
    """Is it the standard output of a running command, such as a `translate` that is still loading its model?"""
    return any(_is_our_input(process / "fd/1") for process in _PROCESSES.glob("[0-9]*"))


def _is_our_input(descriptor: Path) -> bool:
    with suppress(OSError):  # another user's process, or a system without /proc
        return os.path.samestat(descriptor.stat(), os.fstat(0))
    return False
