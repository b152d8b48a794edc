"""A running toolkit, seen from mtkit: it takes a step, saves or exports when told to."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mtkit.backends.interface import Job
from mtkit.backends.toolkit.adapter import VECTORS, Toolkit
from mtkit.backends.toolkit.environment import Environment
from mtkit.backends.toolkit.process import child, failure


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
        answer = self.ask(do="step", rate=rate)
        return answer["loss"], answer["tokens"], answer["rate"]

    def save(self, path: str) -> bool:
        """Write a checkpoint, unless some weight is not finite."""
        return self.ask(do="save", path=path)["finite"]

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
            handle, name = tempfile.mkstemp(".log", f"mtkit-{self.environment.name}-")
            os.close(handle)
            log = Path(shutil.move(log, name))
        raise failure(self.environment.name, status, log)


@contextmanager
def start(toolkit: Toolkit, job: Job, checkpoint: str | None) -> Iterator[Remote]:
    """Start the toolkit, and wait until it is ready for its first step."""
    settings, environment = job.settings, toolkit.environment
    log = job.folder.path / f"{toolkit.name}.log"
    ours, theirs = socket.socketpair()
    variables = environment.variables(job.python) | {"MTKIT_LINK": str(theirs.fileno())}
    if settings.threads:
        variables |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(settings.threads))
    options = {"cwd": toolkit.workplace(job), "env": variables, "pass_fds": [theirs.fileno()]}
    with (
        ours,
        theirs,
        ours.makefile("rb") as answers,
        child(toolkit.command(job, checkpoint), log, **options) as process,
    ):
        theirs.close()
        remote = Remote(environment, process, ours, answers, log, worked=bool(checkpoint))
        remote.ask(
            checkpoint=checkpoint,
            pairs=len(job.corpus),
            seed=job.seed,
            weight_decay=settings.weight_decay,
            recurrent=settings.recurrent,
            vectors=None if job.embeddings is None else f"data/{VECTORS}",
            freeze_embeddings=settings.freeze_embeddings,
            device=settings.device,
            needs_gpu=settings.device == "cuda" or settings.precision == "fp16",
            cpu_arguments=toolkit.device_arguments(job, gpu=False),
            gpu_arguments=toolkit.device_arguments(job, gpu=True),
        )
        yield remote
