"""An outside trainer, such as fairseq. A subclass says how a job becomes its files and arguments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from mtkit.external.environment import Environment
from mtkit.training.job import Job

WEIGHTS = "model.pt"  # in a finished model's weights folder
PARENT = "parent.pt"  # in the folder where the toolkit runs
VECTORS = "vectors.npz"  # among its data


class Toolkit(ABC):
    """The toolkit runs in `workplace(job)` and sees only relative paths, which none of its parsers can misread."""

    name: str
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

    def keeps_rate(self, job: Job) -> bool:
        return option_name(self.scheduler) in map(option_name, options_in(job.backend_args))


def options_in(arguments: Sequence[str]) -> list[str]:
    return [argument.partition("=")[0] for argument in arguments if argument.startswith("-")]


def option_name(option: str) -> str:
    return option.lstrip("-")
