"""Target-language text in; synthetic source, TAB, and the record as it was, out."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters import junk
from mtkit.filters.langid import LanguageFilter
from mtkit.filters.measure import Measures
from mtkit.inference.decoder import one_line
from mtkit.inference.options import GREEDY, RuntimeOptions, SearchOptions, reported_options
from mtkit.inference.review import add_language_model
from mtkit.inference.stream import local_workers
from mtkit.inference.translator import WINDOW, Translator
from mtkit.models.loading import choose_direction, open_for_translation
from mtkit.recipes.backtranslation.journal import Journal, open_journal
from mtkit.recipes.backtranslation.noise import add_noise
from mtkit.streams import Block, Filter, Outcome, Report, Source, run
from mtkit.streams.files import FilePath, check_outputs, is_special
from mtkit.streams.parallel import Pool
from mtkit.streams.windows import Windows
from mtkit.text.preprocessor import SYNTHETIC
from mtkit.version import __version__

LOOP_REPEATS = 4
MIN_COPY_WORDS = 3
# An output may have this many times the original's length in letters, plus some more.
MAX_LENGTH_RATIO = 3
EXTRA_LENGTH = 30

# The notes of lines without a translation, with the reasons for dropping them. Most are a language model's.
_UNTRANSLATED = {
    "empty": "empty",
    "split": "too-long",
    "refused": "refused",
    "truncated": "truncated",
    "chatter": "chatter",
    "echoed": "copy",
}

Translated = tuple[list[str], dict[str, list[int]], dict[str, int]]  # what `_translate` returns


@dataclass
class BackTranslation(Filter):
    """`model` is the reverse model. Run it through `backtranslate`, which fixes its batches by line number."""

    added_columns = 1

    model: str
    decoding: SearchOptions = GREEDY
    noise: bool = False
    tag: bool = False
    check_language: bool = True
    source: str | None = None  # for a model with several languages: that of the text
    target: str | None = None
    runtime: RuntimeOptions = field(default_factory=RuntimeOptions)
    journal: Journal | None = field(default=None, repr=False, init=False)

    def __post_init__(self) -> None:
        folder = choose_direction(open_for_translation(str(self.model)), self.source, self.target, need_source=True)
        self._translator = Translator(
            self.model if folder.manifest.remote else folder, self.source, self.target, self.runtime
        )
        self._manifest = folder.manifest
        self._fingerprint = self._translator.fingerprint()
        self._device: dict[str, str] = {}  # where the model ran, if that was in this process
        self._language: LanguageFilter | None = None
        self._other_languages: Counter[str] = Counter()
        if self.check_language:
            with suppress(UsageError):  # the identifier does not know this language
                self._language = LanguageFilter(self._manifest.languages[:1])

    @property
    def translator(self) -> Translator:
        return self._translator

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "journal": None}

    def settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in super().settings().items() if name != "runtime"}
        return settings | {"decoding": reported_options(self.decoding, self.runtime) | self._device}

    def load(self) -> None:
        """Fail now, if this process cannot run the model."""
        self._translator.check(self.decoding)
        if not self._translator.is_remote:
            self._device = {"device": self._translator.runtime.device, "precision": self._translator.runtime.precision}
            self._device["runtime"] = self._translator.runtime_name

    def clear_journal(self) -> None:
        self._translator.clear_journal()

    def job(self) -> str:
        """Everything that determines the translations."""
        decoding = reported_options(self.decoding, replace(self.runtime, threads=None, remote=None))
        return json.dumps([__version__, self._fingerprint, decoding, self.check_language])

    def work(self, block: Block, outcome: Outcome) -> None:
        originals = list(map(one_line, block.texts(0)))
        saved = block.saved if isinstance(block, _Window) else None
        texts, drops, _ = outcome.extra = saved or self._translate(originals, block.first_line)
        for reason, dropped in drops.items():
            outcome.drop(dropped, reason)
        if self.noise:
            generator = random.Random(f"{self.decoding.seed} {block.first_line}")
            texts = [add_noise(text, generator) for text in texts]
        records = block.lines()
        if block.columns == 1 and b"\t" in block.data:  # in pairs, it would shift the sides
            tabbed = [b"\t" in record for record in records]
            outcome.repaired["tab"] += int(np.count_nonzero(outcome.kept & tabbed))
            records = [record.replace(b"\t", b" ") for record in records]
        start = f"{SYNTHETIC} " if self.tag else ""
        outcome.data = b"".join(f"{start}{text}\t".encode() + line for text, line in zip(texts, records, strict=True))

    def settle(self, block: Block, outcome: Outcome) -> None:
        self._other_languages.update(outcome.extra[2])
        if self.journal and isinstance(block, _Window) and not block.saved:
            self.journal.record(_identity(block), outcome.extra)
            self.clear_journal()  # a language model's answers are in the window now

    def finish(self, report: Report) -> None:
        language = self._manifest.languages[0]
        add_language_model(report, self._translator)
        if self._device:
            report.notes.append("decoded on {device} in {precision}".format(**self._device))
        if self.check_language and not self._language:
            report.notes.append(f"the text's language was not checked, as the identifier does not know {language}")
        if 2 * self._other_languages.total() > report.read:
            seen = self._other_languages.most_common(1)[0][0]
            report.notes.append(
                f"most of the text looks like {seen}, but {self.model} translates from {language}; "
                "use the reverse model, which translates from the language of the text"
            )

    def _translate(self, originals: list[str], first_line: int) -> Translated:
        """The translations, the lines to drop by reason, and the other languages that were seen."""
        outcome = Outcome(len(originals))
        other_languages = {}
        block = Block("\n".join([*originals, ""]).encode())
        outcome.drop([index for index in junk.no_letters(Measures(block)) if originals[index].strip()], "no-letters")
        if self._language:
            self._language.work(block, outcome)
            other_languages, _ = outcome.extra[0]
        # Far more than the model takes at once; not worth splitting and translating only to be dropped.
        max_characters = 20 * self._manifest.config.max_length
        outcome.drop([index for index, text in enumerate(originals) if len(text) > max_characters], "too-long")
        sources = [text if kept else "" for text, kept in zip(originals, outcome.kept.tolist(), strict=True)]
        found = [best for best, *_ in self._translator.search(sources, self.decoding, first_line=first_line)]
        notes = [best.notes for best in found]
        for note, reason in _UNTRANSLATED.items():
            outcome.drop([index for index, own in enumerate(notes) if note in own], reason)
        texts = [best.text.strip() for best in found]
        _drop_bad_outputs(texts, sources, outcome)
        for note, reason in {"unfinished": "long-output", "loop": "loop", "cut_short": "cut-short"}.items():
            outcome.drop([index for index, own in enumerate(notes) if note in own], reason)
        drops = {name: np.flatnonzero(outcome.codes == code).tolist() for code, name in enumerate(outcome.reasons, 1)}
        return texts, drops, other_languages


@dataclass
class _Window(Block):
    saved: Translated | None = None  # by an earlier run


class _ResumedWindows(Windows):
    def __init__(self, source: Source, lines: int, journal: Journal | None) -> None:
        super().__init__(source, lines)
        self._journal = journal

    def unchecked_blocks(self) -> Iterator[Block]:
        for block in super().unchecked_blocks():
            saved = self._journal.recall(_identity(block)) if self._journal else None
            window = _Window(block.data, block.columns, block.first_line, block.names, False, block.inner_tabs, saved)
            window.header_lines = block.header_lines
            yield window


def _identity(window: Block) -> bytes:
    return f"{window.first_line} {window.columns}\n".encode() + window.data


def backtranslate(
    step: BackTranslation,
    source: Source,
    output: Sequence[FilePath] = (),
    *,
    rejects: FilePath | None = None,
    cluster: Pool | None = None,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Write the synthetic pairs. An interrupted run that writes to files resumes, with the same result."""
    check_outputs([*(output or ["-"]), rejects], source.files)
    if not cluster:
        step.load()
    files = [Path(file).resolve() for file in (*output, rejects) if file and file != "-" and not is_special(file)]
    with ExitStack() as stack:
        resumable = output and len(files) == len(output) + bool(rejects)
        step.journal = stack.enter_context(open_journal(files[0], step.job())) if resumable else None
        window = WINDOW if cluster else step.translator.window
        windows = _ResumedWindows(source, window, step.journal)
        workers = cluster or local_workers(step.translator, len)
        report = run(step, windows, list(output), rejects=rejects, workers=workers, progress=progress)
    step.clear_journal()
    if step.journal and step.journal.reused:
        report.notes.append(f"resumed: {min(report.read, window * step.journal.reused):,} lines were already done")
    return report


def _drop_bad_outputs(texts: list[str], originals: list[str], outcome: Outcome) -> None:
    pairs = "".join(f"{text}\t{original}\n" for text, original in zip(texts, originals, strict=True))
    measures = Measures(Block(pairs.encode(), 2))
    outcome.drop([not text for text in texts], "empty-output")
    outcome.drop([cell // 2 for cell in junk.copies(measures, MIN_COPY_WORDS)], "copy")
    looping = set(junk.loops(measures, LOOP_REPEATS))
    outcome.drop([cell // 2 for cell in looping if cell % 2 == 0 and cell + 1 not in looping], "loop")
    output_length, original_length = measures.by_record(measures.length).T
    outcome.drop(output_length > MAX_LENGTH_RATIO * original_length + EXTRA_LENGTH, "long-output")
