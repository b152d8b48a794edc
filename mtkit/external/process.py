"""Child processes that write to a log, and that cannot outlive mtkit."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from mtkit.errors import JobError

Command = Sequence[str | Path]

_RANK = re.compile(r"^\[rank\d+\]: ", re.MULTILINE)  # torch puts it before the traceback of one process among several
_ERROR = re.compile(r"[\w.]*(Error|Exception)\b|(\S+: )?(error|ERROR): ")
_TAIL = 20_000  # bytes of a log in which to look for the cause
_GUARD = "trap '' TERM HUP USR1 USR2; read _; kill -s KILL 0"  # it ignores a job scheduler's signals


@contextmanager
def child(command: Command, log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, adding its output to the log. It and all its descendants end with the block."""
    # The guard leads their process group and kills it when our end of its pipe closes, even after `kill -9`.
    guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
    with guard, log.open("ab", buffering=0) as output:
        output.write(os.fsencode(f"$ {shlex.join(map(str, command))}\n"))
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(command, process_group=guard.pid, **streams, **options) as process:
            try:
                yield process
            finally:
                os.killpg(guard.pid, signal.SIGKILL)


def run(what: str, command: Command, log: Path, **options: Any) -> None:
    with child(command, log, **options) as process:
        if status := process.wait():
            raise failure(what, status, log)


def failure(what: str, status: int, log: Path) -> JobError:
    """One line that says why a child ended, and where to read more."""
    return JobError(f"{what} failed: {_cause(status, log)}; the log is {log}")


def _cause(status: int, log: Path) -> str:
    if status < 0:
        hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
        return f"it was ended by signal {-status}{hint}"
    if status == 0:
        return "it stopped before its work was done"
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL))
        lines = _RANK.sub("", file.read().decode(errors="replace")).strip().splitlines()
    latest = list(takewhile(lambda line: not line.startswith("$ "), reversed(lines))) or [f"exit status {status}"]
    cause = next(filter(_ERROR.match, latest), latest[0])
    return re.sub(r"^(\S+: )?(error|ERROR): ", "", cause).strip().rstrip(".:")[:300]
