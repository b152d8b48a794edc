"""Translate a file into a file of the same format, or a folder into a folder."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mtkit.documents.content import Adapter, plain_text
from mtkit.documents.languages import Direction
from mtkit.documents.opening import limited_depth, open_document
from mtkit.documents.tagging import Translate, Translation, translate_segments
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.formats.convert import open_records
from mtkit.formats.document import Choices
from mtkit.formats.reading import opened
from mtkit.inference.decoder import Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.review import MAX_LISTED, add_language_model, add_terminology
from mtkit.inference.translator import WINDOW, Translator
from mtkit.streams import Report
from mtkit.streams.files import FilePath, atomic, check_outputs, errors_named, scratch
from mtkit.streams.suffixes import COMPRESSED, TRANSLATED_FORMATS, named_format
from mtkit.text.spans import disagreements

OnProgress = Callable[[float, str], None]

_FORMAT_NAMES = "PO, XLIFF, SRT, WebVTT, HTML, Markdown or DOCX"
# By the note of a hypothesis, what a reviewer is told.
_DOUBTS = {
    "unfinished": "the model did not finish",
    "loop": "repeats a phrase",
    "cut_short": "looks cut short",
    "last_resort": "a placeholder, tag or number may be misplaced",
    "term_inserted": "a glossary term was inserted; check the grammar",
    "match_repaired": "adapted from a fuzzy match",
    "echoed": "the model only repeated it",
    "chatter_removed": "a preamble, a remark or quotes were removed from the model's answer",
}


@dataclass(frozen=True)
class _File:
    input: Path
    output: Path
    kind: str | None  # None for a file that is only copied


def translate_files(
    translator: Translator,
    input: FilePath,
    output: FilePath,
    options: SearchOptions | None = None,
    *,
    encoding: str | None = None,
    also_written: Sequence[FilePath | None] = (),
    on_progress: OnProgress | None = None,
) -> Report:
    """The report counts segments: read, written with a translation, and dropped, which are left as they were."""
    notes: Counter[str] = Counter()
    progress = Progress(on_progress)

    def translate(texts: list[str]) -> list[Translation]:
        found: list[Translation] = []
        for text, (best, *_) in zip(texts, translator.search(texts, options, on_progress=progress.show), strict=True):
            notes.update(best.notes)
            found.append(with_doubts(text, best))
        return found

    source, target = (language or None for language in (*translator.languages, "", "")[:2])
    report = translate_with(
        translate,
        input,
        output,
        Direction(source, target),
        encoding=encoding,
        also_written=also_written,
        progress=progress,
    )
    report.details["translator_notes"] = dict(notes)
    add_terminology(report, notes, translator)
    add_language_model(report, translator)
    translator.clear_journal()
    return report


def with_doubts(source: str, hypothesis: Hypothesis) -> Translation:
    doubts = [_DOUBTS[note] for note in hypothesis.notes if note in _DOUBTS]
    doubts += [f"{reason}s differ" for reason in disagreements(source, hypothesis.text)]
    return Translation(hypothesis.text, doubts)


class Progress:
    """Segments are translated in batches, each of which is a part of the whole job."""

    def __init__(self, on_progress: OnProgress | None = None) -> None:
        self._on_progress = on_progress
        self.total = self.finished = self.in_batch = 0

    def show(self, fraction_of_batch: float) -> None:
        done = self.finished + round(fraction_of_batch * self.in_batch)
        if self._on_progress:
            self._on_progress(done / max(self.total, 1), f"{done:,} segments")


def translate_with(
    translate: Translate,
    input: FilePath,
    output: FilePath,
    direction: Direction,
    *,
    encoding: str | None = None,
    also_written: Sequence[FilePath | None] = (),
    progress: Progress | None = None,
) -> Report:
    """The same job, with any function from texts to translations. Nothing is written unless every file succeeds."""
    report = Report(settings={"input": [os.fspath(input)], "output": os.fspath(output), "encoding": encoding})
    report.details = {"doubtful": 0, "doubtful_segments": []}
    is_folder = Path(input).is_dir()
    files = _folder(Path(input), Path(output), report) if is_folder else [_single(Path(input), Path(output))]
    existing = [file.output for file in files if not is_folder or file.output.parent.is_dir()]
    check_outputs([*existing, *also_written], [file.input for file in files])
    documents = [file for file in files if file.kind]
    for file in documents:
        _refuse_to_erase_reviews(file, direction, encoding)
    progress = progress or Progress()
    linked_anchors: set[str] = set()
    if len(documents) > 1:  # a damaged file is found before any time is spent on translating
        for file in documents:
            with opened(str(file.input), file.kind, Choices(encoding=encoding)) as document:
                adapter = open_document(document, str(file.kind), direction)
            progress.total += len(adapter.segments)
            linked_anchors |= adapter.linked_anchors
    with scratch() as folder:
        drafts = {file: folder / str(number) for number, file in enumerate(documents)}
        for batch in _batches(documents, direction, encoding):
            segments = [segment for _, adapter in batch for segment in adapter.segments]
            sources = {segment: plain_text(segment.content) for segment in segments}
            progress.in_batch = len(segments)
            progress.total = progress.total or len(segments)
            with limited_depth(os.fspath(input)):
                translate_segments(segments, translate)
                for file, adapter in batch:
                    adapter.linked_anchors = linked_anchors or adapter.linked_anchors
                    drafts[file].write_bytes(adapter.render())
                    _count(report, file, adapter, [sources[segment] for segment in adapter.segments])
            progress.finished += len(segments)
        for file in files:
            file.output.parent.mkdir(parents=True, exist_ok=True)
            with atomic(file.output) as draft, errors_named(file.output):
                shutil.copyfile(drafts.get(file, file.input), draft)
    _summarize(report, len(documents), len(files) - len(documents), is_folder)
    return report


def _single(input: Path, output: Path) -> _File:
    kind = named_format(input.name)
    if not input.exists():
        raise UsageError(f"{input} does not exist; check the name")
    if kind not in TRANSLATED_FORMATS:
        raise UsageError(f"{input} does not have the suffix of a {_FORMAT_NAMES} file; rename it if it is one")
    if named_format(output.name) != kind or output.name.endswith(COMPRESSED):
        suffix = Path(_output_name(input.name)).suffix
        raise UsageError(f"{input} is translated into its own format, so the name of the output must end in {suffix}")
    return _File(input, output, kind)


def _folder(input: Path, output: Path, report: Report) -> list[_File]:
    """Other files, such as pictures and style sheets, are copied, so that a translated site works."""
    if output.resolve().is_relative_to(input.resolve()) or input.resolve().is_relative_to(output.resolve()):
        raise UsageError(f"one of {input} and {output} is within the other; write to a separate folder")
    if output.exists() and not output.is_dir():
        raise UsageError(f"{input} is a folder, but {output} is a file; name a folder for the output")
    files, links = [], []
    for folder, folders, names in os.walk(input, onerror=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        links += [os.fspath(Path(folder, name)) for name in folders if Path(folder, name).is_symlink()]
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            kind = named_format(path.name)
            copy = output / path.relative_to(input)
            if not path.is_file() or not path.resolve().is_relative_to(input.resolve()):
                links.append(os.fspath(path))
            elif kind in TRANSLATED_FORMATS and not path.name.endswith(COMPRESSED):
                name = _output_name(path.name)
                files.append(_File(path, copy if name in names else copy.with_name(name), kind))
            else:
                files.append(_File(path, copy, None))
    if not any(file.kind for file in files):
        raise DataError(f"{input} has no {_FORMAT_NAMES} file; check the folder's name")
    if links:
        report.warnings.append(f"left out {len(links):,} link(s) to folders or outside files, such as {links[0]}")
    return files


def _refuse_to_erase_reviews(file: _File, direction: Direction, encoding: str | None) -> None:
    """Our translations are marked as drafts, so a confirmed one that only the output has is a reviewer's work."""
    if file.kind not in ("po", "xliff") or not file.output.is_file():
        return
    languages = tuple(filter(None, direction))
    confirmed = _confirmed_pairs(file.output, Choices(languages))
    if confirmed and (lost := confirmed - _confirmed_pairs(file.input, Choices(languages, encoding=encoding))):
        raise UsageError(
            f"{file.output} has {len(lost):,} confirmed translation(s) that {file.input} lacks, and they would be "
            "lost; add them to your memory with `mtkit convert` and delete the file, or choose another output"
        )


