"""A Dask cluster on this machine. It listens on loopback only, and ends with the process that started it.

It has its own process group, so it does not get our Ctrl-C or write to our terminal. It exits when its standard input
is closed.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from mtkit.errors import JobError
from mtkit.streams.files import delete_scratch, raise_if_disk_is_full, scratch

HOST = "127.0.0.1"
_NETWORK: dict[str, Any] = {"host": HOST, "protocol": "tcp", "dashboard": False, "dashboard_address": f"{HOST}:0"}
_SETTINGS = {
    # Dask always starts its HTTP servers, so remove all their routes.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "60s",  # it is only for the dashboard
}


@contextmanager
def started(workers: int) -> Iterator[Callable[[], str]]:
    """Start a cluster, and yield a function that waits for its address."""
    with scratch() as folder:
        log = folder / "log"
        with log.open("wb") as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(workers), folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )

        def address() -> str:
            assert process.stdout
            if line := process.stdout.readline():
                return line.decode().strip()
            raise_if_disk_is_full(folder.parent)
            cause = ["no message", *log.read_text(errors="replace").splitlines()][-1]
            raise JobError(f"the local cluster did not start ({cause}); try fewer workers, or -j")

        with process:
            try:
                yield address
            finally:
                with suppress(ProcessLookupError, PermissionError):  # macOS raises the second if all have exited
                    os.killpg(process.pid, signal.SIGKILL)


def _serve(count: int, folder: str) -> NoReturn:
    import dask.config
    from distributed import Scheduler, Worker

    dask.config.set({**_SETTINGS, "temporary-directory": folder})
    address_fd = os.dup(1)
    file = f"{folder}/scheduler.json"
    os.dup2(2, 1)

    async def work() -> None:
        # With no nanny to restart it, a memory limit could only pause a worker for ever.
        async with Worker(scheduler_file=file, nthreads=1, memory_limit=0, **_NETWORK) as worker:
            await worker.finished()

    async def schedule() -> None:
        async with Scheduler(scheduler_file=file, port=0, **_NETWORK) as scheduler:
            while len(scheduler.running) < count:
                if os.waitpid(-1, os.WNOHANG)[0]:
                    os._exit(1)  # the last line of the log is the worker's error
                await asyncio.sleep(0.01)
            os.write(address_fd, f"{scheduler.address}\n".encode())
            await scheduler.finished()

    def exit_with_parent() -> None:
        while os.read(0, 1):
            pass
        delete_scratch(Path(folder))
        os.killpg(0, signal.SIGKILL)

    # Forked before there is any thread, so that Dask is imported only once.
    is_worker = any(os.fork() == 0 for _ in range(count))
    if is_worker:
        os.close(address_fd)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    asyncio.run(work() if is_worker else schedule())
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
