"""The client of a running toolkit process, which takes a step, saves or exports on request.

Under torchrun, each rank has its own toolkit process and forwards the requests of rank 0 to it. Between steps the
processes wait for mtkit, without a timeout. Within a step they synchronise in the toolkit's own distributed code.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mtkit.backends.toolkit.adapter import VECTORS, Toolkit
from mtkit.backends.toolkit.vocabulary import renamed_pieces
from mtkit.errors import JobError
from mtkit.external.environment import Environment
from mtkit.external.process import Command, child, failure
from mtkit.streams.files import raise_if_disk_is_full, try_remove
from mtkit.streams.parallel import cores
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.distributed import ranks
from mtkit.training.job import Job

_RENDEZVOUS = "rendezvous"  # the file by which the toolkit's processes find each other
_GRACE_SECONDS = 5  # seconds for rank 0 to hit the same failure and clean up, before torchrun terminates it


@dataclass
class ToolkitProcess:
    """The other end is external/scripts/mtkit_link.py. Paths are relative to the toolkit's working directory."""

    environment: Environment
    process: subprocess.Popen[bytes]
    connection: socket.socket
    replies: BinaryIO
    log: Path
    has_exported: bool  # has the job, in this run or an earlier one, taken a step and been exported?

    def step(self, learning_rate: float | None) -> tuple[float, int, float]:
        """The loss per target token, the number of those tokens, and the learning rate that was used."""
        reply = self._request_all(do="step", learning_rate=learning_rate)
        return reply["loss"], reply["tokens"], reply["learning_rate"]

    def save(self, path: str) -> bool:
        """Write a checkpoint, unless some weight is not finite."""
        return self._request_all(do="save", path=path)["finite"]

    def export(self, checkpoints: dict[str, float], weights: str, folder: str) -> None:
        """Average the checkpoints, each with its weight, into the file `weights`, and convert that into `folder`."""
        self.request(do="export", checkpoints=checkpoints, weights=weights, folder=folder)
        self.has_exported = True

    def versions(self) -> dict[str, str]:
        return self.request(do="versions", packages=[self.environment.package, "torch", "ctranslate2"])

    def request(self, **message: object) -> dict[str, Any]:
        with suppress(ConnectionError):
            self.connection.sendall(f"{json.dumps(message)}\n".encode())
            if reply := self.replies.readline():
                return json.loads(reply)
        status, log = self.process.wait(), self.log
        raise_if_disk_is_full(log.parent)
        if not self.has_exported:
            # Nothing is worth keeping in the model folder, so it is left free for the corrected command.
            log = Path(shutil.move(log, _temporary_log(self.environment)))
        raise failure(self.environment.name, status, log)

    def _request_all(self, **message: object) -> dict[str, Any]:
        ranks.broadcast(message)
        return self.request(**message)


@dataclass(frozen=True)
class _Launch:
    """All that a rank needs to start its toolkit process."""

    environment: Environment
    python: Path | None
    arguments: list[str]
    work_dir: Path
    threads: int
    setup: dict[str, Any]

    @contextmanager
    def start(self, log: Path, has_exported: bool) -> Iterator[ToolkitProcess]:
        command: Command = [self.environment.interpreter(self.python), self.environment.script, *self.arguments]
        ours, theirs = socket.socketpair()
        variables = self._variables() | {"MTKIT_LINK": str(theirs.fileno())}
        options = {"cwd": self.work_dir, "env": variables, "pass_fds": [theirs.fileno()]}
        with ours, theirs, ours.makefile("rb") as replies, child(command, log, **options) as process:
            theirs.close()
            remote = ToolkitProcess(self.environment, process, ours, replies, log, has_exported)
            remote.request(**self.setup)
            yield remote

    def _variables(self) -> dict[str, str]:
        variables, threads = self.environment.variables(self.python), self.threads
        if self.setup["processes"] == 1:
            variables.pop("RANK", None)  # or fairseq would join a group of one
            if not threads and "OMP_NUM_THREADS" not in variables:
                threads = cores()  # torch itself ignores a container's CPU quota
        else:
            # Each sees one GPU, so that it uses it just as a single process does.
            local, visible = int(variables.get("LOCAL_RANK", 0)), variables.get("CUDA_VISIBLE_DEVICES")
            devices = [str(local)] if visible is None else visible.split(",")
            variables |= {"CUDA_VISIBLE_DEVICES": devices[local % len(devices)], "LOCAL_RANK": "0"}
            threads = ranks.threads(threads)
        if threads:
            variables |= {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
        return variables


@contextmanager
def start(toolkit: Toolkit, job: Job, checkpoint: str | None) -> Iterator[ToolkitProcess]:
    """Start the toolkit on every rank, and wait until it is ready for its first step."""
    settings, work_dir, vocabulary = job.settings, toolkit.work_dir(job), job.tokenizer.vocabulary
    inherited = Preprocessor.load(job.parent.preprocessing).vocabulary if job.parent else vocabulary
    setup = {
        "checkpoint": checkpoint,
        "pairs": len(job.corpus),
        "seed": job.seed,
        "weight_decay": settings.weight_decay,
        "recurrent": settings.recurrent,
        "vectors": None if job.embeddings is None else f"data/{VECTORS}",
        "freeze_embeddings": settings.freeze_embeddings,
        "renamed": renamed_pieces(inherited, vocabulary),
        "new_rows": [row for row, piece in enumerate(vocabulary) if piece != inherited[row]],
        "processes": ranks.count(),
        "rendezvous": _RENDEZVOUS,
        "device": settings.device,
        "needs_gpu": settings.device == "cuda" or settings.precision == "fp16",
        "cpu_arguments": toolkit.device_arguments(job, gpu=False),
        "gpu_arguments": toolkit.device_arguments(job, gpu=True),
    }
    arguments = [*toolkit.arguments(job, checkpoint), *toolkit.extra_arguments(job)]
    launch = _Launch(toolkit.environment, job.python, arguments, work_dir, settings.threads, setup)
    (work_dir / _RENDEZVOUS).unlink(missing_ok=True)  # it names the ports of an earlier run
    ranks.broadcast((_run_worker, launch))
    with launch.start(job.folder.path / f"{toolkit.name}.log", has_exported=bool(checkpoint)) as remote:
        yield remote
        ranks.broadcast(None)
    try_remove(work_dir / _RENDEZVOUS)


def _run_worker(launch: _Launch) -> None:
    """The loop of a rank other than 0. The toolkits report on rank 0, so this log is kept only after a failure."""
    from mtkit.training.distributed.group import broadcast

    if not launch.work_dir.is_dir():
        raise ranks.folder_not_shared(launch.work_dir.parents[1])
    launch.environment.check(launch.python)
    with ExitStack() as stack:
        log = _temporary_log(launch.environment)
        stack.callback(try_remove, log)
        with _failure_with_rank(), _exit_on_sigterm():
            remote = stack.enter_context(launch.start(log, has_exported=False))
        while message := broadcast():
            with _failure_with_rank():
                remote.request(**message)


@contextmanager
def _failure_with_rank() -> Iterator[None]:
    try:
        yield
    except JobError as error:
        time.sleep(_GRACE_SECONDS)
        raise JobError(f"on rank {os.environ['RANK']}, {error}") from None


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Before the first step there is nothing to save, and the toolkit would wait forever for rank 0."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _temporary_log(environment: Environment) -> Path:
    handle, name = tempfile.mkstemp(".log", f"mtkit-{environment.name}-")
    os.close(handle)
    return Path(name)