def _confirmed_pairs(path: Path, choices: Choices) -> set[tuple[str, ...]]:
    with suppress(MtkitError), open_records(str(path), choices, Report()) as (_, records):
        return {tuple(record[:2]) for record in records if len(record) > 1}
    return set()


def _raise(error: OSError) -> None:
    raise error


def _output_name(name: str) -> str:
    """A translated template is a catalogue."""
    name = Path(name).stem if name.endswith(COMPRESSED) else name
    return name.removesuffix(".pot") + ".po" if name.endswith(".pot") else name


def _batches(files: list[_File], direction: Direction, encoding: str | None) -> Iterator[list[tuple[_File, Adapter]]]:
    """Small files are translated together, which is faster."""
    batch: list[tuple[_File, Adapter]] = []
    size = 0
    for file in files:
        with opened(str(file.input), file.kind, Choices(encoding=encoding)) as document:
            adapter = open_document(document, str(file.kind), direction)
            batch.append((file, adapter))
            size += len(adapter.segments) + document.path.stat().st_size // 10_000
            if size >= WINDOW or document.path != file.input:  # a temporary copy does not outlast this block
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _count(report: Report, file: _File, adapter: Adapter, sources: list[str]) -> None:
    report.read += len(adapter.segments) + adapter.skipped.total()
    report.dropped.update(adapter.skipped)
    report.warnings += adapter.warnings
    for segment, source in zip(adapter.segments, sources, strict=True):
        if segment.failed:
            report.dropped["no-usable-translation"] += 1
        else:
            report.written += 1
        if segment.doubts:
            report.details["doubtful"] += 1
            if len(report.details["doubtful_segments"]) < MAX_LISTED:
                entry = {"file": str(file.input), "source": source.strip(), "reasons": segment.doubts}
                report.details["doubtful_segments"].append(entry)


def _summarize(report: Report, translated: int, copied: int, is_folder: bool) -> None:
    report.details |= {"files": translated, "copied_files": copied}
    if is_folder:
        report.notes.append(f"translated {translated:,} file(s), and copied {copied:,} in other formats")
    if report.details["doubtful"]:
        report.notes.append(f"{report.details['doubtful']:,} segment(s) are doubtful; `--report FILE` lists them")
    if failed := report.dropped["no-usable-translation"]:
        report.warnings.append(f"{failed:,} segment(s) have no usable translation, and were left as they were")
    if report.dropped["already-translated"] and not report.written:
        report.notes.append("only untranslated units are filled, and there were none")
    elif report.dropped.total() > failed:
        report.notes.append('"dropped" segments are not lost: they are in the output, unchanged')
