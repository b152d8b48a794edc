"""Align two documents, or two folders of documents, and write the pairs."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mtkit.errors import DataError, UsageError
from mtkit.filters.align.aligner import Group, align_sentences
from mtkit.filters.pairs.dictionary import Dictionary
from mtkit.filters.pairs.model import PairModel
from mtkit.formats.reading import read_paragraphs
from mtkit.streams import Report, Sink, Source
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.suffixes import PROSE_FORMATS, named_format
from mtkit.text.languages import known_code, language_code
from mtkit.text.sentences import SentenceSplitter
from mtkit.text.wrapping import join

MAX_SENTENCES = 1_000_000  # sentences of a side; all are held in memory
_sentence_splitter = cache(SentenceSplitter)
_ASSETS = re.compile(
    r"(?i)\.(?:css|js|map|png|jpe?g|gif|svg|webp|avif|ico|woff2?|[ot]tf|eot|mp[34]|webm)$"
)  # of a site
_SIDES = ("source", "target")


class _Sentence(NamedTuple):
    text: str
    file: str
    line: int


def align_documents(
    languages: Sequence[str],
    source: FilePath,
    target: FilePath,
    output: Sequence[FilePath] = (),
    *,
    model: FilePath | None = None,
    threshold: float = 0.0,
    gaps: bool = False,
    places: bool = False,
    encoding: str | None = None,
    also_written: Sequence[FilePath | None] = (),
    progress: Callable[[int, int], None] = lambda done, rounds: None,
) -> Report:
    """Write `source TAB target TAB confidence`, or two files. The report counts lines read and pairs written."""
    languages = list(map(language_code, languages))
    sink = Sink(*output)
    sink.check()
    if not 0 <= threshold <= 1:
        raise UsageError(f"--threshold is a confidence from 0 to 1, such as 0.5, not {threshold:g}")
    if places and len(output) == 2:
        raise UsageError("--places adds columns, so use -o only once")
    report = Report(
        settings={"languages": languages, "input": [source, target], "model": model, "threshold": threshold}
    )
    files, unpaired = _pair_files((os.fspath(source), os.fspath(target)), languages)
    check_outputs([*sink.files, *also_written], [model, *unpaired, *(file for pair in files for file in pair)])
    if unpaired:
        report.details["unpaired_files"] = unpaired
        report.notes.append(f"left out {len(unpaired):,} file(s) with no counterpart, such as {unpaired[0]}")
    dictionary = _dictionary(model, languages) if model else None
    sentences: tuple[list[_Sentence], list[_Sentence]] = ([], [])
    documents = [
        (
            _read(one, languages[0], encoding, sentences[0], report),
            _read(other, languages[1], encoding, sentences[1], report),
        )
        for one, other in files
    ]
    groups = align_sentences(documents, dictionary, progress)
    matched = {sentences[0][group.source[0]].file for group in groups if group.source and group.target}
    unrelated = [pair for pair, sides in zip(files, documents, strict=True) if all(sides) and pair[0] not in matched]
    rows = _rows(groups, sentences, report, threshold, gaps, {file for pair in unrelated for file in pair})
    width = 5 if places else 3
    if len(output) == 2:
        width = 2
    with sink:
        sink.write("".join("\t".join(row[:width]) + "\n" for row in rows).encode(errors="replace"))
    shapes = Counter(f"{len(group.source)}-{len(group.target)}" for group in groups)
    report.details |= {"documents": len(files), "groups": dict(shapes.most_common())}
    if unrelated:
        report.details["unrelated_files"] = unrelated
        report.warnings.append(_unrelated_warning(unrelated, len(files)))
    return report


def _unrelated_warning(unrelated: list[tuple[str, str]], total: int) -> str:
    names = " and ".join("standard input" if file == "-" else file for file in unrelated[0])
    if len(unrelated) > 1:
        names = f"{len(unrelated):,} of {total:,} pairs of files, such as {names},"
    return (
        f"{names} do not look like translations of each other, so they give no pairs; check the files, and that they "
        "have one sentence a line. If they are short translations, align more at once or add --model"
    )


def _dictionary(path: FilePath, languages: list[str]) -> Dictionary:
    model = PairModel.load(path)
    if model.languages != languages:
        remedy = "swap the languages and the documents" if model.languages == languages[::-1] else "train another"
        raise UsageError(f"{path} is for {'-'.join(model.languages)}, not {'-'.join(languages)}; {remedy}")
    return model.statistics.dictionary


def _pair_files(paths: tuple[str, str], languages: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Pairs of files, and the unpaired ones. In folders, paired files have names that differ only in the language."""
    folders = [Path(path).is_dir() for path in paths]
    if paths == ("-", "-"):
        raise UsageError("standard input can be only one of the two documents")
    if not all(folders):
        if any(folders):
            raise UsageError(f"name two files or two folders; {paths[folders.index(False)]} is not a folder")
        return [paths], []
    if Path(paths[0]).samefile(paths[1]):
        raise UsageError("each language needs a folder of its own")
    source, target = (_files_by_name(Path(path), languages) for path in paths)
    if not source.keys() & target.keys():
        raise DataError(
            f"no file of {paths[0]} has a matching name in {paths[1]}; use names such as a.fr.txt and a.en.txt"
        )
    unpaired = [own[name] for own, other in ((source, target), (target, source)) for name in own if name not in other]
    return [(source[name], target[name]) for name in source if name in target], unpaired


