"""keeper.py FOLDER: a Dask scheduler and two worker processes on loopback, until standard input ends.

A worker that dies is replaced. If FOLDER/kill exists, the next worker to finish a task takes it and is killed.
"""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import ctranslate2  # noqa: F401  (once, instead of in each new worker)
import sacremoses  # noqa: F401
from distributed import Scheduler, Worker, WorkerPlugin

import mtkit.commands.backtranslate  # noqa: F401
from mtkit.filters.langid import LanguageLabels
from mtkit.streams import apply

FOLDER = Path(sys.argv[1])
NETWORK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
NETWORK["scheduler_file"] = str(FOLDER / "scheduler.json")


class Killer(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and "work" in str(key):
            with suppress(FileNotFoundError):
                (FOLDER / "kill").unlink()
                os.kill(os.getpid(), signal.SIGKILL)


async def serve(kind, **options):
    async with kind(**NETWORK, **options) as node:
        await node.finished()


def end():
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def start(kind, **options):
    if not os.fork():
        threading.Thread(target=end, daemon=True).start()
        asyncio.run(serve(kind, **options))
        os._exit(0)


list(apply(LanguageLabels(), ["Numba starts slowly."]))
WORKER = {"nthreads": 1, "memory_limit": 0, "plugins": [Killer()], "local_directory": str(FOLDER)}
start(Scheduler, port=0)
start(Worker, **WORKER)
while True:
    start(Worker, **WORKER)
    os.wait()
