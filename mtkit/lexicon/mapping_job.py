"""All that `embed-map` does: from two files of vectors or text to a folder with the mapping and its dictionary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from mtkit.errors import UsageError
from mtkit.lexicon import dictionaries, induction, mapping
from mtkit.lexicon.vectors import Vectors
from mtkit.lexicon.word2vec import TokenizedSentences
from mtkit.streams import Report, Source
from mtkit.streams.files import atomic, check_outputs, write_text
from mtkit.streams.replay import replayable

WordPairs = list[tuple[str, str]]
FILES = SOURCE, TARGET, DICTIONARY, REPORT = "source.vec", "target.vec", "dictionary.tsv", "report.json"


@dataclass(frozen=True)
class MappingOptions:
    """Each field is the option of `mtkit embed-map` with the same name."""

    start: Literal["auto", "identical", "unsupervised"]
    dictionary: str | None
    test: str | None
    text: bool
    lowercase: bool
    spelling: bool
    max_words: int
    entries: int
    seed: int

    def __post_init__(self) -> None:
        if self.text and (self.dictionary or self.start != "auto"):
            raise UsageError("--text chooses its own start; for another, make vectors with `mtkit embed-train` first")
        if self.lowercase and not self.text:
            raise UsageError("--lowercase is for --text; lower-case vectors with `mtkit embed-train --lowercase`")


class MappingResult(NamedTuple):
    report: Report
    failure: str | None  # why the mapping should not be trusted; its folder is written all the same


def map_files(
    source: str,
    target: str,
    output: Path,
    options: MappingOptions,
    on_progress: Callable[[str], None] = lambda status: None,
) -> MappingResult:
    """Write the mapped vectors, the induced dictionary and a report into the folder `output`."""
    _check_output(output, [file for file in (source, target, options.dictionary, options.test) if file])
    seed_pairs, test_pairs = _read_pairs(options.dictionary), _read_pairs(options.test)
    if options.text:
        with replayable(Source(source, columns=1)) as first, replayable(Source(target, columns=1)) as second:
            texts = TokenizedSentences(first, options.lowercase), TokenizedSentences(second, options.lowercase)
            mapped = induction.induce(*texts, options.seed, on_progress=on_progress)
        sizes = [len(mapped.source), len(mapped.target)]
    else:
        loaded = [Vectors.load(file, options.max_words) for file in (source, target)]
        sizes = list(map(len, loaded))
        sides = loaded[0].savable(), loaded[1].savable()
        del loaded  # `savable` may have copied them
        if test_pairs:
            dictionaries.testable(*sides, test_pairs)  # fails now if no test word has a vector
        mapped = mapping.map_vectors(
            *sides, options.start, dictionary=seed_pairs, seed=options.seed, on_progress=on_progress
        )
    on_progress("writing")
    words = mapped.source.words[: options.entries]
    induced = dictionaries.translations(mapped.source, mapped.target, words, options.spelling)
    report = _report(mapped, sizes, len(induced), options)
    report.settings["input"] = [source, target]
    if test_pairs:
        _add_precision(report, mapped, test_pairs, seed_pairs or [], options.spelling)
    with atomic(output) as folder:
        folder.mkdir()
        mapped.source.save(folder / SOURCE)
        mapped.target.save(folder / TARGET)
        lines = (f"{word}\t{translation}\t{score:.3f}\n" for word, (translation, score) in induced.items())
        write_text(folder / DICTIONARY, "".join(lines))
        report.save(folder / REPORT)
    return MappingResult(report, _failure(output, options) if mapped.verdict.failed else None)


def _check_output(output: Path, inputs: list[str]) -> None:
    """The folder is replaced whole, so it must hold nothing but an earlier mapping."""
    if output.exists() and not (output.is_dir() and all(entry.name in FILES for entry in output.iterdir())):
        raise UsageError(f"{output} exists and is not an earlier mapping; give -o a new folder")
    if output.resolve() == Path.cwd() or not output.resolve().parent.is_dir():
        raise UsageError(f"cannot make the folder {output}; give -o a new folder within one that exists")
    if output.exists():
        check_outputs([output / name for name in FILES], inputs)


def _read_pairs(file: str | None) -> WordPairs | None:
    return dictionaries.read_dictionary(Source(file, columns=1)) if file else None


def _report(mapped: mapping.Mapping, sizes: list[int], entries: int, options: MappingOptions) -> Report:
    report = Report(read=sum(sizes), written=len(mapped.source) + len(mapped.target), details=mapped.summary())
    if report.read > report.written:
        report.dropped["space-in-word"] = report.read - report.written
    names = ("start", "dictionary", "text", "lowercase", "spelling", "max_words", "seed")
    report.settings = {name: getattr(options, name) for name in names}
    outcome = "failed" if mapped.verdict.failed else "worked"
    report.notes.append(f"the mapping from {mapped.start} has {outcome}; {entries:,} words are translated")
    if not options.text and options.max_words in sizes:
        report.notes.append(f"only the first {options.max_words:,} vectors of a file were read; --max-words reads more")
    return report


def _add_precision(
    report: Report, mapped: mapping.Mapping, test_pairs: WordPairs, seed_pairs: WordPairs, spelling: bool
) -> None:
    by_vectors = dictionaries.precision_at_1(mapped.source, mapped.target, test_pairs, spelling=False)
    score = dictionaries.precision_at_1(mapped.source, mapped.target, test_pairs) if spelling else by_vectors
    seen = len({word for word, _ in test_pairs} & {word for word, _ in seed_pairs})
    report.details["test"] = score._asdict() | {"by_vectors_alone": by_vectors.precision, "also_in_dictionary": seen}
    note = f"precision at 1: {score.precision:.1f}% of {score.words:,} test words ({score.coverage:.0%} of all)"
    if spelling:
        note += f"; {by_vectors.precision:.1f}% by the vectors alone"
    report.notes.append(note)
    if seen:
        report.notes.append(f"{seen:,} test words are in --dictionary too, which inflates the score")


def _failure(output: Path, options: MappingOptions) -> str:
    remedy = "use more text, or texts on similar topics"
    if not options.text:
        remedy += "; or try --dictionary, or --text on the texts themselves"
    return f"the mapping fits hardly better than one from a random start, so do not trust {output}; {remedy}"
