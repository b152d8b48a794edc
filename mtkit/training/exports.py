"""Open a checkpoint's export during training, for validation and online back-translation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes import open_runtime
from mtkit.inference.runtimes.interface import OnProgress, Output, Runtime, RuntimeSpec
from mtkit.models.artifacts import neural_artifacts
from mtkit.models.tokens import Prompt
from mtkit.text.preprocessor import language_tag
from mtkit.training.job import Job, decoding_options


def open_export(job: Job, path: Path) -> Runtime:
    """`path` holds the job's artifact or, with language embeddings, a folder for each target language."""
    runtimes = {}
    for artifact in neural_artifacts(job.folder.manifest).values():
        spec = RuntimeSpec(path / (artifact.target or ""), job.settings, job.tokenizer, decoding_options(job.settings))
        if artifact.target is None:
            return open_runtime(artifact.runtime, spec)
        runtimes[language_tag(artifact.target)] = open_runtime(artifact.runtime, spec)
    return _RuntimeByTag(runtimes)


class _RuntimeByTag:
    """Sends each prompt to the export for the language that its first piece asks for."""

    def __init__(self, runtimes: Mapping[str, Runtime]) -> None:
        self._runtimes = runtimes
        first = next(iter(runtimes.values()))
        self.features, self.device, self.precision = first.features, first.device, first.precision

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        found: dict[int, list[Output]] = {}
        for tag, runtime in self._runtimes.items():
            if indices := [index for index, prompt in enumerate(prompts) if prompt.source[0] == tag]:
                found |= zip(indices, runtime.generate([prompts[index] for index in indices], options), strict=True)
        return [found[index] for index in range(len(prompts))]
