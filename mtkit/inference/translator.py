"""The one way to translate with a model, whatever trained it and whatever runs it."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, overload

from mtkit import host
from mtkit.errors import UsageError
from mtkit.inference.arguments import as_lines, search_options
from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes import check_search_options, cuda, open_runtime, require_feature
from mtkit.inference.runtimes.choice import choose_artifact, listed_artifact
from mtkit.inference.runtimes.interface import Feature, OnProgress, Runtime, RuntimeSpec, ScoringRuntime
from mtkit.inference.stages.pipeline import Pipeline
from mtkit.models.artifacts import TORCH, torch_artifact
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import choose_direction, open_for_translation
from mtkit.models.manifest import Artifact
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer, open_tokenizer, prompt_template
from mtkit.properties import cached_property
from mtkit.streams import ShippedFiles
from mtkit.text.typography import Typography

if TYPE_CHECKING:
    from mtkit.inference.runtimes.remote.runtime import RemoteRuntime
    from mtkit.inference.stages.prompting import PromptPipeline
    from mtkit.terminology.glossary import Glossary
    from mtkit.terminology.memory import Memory

WINDOW = 2000  # lines that are sorted and batched together; windows start at lines 1, 2001, 4001...
# A GPU needs large batches of similar lengths. Each is a multiple of WINDOW, which is the unit of shards.
GPU_WINDOWS = {"torch": 16 * WINDOW, "ctranslate2": 4 * WINDOW}


class Translator:
    """A model in one direction. It is thread-safe, and its weights are loaded on first use.

    It is pickled as the model's files, so it can be sent to the workers of a cluster.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | ModelFolder,
        source: str | None = None,
        target: str | None = None,
        options: RuntimeOptions | None = None,
    ) -> None:
        """`model` is a model folder, `hf:ORG/NAME`, a Transformers folder, or `openai:NAME` with `options.remote`."""
        self._model = model if isinstance(model, ModelFolder) else open_for_translation(os.fspath(model))
        self.name = str(model.path if isinstance(model, ModelFolder) else model)
        self.options = options or RuntimeOptions()
        self.folder = choose_direction(self._model, source, target)
        self.glossary: Glossary | None = None
        self.memory: Memory | None = None
        self._requested = source, target
        self._lock = threading.Lock()
        self._decoder: Decoder | None = None
        self._runtimes: dict[Artifact, Runtime] = {}  # shared by all the directions of the model

    @property
    def languages(self) -> tuple[str, ...]:
        """The source and the target language."""
        return self.folder.manifest.languages

    @property
    def default_beam(self) -> int:
        """The beam size for callers that name none. A distilled model may have its own."""
        return self.folder.manifest.beam or SearchOptions.beam

    @property
    def decoder(self) -> Decoder:
        with self._lock:
            if self._decoder is None:
                self._decoder = self._open_decoder()
            return self._decoder

    @property
    def runtime(self) -> Runtime:
        return self.decoder.runtime

    @cached_property
    def runtime_name(self) -> str:
        return choose_artifact(self.folder, self.options).runtime

    @property
    def window(self) -> int:
        """The number of lines that are sorted and batched together."""
        return GPU_WINDOWS.get(self.runtime_name, WINDOW) if self.runtime.device == "cuda" else WINDOW

    @property
    def uses_phrase_model(self) -> bool:
        """Whether a phrase-based model in its folder takes part. To name a runtime is to ask for the network alone."""
        return self.folder.manifest.combination is not None and self.options.runtime == "auto"

    @property
    def is_remote(self) -> bool:
        """Whether it is a language model on a server."""
        return self.folder.manifest.remote

    def fingerprint(self) -> str:
        """Identifies this model in this direction; for a language model, with its server and its prompt."""
        if self.is_remote:
            return " ".join([cast("RemoteRuntime", self.runtime).fingerprint, *self.languages])
        return self.folder.fingerprint()

    def clear_journal(self) -> None:
        """Call this when a job is done. It deletes a language model's answers, which were kept for resuming."""
        if self.is_remote and (journal := cast("RemoteRuntime", self.runtime).journal):
            journal.clear()

    def with_direction(self, source: str | None = None, target: str | None = None) -> "Translator":
        """The same model in another direction. The two share their weights; a glossary or memory suits only one."""
        other = Translator(self._model, source, target, self.options)
        other.name, other._lock, other._runtimes = self.name, self._lock, self._runtimes
        if other.languages == self.languages:
            other.glossary, other.memory = self.glossary, self.memory
        return other

    def without_torch(self) -> "Translator":
        """The same model on the runtime that its manifest lists. Only those can translate word by word."""
        if self.options.runtime == "torch":
            raise UsageError("the torch runtime translates only whole sentences; drop --runtime")
        may_use_torch = self.options.runtime == "auto" and cuda.gpu_memories() and torch_artifact(self.folder)
        if not (may_use_torch or self.uses_phrase_model):
            return self
        other = self.with_direction(*self._requested)
        other.options = replace(self.options, runtime=listed_artifact(self.folder, self.options).runtime)
        return other

    def replace_runtime(self, runtime: Runtime) -> None:
        """For a forked worker, which cannot use the GPU of its parent."""
        self._decoder = replace(self.decoder, runtime=runtime)
        vars(self).pop("_pipeline", None)

    def with_terminology(
        self,
        glossary: "str | os.PathLike[str] | Mapping[str, str] | None" = None,
        tm: str | os.PathLike[str] | None = None,
    ) -> "Translator":
        """The same model with this glossary and this translation memory. The two share their loaded weights."""
        other = self.with_direction(*self._requested)
        other._decoder, other.glossary, other.memory = self._decoder, None, None
        if glossary is not None or tm is not None:
            from mtkit.filters.terminology import open_glossary, open_memory

            other.glossary = None if glossary is None else open_glossary(glossary, self.languages)
            other.memory = None if tm is None else open_memory(tm, self.languages)
        return other

    @overload
    def translate(self, text: str, **options: Any) -> str: ...

    @overload
    def translate(self, text: os.PathLike[str] | Iterable[str], **options: Any) -> list[str]: ...

    def translate(
        self,
        text: str | os.PathLike[str] | Iterable[str],
        *,
        on_progress: Callable[[float, str], None] | None = None,
        **options: Any,
    ) -> str | list[str]:
        """A string gives a string; a `Path` or an iterable gives a list. The options are those of SearchOptions."""
        search = search_options({"beam": self.default_beam} | options)
        if search.nbest > 1:
            raise UsageError("translate returns the best translation only; for n-best lists, call `search`")
        lines = as_lines(text, "text")

        def progress(fraction: float) -> None:
            if on_progress:
                on_progress(fraction, f"{round(fraction * len(lines)):,} lines")

        found = [best for best, *_ in self.search(lines, search, on_progress=progress)]
        self.clear_journal()
        if failed := [index for index, best in enumerate(found) if "no_translation" in best.notes]:
            message = "%s gave no usable answer for %d text(s), whose translations are empty (first: index %d)"
            host.get_logger(__name__).warning(message, self.name, len(failed), failed[0])
        translations = [best.text for best in found]
        progress(1.0)
        return translations[0] if isinstance(text, str) else translations

    def search(
        self,
        lines: Iterable[str] | os.PathLike[str],
        options: SearchOptions | None = None,
        *,
        first_line: int = 1,
        on_progress: OnProgress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each line, its n-best list. Batches and sampling seeds follow from the line numbers."""
        options = options or SearchOptions(beam=self.default_beam)
        self.check(options)
        lines = as_lines(lines, "lines")
        found: list[list[Hypothesis]] = []

        def progress(size: int, fraction: float) -> None:
            if on_progress:
                on_progress((len(found) + size * fraction) / len(lines))

        while (start := len(found)) < len(lines):
            number = first_line + start
            window = lines[start : start + lines_left_in_window(number, self.window)]
            show = partial(progress, len(window))
            if self.is_remote:
                found += cast("PromptPipeline", self._pipeline).translate_window(window, number, options, show)
            else:
                found += self._pipeline.translate(window, options.reseeded(number), show)
        return found

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The mean log-probability of the subwords of each target, in nats, given its source."""
        sources, targets = as_lines(sources, "sources"), as_lines(targets, "targets")
        if len(sources) != len(targets):
            raise UsageError(f"there are {len(sources):,} sources and {len(targets):,} targets; give one for each")
        require_feature(self.name, self.runtime, Feature.SCORING)
        decoder = self.decoder
        template = prompt_template(decoder.tokenizer)
        prompts = [
            template.prompt(pieces[: decoder.max_source_length] or ["."])
            for pieces in decoder.tokenizer.pieces(sources, SOURCE)
        ]
        outputs = [pieces[: decoder.max_output_length - 1] for pieces in decoder.tokenizer.pieces(targets, TARGET)]
        return [sum(row) / len(row) for row in cast(ScoringRuntime, self.runtime).score(prompts, outputs)]

    def check(self, options: SearchOptions) -> None:
        """Raise now if the model cannot be opened, or cannot search with these options."""
        check_search_options(self.name, self.runtime, options)

    def __repr__(self) -> str:
        return f"<Translator {self.name}: {' to '.join(self.languages)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        folder = self._model
        state = {"glossary": self.glossary, "memory": self.memory}
        if self.is_remote:
            return Translator, (self.name, *self._requested, self.options), state
        needed = {Path(listed_artifact(self.folder, self.options).path).parts[0], folder.preprocessing.name}
        if torch_artifact(folder) and (self.options.device != "cpu" or self.options.runtime == "torch"):
            needed.add(TORCH.path)  # a worker may have a GPU
        if self.uses_phrase_model:
            needed.add(folder.phrase.name)
        unused = {entry.name for entry in folder.path.iterdir() if entry.is_dir() and entry.name not in needed}
        return Translator, (ShippedFiles(folder.path, unused), *self._requested, self.options), state

    @cached_property
    def _pipeline(self) -> Pipeline:
        if self.is_remote:
            from mtkit.inference.stages.prompting import PromptPipeline

            return PromptPipeline(self.decoder, self.folder.manifest, self.glossary, self.memory)
        if self.glossary or self.memory:
            from mtkit.inference.stages.guided import GuidedPipeline

            return GuidedPipeline(self.decoder, self.folder.manifest, self.glossary, self.memory)
        return Pipeline(self.decoder, self.languages, self.folder.manifest.pretrained)

    def _open_decoder(self) -> Decoder:
        folder, manifest, artifact = self.folder, self.folder.manifest, choose_artifact(self.folder, self.options)
        folder.verify(folder.preprocessing)
        tokenizer = open_tokenizer(folder)
        if artifact not in self._runtimes:
            self._runtimes[artifact] = self._open_runtime(artifact, tokenizer)
        typography = partial(Typography.load(folder.preprocessing).apply, "".join(manifest.languages[1:]))
        runtime, limits = self._runtimes[artifact], (manifest.max_source_length, manifest.max_output_length)
        decoder = Decoder(runtime, tokenizer, *limits, typography, manifest.config.lowercase)
        if not self.uses_phrase_model:
            return decoder
        from mtkit.inference.combination import CombinedDecoder

        phrase = Translator(ModelFolder.open(folder.phrase), options=RuntimeOptions(threads=self.options.threads))
        member = replace(phrase.decoder, lowercase=False)  # the combination restores capitals itself
        return CombinedDecoder(**vars(decoder), phrase=member, weights=manifest.combination or {})

    def _open_runtime(self, artifact: Artifact, tokenizer: Tokenizer) -> Runtime:
        folder = self.folder
        folder.verify(folder.path / artifact.path, folder.shortlist)
        spec = RuntimeSpec(folder.path / artifact.path, folder.manifest.config, tokenizer, self.options)
        return open_runtime(
            artifact.runtime, replace(spec, shortlist=folder.shortlist) if folder.shortlist.is_file() else spec
        )


def lines_left_in_window(line: int, window: int) -> int:
    """How many lines, from this one on, are left in its window."""
    return window - (line - 1) % window
