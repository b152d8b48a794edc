"""A running toolkit, seen from mtkit: it takes a step, saves or exports when told to.

Under torchrun each rank has a toolkit process of its own, and passes it rank 0's orders. So between steps they wait
on mtkit, for any length of time, and within a step on each other, in the toolkit's own distributed code.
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
from mtkit.streams.parallel import cores
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.distributed import ranks
from mtkit.training.job import Job

_MEETING = "rendezvous"  # the file by which the toolkit's processes find each other
_GRACE = 5  # seconds for rank 0 to meet the same failure and tidy up; torchrun ends it once another rank has ended


@dataclass
class Remote:
    """The other end is inside/mtkit_link.py. Paths are relative to the toolkit's workplace."""

    environment: Environment
    process: subprocess.Popen[bytes]
    line: socket.socket
    answers: BinaryIO
    log: Path
    worked: bool  # has the job, in this run or an earlier one, taken a step and been exported?

    def step(self, rate: float | None) -> tuple[float, int, float]:
        """The loss per target token, the number of those tokens, and the rate that was used."""
        answer = self._ask_all(do="step", rate=rate)
        return answer["loss"], answer["tokens"], answer["rate"]

    def save(self, path: str) -> bool:
        """Write a checkpoint, unless some weight is not finite."""
        return self._ask_all(do="save", path=path)["finite"]

    def export(self, checkpoints: dict[str, float], weights: str, folder: str) -> None:
        """Average the checkpoints, each with its share, into the file `weights`, and convert that into `folder`."""
        self.ask(do="export", checkpoints=checkpoints, weights=weights, folder=folder)
        self.worked = True

    def versions(self) -> dict[str, str]:
        return self.ask(do="versions", packages=[self.environment.package, "torch", "ctranslate2"])

    def ask(self, **order: object) -> dict[str, Any]:
        with suppress(ConnectionError):
            self.line.sendall(f"{json.dumps(order)}\n".encode())
            if answer := self.answers.readline():
                return json.loads(answer)
        status, log = self.process.wait(), self.log
        if not self.worked:
            # Nothing is worth keeping in the model folder, so it is left free for the mended command.
            log = Path(shutil.move(log, _temporary_log(self.environment)))
        raise failure(self.environment.name, status, log)

    def _ask_all(self, **order: object) -> dict[str, Any]:
        ranks.tell(order)
        return self.ask(**order)


@dataclass(frozen=True)
class _Launch:
    """All that a rank needs to start its toolkit process."""

    environment: Environment
    python: Path | None
    arguments: list[str]
    workplace: Path
    threads: int
    setup: dict[str, Any]

    @contextmanager
    def start(self, log: Path, worked: bool) -> Iterator[Remote]:
        command: Command = [self.environment.interpreter(self.python), self.environment.script, *self.arguments]
        ours, theirs = socket.socketpair()
        variables = self._variables() | {"MTKIT_LINK": str(theirs.fileno())}
        options = {"cwd": self.workplace, "env": variables, "pass_fds": [theirs.fileno()]}
        with ours, theirs, ours.makefile("rb") as answers, child(command, log, **options) as process:
            theirs.close()
            remote = Remote(self.environment, process, ours, answers, log, worked)
            remote.ask(**self.setup)
            yield remote

    def _variables(self) -> dict[str, str]:
        variables, threads = self.environment.variables(self.python), self.threads
        if self.setup["processes"] == 1:
            variables.pop("RANK", None)  # or fairseq would join a group of one
            if not threads and "OMP_NUM_THREADS" not in variables:
                threads = cores()  # torch itself ignores a container's CPU quota
        else:
            # Each sees one GPU, so that it drives it just as a lone process does.
            local, visible = int(variables.get("LOCAL_RANK", 0)), variables.get("CUDA_VISIBLE_DEVICES")
            devices = [str(local)] if visible is None else visible.split(",")
            variables |= {"CUDA_VISIBLE_DEVICES": devices[local % len(devices)], "LOCAL_RANK": "0"}
            threads = ranks.threads(threads)
        return variables | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS") if threads else (), str(threads))


@contextmanager
def start(toolkit: Toolkit, job: Job, checkpoint: str | None) -> Iterator[Remote]:
    """Start the toolkit on every rank, and wait until it is ready for its first step."""
    settings, workplace, vocabulary = job.settings, toolkit.workplace(job), job.tokenizer.vocabulary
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
        "meeting": _MEETING,
        "device": settings.device,
        "needs_gpu": settings.device == "cuda" or settings.precision == "fp16",
        "cpu_arguments": toolkit.device_arguments(job, gpu=False),
        "gpu_arguments": toolkit.device_arguments(job, gpu=True),
    }
    arguments = [*toolkit.arguments(job, checkpoint), *job.backend_args]
    launch = _Launch(toolkit.environment, job.python, arguments, workplace, settings.threads, setup)
    (workplace / _MEETING).unlink(missing_ok=True)  # it names the ports of an earlier run
    ranks.tell((_follow, launch))
    with launch.start(job.folder.path / f"{toolkit.name}.log", worked=bool(checkpoint)) as remote:
        yield remote
        ranks.tell(None)
    (workplace / _MEETING).unlink(missing_ok=True)


def _follow(launch: _Launch) -> None:
    """The part of a rank other than 0. The toolkits report on rank 0, so its log is kept only if it fails."""
    from mtkit.training.distributed.group import tell

    if not launch.workplace.is_dir():
        raise ranks.unseen(launch.workplace.parents[1])
    launch.environment.check(launch.python)
    with ExitStack() as stack:
        log = _temporary_log(launch.environment)
        stack.callback(log.unlink, missing_ok=True)
        with _named_failure(), _ended_by_sigterm():
            remote = stack.enter_context(launch.start(log, worked=False))
        while order := tell():
            with _named_failure():
                remote.ask(**order)


@contextmanager
def _named_failure() -> Iterator[None]:
    try:
        yield
    except JobError as error:
        time.sleep(_GRACE)
        raise JobError(f"on rank {os.environ['RANK']}, {error}") from None


@contextmanager
def _ended_by_sigterm() -> Iterator[None]:
    """Before the first step there is nothing to save, and the toolkit would wait in vain for rank 0's."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _temporary_log(environment: Environment) -> Path:
    handle, name = tempfile.mkstemp(".log", f"mtkit-{environment.name}-")
    os.close(handle)
    return Path(name)
