"""Messages and a progress bar on standard error."""

import fcntl
import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

DELAY = 0.5  # seconds; a shorter job shows no bar and never imports Rich


def print_message(command: str, lines: str | Iterable[str]) -> None:
    """Print a message, erasing any bar that another command of the pipeline is drawing."""
    wipe = "\r\x1b[K" if sys.stderr.isatty() else ""
    lines = [lines] if isinstance(lines, str) else lines
    sys.stderr.write("".join(f"{wipe}mtkit {command}: {line}\n" for line in lines))
    sys.stderr.flush()


class Bar:
    """A bar on a terminal. Of several commands, only the one that first locks the terminal draws."""

    def __init__(self, title: str, total: float | None = None, *, enabled: bool = True) -> None:
        self.title = title
        self.total = total
        self._due = time.monotonic() + DELAY if enabled and sys.stderr.isatty() else float("inf")
        self._progress: Progress | None = None
        self._terminal: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._progress:
            self._progress.stop()
        if self._terminal is not None:
            os.close(self._terminal)

    def update(self, done: float, status: str = "") -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + 0.1
        if not self._progress and self._lock():
            self._progress = self._start()
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=done, status=status, refresh=True)

    def _lock(self) -> bool:
        try:
            if self._terminal is None:
                self._terminal = os.open(os.ttyname(2), os.O_WRONLY | os.O_NOCTTY)
            fcntl.flock(self._terminal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def _start(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

        progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            TimeRemainingColumn() if self.total else TimeElapsedColumn(),
            console=Console(stderr=True),
            auto_refresh=False,  # no thread, so workers can be forked safely
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        progress.add_task(self.title, total=self.total or None, status="")
        progress.start()
        return progress
