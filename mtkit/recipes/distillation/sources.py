"""The text for the teacher to translate: distinct lines in random order, without those of the dev set."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.filters.dedup import Dedup
from mtkit.filters.langid import LanguageFilter
from mtkit.filters.sample import sample
from mtkit.inference.decoder import one_line
from mtkit.recipes.training.column_order import SAMPLE_SIZE, check_column_order
from mtkit.recipes.training.data import HELD_OUT_SHARE, MAX_HELD_OUT, Pair, read_pairs
from mtkit.recipes.training.overlap import WithoutHeldOut
from mtkit.streams import Block, Filter, Outcome, Report, Source, run
from mtkit.streams.runner import outcomes
from mtkit.streams.shuffle import shuffle
from mtkit.text.preprocessor import untagged


@dataclass(frozen=True)
class SourceText:
    file: Path  # a source and its reference on each line; the reference is empty where there is none
    source_bytes: int
    dev: list[Pair]  # in random order
    has_dev_references: bool  # otherwise the dev set was held out of the input, and its targets are empty
    report: Report

    @property
    def lines(self) -> int:
        return self.report.written


def open_pairs(file: Path) -> Source:
    """A file that this recipe wrote."""
    return Source(file, columns=2, encoding="utf-8")


def read_sources(
    source: Source,
    dev_source: Source | None,
    languages: Sequence[str],
    *,
    max_words: int,
    seed: int,
    scratch: Path,
    progress: Callable[[str], None],
) -> SourceText:
    """The order is random, so that the first lines of the file are a fair sample of the input."""
    notes: list[str] = []
    dev = read_pairs(dev_source, notes) if dev_source else []
    if dev_source:
        check_column_order(dev_source.name, dev, languages)
    file = scratch / "usable.tsv"
    report = run(_UsableSources(max_words), source, file, progress=lambda now: progress(f"{now.read:,} lines read"))
    report.notes += notes
    file = _filtered(Dedup(key="src"), file, report)
    _require_lines(source, report)
    _check_language(source.name, sample(open_pairs(file).blocks(), SAMPLE_SIZE, seed), languages)
    if not dev_source:
        count = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * report.written)))
        held_out = Block(b"".join(sample(open_pairs(file).blocks(), count, seed)), 2)
        dev = [(text, "") for text in held_out.texts(0)]
    file = _filtered(WithoutHeldOut({"in-dev": dev}), file, report)
    if not dev_source:
        report.dropped["in-dev"] -= len(dev)
        report.dropped["held-out"] = len(dev)
    _require_lines(source, report)
    shuffled = scratch / "shuffled.tsv"
    shuffle(open_pairs(file), shuffled, seed=seed)
    file.unlink()
    source_bytes = sum(len(cell) for block in open_pairs(shuffled).blocks() for cell in block.cells(0))
    dev = [(one_line(text), target) for text, target in dev]
    random.Random(seed).shuffle(dev)
    return SourceText(shuffled, source_bytes, dev, dev_source is not None, report)


@dataclass
class _UsableSources(Filter):
    """Writes two columns for any input. A line that the student could not learn from is not worth translating."""

    max_words: int

    def work(self, block: Block, outcome: Outcome) -> None:
        text = untagged(block)
        sources = [one_line(source).strip() for source in text.texts(0)]
        references = text.texts(1) if block.columns > 1 else [""] * len(sources)
        outcome.drop([not source for source in sources], "empty")
        outcome.drop([not any(map(str.isalpha, source)) for source in sources], "no-letters")
        outcome.drop([len(source.split()) > self.max_words for source in sources], "too-long")
        if block.columns > 1:  # a stray tab would shift the sides
            outcome.drop(block.widths > block.columns, "extra-column")
        rows = zip(sources, references, strict=True)
        outcome.data = "".join(f"{source}\t{one_line(reference).strip()}\n" for source, reference in rows).encode()


def _filtered(step: Filter, file: Path, report: Report) -> Path:
    """A new file of the lines that the step keeps, in place of this one."""
    kept = file.with_stem(f"{file.stem}-kept")
    counts = run(step, open_pairs(file), kept)
    file.unlink()
    report.written = counts.written
    report.dropped += counts.dropped
    return kept


def _require_lines(source: Source, report: Report) -> None:
    if not report.written:
        raise DataError(
            f"{source.name} has no line for the teacher to translate ({report.summary()[0]}); "
            "give many sentences, one on each line, that are not in the dev set"
        )


def _check_language(name: str, lines: list[bytes], languages: Sequence[str]) -> None:
    report = Report()
    with suppress(UsageError):  # the identifier does not know this language
        texts = Source.of(Block(b"".join(lines), 2).texts(0))
        list(outcomes(LanguageFilter(languages[:1]), texts, report, workers=1))
    if 2 * report.dropped.total() > report.read:
        seen = next(iter(report.details["seen_instead"][0]))
        raise DataError(
            f"the teacher translates {' to '.join(languages)}, but {name} looks like {seen}; "
            f"give text in {languages[0]}, or pairs with {languages[0]} in the first column"
        )
