"""A backend that is somebody else's trainer. A subclass says how a job becomes its files and arguments."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mtkit.backends.interface import Decoding, Job, Progress, Translator, check_capabilities
from mtkit.errors import DataError, UsageError
from mtkit.external.environment import Environment
from mtkit.models.folder import ModelFolder
from mtkit.text.preprocessor import Preprocessor
from mtkit.training import embeddings
from mtkit.training.distributed import ranks

WEIGHTS = "model.pt"  # in a finished model's weights folder
PARENT = "parent.pt"  # in the folder where the toolkit runs
VECTORS = "vectors.npz"  # among its data


class Toolkit(ABC):
    """The toolkit runs in `workplace(job)` and sees only relative paths, which none of its parsers can misread."""

    name: str
    capabilities: frozenset[str]
    environment: Environment
    program: str  # the toolkit's own command, which takes the same arguments
    data_files: str  # what `write_data` makes, in words
    sharing: str  # how several of its processes share a step, in words
    scheduler: str  # the option that, when the user passes it, leaves the learning rate to the toolkit
    rate_options: str  # options that would do nothing while mtkit sets the rate
    taken_options: Mapping[str, str]  # options that mtkit must keep, each group with what to use instead

    @abstractmethod
    def write_data(self, job: Job, pieces: Sequence[str], folder: Path) -> None:
        """Write the corpus, in which id i stands for pieces[i], and the vocabulary."""

    @abstractmethod
    def arguments(self, job: Job, checkpoint: str | None) -> list[str]:
        """Those that start the job, or resume it from a checkpoint."""

    @abstractmethod
    def device_arguments(self, job: Job, gpu: bool) -> list[str]: ...

    def configuration(self, job: Job) -> dict[str, str]:
        """The text of any files that the arguments name."""
        return {}

    def workplace(self, job: Job) -> Path:
        return job.folder.work.absolute() / self.name

    def state(self) -> str:
        return "ready" if self.environment.installed() else self.environment.remedy

    def check(self, python: Path | None) -> None:
        self.environment.check(python)

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessor:
        return Preprocessor.load(folder.preprocessing)

    def describe(self, job: Job) -> str:
        self._check_job(job)
        on_cpu, on_gpu = (shlex.join(self.device_arguments(job, gpu)) or "nothing" for gpu in (False, True))
        rate = "" if self.keeps_rate(job) else f"sets the learning rate ({job.settings.schedule} schedule), "
        python, script = self.environment.interpreter(job.python), self.environment.script
        several = f"# Each of the {ranks.count()} ranks runs it, on one GPU with NCCL or on the CPU with Gloo;"
        return "\n".join(
            [
                f"# Data, in {self.workplace(job) / 'data'}: {len(job.corpus):,} pairs",
                self.data_files,
                *(f"# Configuration, in {name}\n{text.rstrip()}" for name, text in self.configuration(job).items()),
                f"# Command, in {self.workplace(job)}; the script runs {self.program} with these arguments",
                shlex.join([str(python), str(script), *self.arguments(job, None), *job.backend_args]),
                f"# On a CPU it adds {on_cpu}; on a GPU, {on_gpu}.",
                *[f"{several}\n# {self.sharing}."] * (ranks.count() > 1),
                f"# Between steps, mtkit {rate}saves checkpoints, validates and stops the run.",
            ]
        )

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.backends.toolkit.training import train

        self._check_job(job)
        self.check(job.python)
        train(self, job, report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.inference import load_translator

        return load_translator(folder, decoding)

    def keeps_rate(self, job: Job) -> bool:
        return _bare(self.scheduler) in map(_bare, _options(job.backend_args))

    def _check_job(self, job: Job) -> None:
        check_capabilities(self, job.settings.needs())
        embeddings.check(job)
        if job.parent and job.embeddings is not None:
            raise UsageError(f"on {self.name}, a child starts from its parent's embeddings; drop --embeddings")
        if job.parent and job.parent.manifest.backend != self.name:
            raise UsageError(f"{job.parent.path} was not trained by {self.name}; continue it on its own backend")
        if job.parent and not (job.parent.weights / WEIGHTS).is_file():
            raise DataError(f"{job.parent.weights / WEIGHTS} is missing; copy the model folder again")
        taken = dict(self.taken_options)
        if not self.keeps_rate(job):
            taken[self.rate_options] = f"use --set learning_rate= and warmup_steps=, or pass {self.scheduler} as well"
        for option in _options(job.backend_args):
            for group, remedy in taken.items():
                if _bare(option) in group.split():
                    raise UsageError(f"--backend-arg {option} would clash with what mtkit does itself; {remedy}")


def _options(arguments: Sequence[str]) -> list[str]:
    return [argument.partition("=")[0] for argument in arguments if argument.startswith("-")]


def _bare(option: str) -> str:
    return option.lstrip("-")
