"""An external trainer, such as fairseq. A subclass says how a job becomes its files and arguments."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from mtkit.external.environment import Environment
from mtkit.training.job import Job

WEIGHTS = "model.pt"  # in a finished model's weights folder
PARENT = "parent.pt"  # in the folder where the toolkit runs
VECTORS = "vectors.npz"  # among its data


class Toolkit(ABC):
    """The toolkit runs in `work_dir(job)` and sees only relative paths, which none of its parsers can misread."""

    name: str
    environment: Environment
    program: str  # the toolkit's own command, which takes the same arguments
    data_files: str  # for --dry-run: what `write_data` writes
    parallelism: str  # for --dry-run: how several of its processes share a step
    scheduler: str  # the option that, when the user passes it, leaves the learning rate to the toolkit
    learning_rate_options: str  # options that would do nothing while mtkit sets the learning rate
    architecture_options: str  # a regular expression for the options that a child model inherits
    reserved_options: Mapping[str, str]  # options that mtkit controls; each group maps to what to use instead

    @abstractmethod
    def write_data(self, job: Job, pieces: Sequence[str], folder: Path) -> None:
        """Write the corpus, in which id i means pieces[i], and the vocabulary."""

    @abstractmethod
    def arguments(self, job: Job, checkpoint: str | None) -> list[str]:
        """The arguments that start the job, or resume it from a checkpoint."""

    @abstractmethod
    def device_arguments(self, job: Job, gpu: bool) -> list[str]: ...

    def configuration(self, job: Job) -> dict[str, str]:
        """The text of any files that the arguments name."""
        return {}

    def work_dir(self, job: Job) -> Path:
        return job.folder.work.absolute() / self.name

    def uses_own_schedule(self, job: Job) -> bool:
        return option_name(self.scheduler) in map(option_name, options_in(job.backend_args))

    def extra_arguments(self, job: Job) -> list[str]:
        """The job's --backend-arg words, after those of its ancestors that changed the architecture."""
        if job.parent is None:
            return list(job.backend_args)
        parent = job.parent.manifest
        inherited = parent.result.architecture_args if parent.result else []
        return [*self.architecture_arguments(inherited or parent.job.backend_args), *job.backend_args]

    def architecture_arguments(self, arguments: Sequence[str]) -> list[str]:
        """The options among these that change the architecture, with their values."""
        kept, keep = [], False
        for argument in arguments:
            if re.match(r"--?[a-z]", argument):  # a negative number is a value
                keep = bool(re.fullmatch(self.architecture_options, option_name(argument.partition("=")[0])))
            if keep:
                kept.append(argument)
        return kept


def options_in(arguments: Sequence[str]) -> list[str]:
    return [argument.partition("=")[0] for argument in arguments if argument.startswith("-")]


def option_name(option: str) -> str:
    return option.lstrip("-")
