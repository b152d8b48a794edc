"""What every backend offers: it trains a job into a model folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import SubwordSpec, TokenizerSpec, TrainResult
from mtkit.models.tokenizer import Tokenizer, open_tokenizer
from mtkit.streams import Source
from mtkit.training.hardware import Hardware, StepTime
from mtkit.training.job import Job, OnEvent


class Backend(ABC):
    """A subclass needs a name and `train`. It should import its toolkit only inside its methods."""

    name: str
    capabilities: frozenset[Capability] = frozenset({Capability.TRAIN})
    config_type: type | None = None  # a dataclass of further settings, for --set and --config
    tokenizer_spec: TokenizerSpec = SubwordSpec()
    default_steps: int | None = None  # None fits them to the corpus
    measure_step: Callable[[Settings], StepTime] | None = None  # times some steps; None estimates from the hardware

    @abstractmethod
    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        """Train, or resume from the checkpoint in `job.folder.work`; then write the final weights."""

    def state(self) -> str:
        """The string "ready", or the command that installs the backend."""
        return "ready"

    def check(self, python: Path | None) -> None:  # noqa: B027
        """Raise an error that names the remedy, unless the backend can run here."""

    def hardware(self, settings: Settings, python: Path | None) -> Hardware:
        """What a job with these settings would train on. Its other settings are fitted to that."""
        if Capability.NEURAL not in self.capabilities:
            return Hardware.detect("cpu", "fp32", settings.threads)  # with nothing to detect, torch is not imported
        precision = settings.precision if Capability.BF16 in self.capabilities else "fp32"
        return Hardware.detect(settings.device, precision, settings.threads)

    def describe(self, job: Job) -> str:
        """For --dry-run: the data, configuration and commands that `train` would use."""
        return f"# Data: {len(job.corpus):,} pairs"

    def has_checkpoint(self, folder: ModelFolder) -> bool:
        """Can the unfinished run in this folder be finished without more training?"""
        from mtkit.training.trainer import has_checkpoint

        return has_checkpoint(folder)

    def learn_tokenizer(self, pairs: Source, languages: Sequence[str], path: Path) -> None:
        """Needed only if `tokenizer_spec` is not the default; mtkit learns subwords itself."""
        raise NotImplementedError

    def open_tokenizer(self, folder: ModelFolder, parent: ModelFolder | None) -> Tokenizer:
        """The tokenizer that encodes the corpus of a job in this folder."""
        return open_tokenizer(folder)