def _files_by_name(folder: Path, languages: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if (
            path.is_file()
            and not _ASSETS.search(path.name)
            and not any(part.startswith(".") for part in relative.parts)
        ):
            parts = re.split(r"([._/-])", unicodedata.normalize("NFC", relative.as_posix()))
            name = "".join("*" if known_code(part) in languages else part for part in parts)
            if files.setdefault(name, str(path)) != str(path):
                raise DataError(f"{files[name]} and {path} differ only in their language; keep one in this folder")
    return files


def _numbered_sentences(file: str, language: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    """A text file has a sentence on each line. A document's sentences get the number of their paragraph."""
    if named_format(file) not in PROSE_FORMATS:
        yield from enumerate((text for (text,) in Source(file, encoding=encoding, columns=1).records()), 1)
        return
    splitter = _sentence_splitter(language)
    for number, paragraph in enumerate(read_paragraphs(file, encoding), 1):
        yield from ((number, sentence) for sentence in splitter(paragraph))


def _read(file: str, language: str, encoding: str | None, sentences: list[_Sentence], report: Report) -> list[str]:
    """Return a file's sentences, and append them to `sentences`."""
    first = len(sentences)
    for line, text in _numbered_sentences(file, language, encoding):
        report.read += 1
        if not text.strip():
            report.dropped["empty"] += 1
            continue
        report.repaired["tab"] += "\t" in text
        sentences.append(_Sentence(text.replace("\t", " ").strip(), file, line))
        if len(sentences) > MAX_SENTENCES:
            raise DataError(
                f"{file}, line {line}: over {MAX_SENTENCES:,} sentences of one language; align them in parts"
            )
    return [sentence.text for sentence in sentences[first:]]


def _rows(
    groups: list[Group],
    sentences: Sequence[list[_Sentence]],
    report: Report,
    threshold: float,
    gaps: bool,
    unrelated: set[str],
) -> Iterator[list[str]]:
    for group in groups:
        sides = [own[span.start : span.stop] for own, span in zip(sentences, (group.source, group.target), strict=True)]
        confidence = round(group.confidence, 3) if all(sides) else 0.0
        if not all(sides) and not gaps:
            side = 0 if sides[0] else 1
            report.dropped["unrelated" if sides[side][0].file in unrelated else f"unmatched-{_SIDES[side]}"] += 1
        elif all(sides) and confidence < threshold:
            report.dropped["low-confidence"] += sum(map(len, sides))
        else:
            report.written += 1
            yield [*(join(one.text for one in side) for side in sides), f"{confidence:.3f}", *map(_location, sides)]


def _location(sentences: list[_Sentence]) -> str:
    if not sentences:
        return ""
    return f"{' '.join(sentences[0].file.splitlines()).expandtabs(1)}:{','.join(str(one.line) for one in sentences)}"
