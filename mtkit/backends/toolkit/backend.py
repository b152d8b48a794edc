"""The backend for a toolkit: it checks the job, describes it, and trains it."""

import shlex
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from mtkit.backends import Backend, check_capabilities
from mtkit.backends.toolkit.adapter import WEIGHTS, Toolkit, option_name, options_in
from mtkit.errors import DataError, UsageError
from mtkit.external.environment import SCRIPTS, Environment
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.manifest import TrainResult
from mtkit.training import embeddings
from mtkit.training.distributed import ranks
from mtkit.training.hardware import Hardware
from mtkit.training.job import Job, OnEvent

SHARED_CAPABILITIES = frozenset(
    {Capability.TRAIN, Capability.RESUME, Capability.PARENT, Capability.TRANSFER, Capability.MULTILINGUAL}
    | {Capability.DISTRIBUTED, Capability.TOOLKIT, Capability.NEURAL, Capability.TAGS, Capability.EMBEDDINGS}
)


class ToolkitBackend(Toolkit, Backend):
    def state(self) -> str:
        return "ready" if self.environment.installed() else self.environment.remedy

    def check(self, python: Path | None) -> None:
        self.environment.check(python)

    def hardware(self, settings: Settings, python: Path | None) -> Hardware:
        """The toolkit has a torch of its own, which may have CUDA where mtkit's has not, or the reverse."""
        if settings.device == "auto":
            settings = replace(settings, device="cuda" if _has_gpu(self.environment, python) else "cpu")
        return super().hardware(settings, python)

    def describe(self, job: Job) -> str:
        self._check_job(job)
        on_cpu, on_gpu = (shlex.join(self.device_arguments(job, gpu)) or "nothing" for gpu in (False, True))
        schedule = "" if self.uses_own_schedule(job) else f"sets the learning rate ({job.settings.schedule} schedule), "
        python, script = self.environment.interpreter(job.python), self.environment.script
        distributed = f"# Each of the {ranks.count()} ranks runs it, on one GPU with NCCL or on the CPU with Gloo;"
        return "\n".join(
            [
                f"# Data, in {self.work_dir(job) / 'data'}: {len(job.corpus):,} pairs",
                self.data_files,
                *(f"# Configuration, in {name}\n{text.rstrip()}" for name, text in self.configuration(job).items()),
                f"# Command, in {self.work_dir(job)}; the script runs {self.program} with these arguments",
                shlex.join([str(python), str(script), *self.arguments(job, None), *self.extra_arguments(job)]),
                f"# On a CPU it adds {on_cpu}; on a GPU, {on_gpu}.",
                *([distributed, f"# {self.parallelism}."] if ranks.count() > 1 else []),
                f"# Between steps, mtkit {schedule}saves checkpoints, validates and stops the run.",
            ]
        )

    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        from mtkit.backends.toolkit.training import train

        self._check_job(job)
        self.check(job.python)
        return train(self, job, on_event)

    def _check_job(self, job: Job) -> None:
        check_capabilities(self, job.settings.required_capabilities())
        embeddings.check(job)
        if job.parent and job.embeddings is not None:
            raise UsageError(f"on {self.name}, a child starts from its parent's embeddings; drop --embeddings")
        if job.parent and job.parent.manifest.trained_by != self.name:
            raise UsageError(f"{job.parent.path} was not trained by {self.name}; continue it on its own backend")
        if job.parent and not (job.parent.weights / WEIGHTS).is_file():
            raise DataError(f"{job.parent.weights / WEIGHTS} is missing; copy the model folder again")
        reserved = dict(self.reserved_options)
        if not self.uses_own_schedule(job):
            reserved[self.learning_rate_options] = (
                f"use --set learning_rate= and warmup_steps=, or pass {self.scheduler} as well"
            )
        for option in options_in(job.backend_args):
            for group, remedy in reserved.items():
                if option_name(option) in group.split():
                    raise UsageError(f"--backend-arg {option} conflicts with what mtkit does itself; {remedy}")


@cache
def _has_gpu(environment: Environment, python: Path | None) -> bool:
    command = [environment.interpreter(python), SCRIPTS / "show_device.py"]
    variables = environment.variables(python)
    try:
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:  # --dry-run works before the toolkit is installed
        return False
    return done.stdout.split()[-1:] == [b"cuda"]
