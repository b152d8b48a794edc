"""Convert between file formats, with records as the intermediate form."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.formats.document import Choices, Document, Skip
from mtkit.formats.reading import FORMATS, reading
from mtkit.formats.tsv import TsvSource, is_quoted, quoted_choices, with_chosen_columns
from mtkit.streams import Report, Sink
from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.columns import Columns
from mtkit.streams.decoding import check_encoding
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.suffixes import WRITTEN_FORMATS, check_output_suffix, named_format
from mtkit.text.languages import language_code

Record = Sequence[str]
_BATCH_CHARACTERS = 1 << 20


def convert(
    files: FilePath | Sequence[FilePath] = (),
    output: FilePath | Sequence[FilePath] = (),
    *,
    to: str | None = None,
    kind: str | None = None,
    columns: Columns | None = None,
    choices: Choices = Choices(),  # noqa: B008
    progress: Callable[[Report, int], None] | None = None,
) -> Report:
    """Read `files`, of the format `kind`, and write the format `to`; both follow the suffixes by default.

    `progress` receives the counts so far and the number of bytes read.
    """
    inputs = _paths(files) or ["-"]
    sink = Sink(*_paths(output))
    to = _output_format(to, sink)
    check_read_options(kind, choices)
    check_outputs(sink.files, inputs)
    report = Report(settings={"input": inputs, "format": to, **asdict(choices)})
    raise_mmap_threshold()
    with _open_input(inputs, kind, to, columns, choices, report) as (document, records), sink:
        first = next(records, None)  # this makes the reader determine the sides and their languages
        report.details["languages"] = list(document.langs)
        width = len(first) if first else document.sides
        if not first:
            sink.refuse_empty_overwrite()
        elif len(sink.files) == 2:
            sink.check(width)
        batches = _batches(chain([first] if first else [], records))
        counted = _counted(batches, report, lambda: progress and progress(report, document.position))
        _write(counted, to, document, width, sink)
    if document.langs and not choices.langs:
        report.notes.append(f"languages: {', '.join(document.langs)}")
    return report


def read_records(*files: FilePath, kind: str | None = None, choices: Choices = Choices()) -> Iterator[tuple[str, ...]]:  # noqa: B008
    """The records of a file, for use in Python."""
    check_read_options(kind, choices)
    with reading(_paths(files), kind, choices, Report()) as (_, records):
        yield from map(tuple, records)


def open_records(
    file: str, choices: Choices, report: Report
) -> AbstractContextManager[tuple[Document, Iterator[Record]]]:
    """A file of any format, or else of TSV, with its records."""
    return _open_input([file], None, "", None, choices, report)


def _paths(files: FilePath | Sequence[FilePath]) -> list[str]:
    return [os.fspath(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]


def _output_format(to: str | None, sink: Sink) -> str:
    named = next(filter(None, map(named_format, sink.files)), None)
    chosen = (to or named or "tsv").lower()
    if not to and not named:
        for file in sink.files:
            check_output_suffix(file)
    if chosen not in WRITTEN_FORMATS:
        raise UsageError(f"cannot write {chosen.upper()}; choose from {', '.join(WRITTEN_FORMATS)}")
    if chosen != "tsv" and len(sink.files) == 2:
        raise UsageError(f"{chosen.upper()} holds both sides in one file; use -o only once")
    return chosen


def check_read_options(kind: str | None, choices: Choices) -> None:
    if kind and kind not in (*FORMATS, "tsv"):
        raise UsageError(f"cannot read {kind!r}; choose from {', '.join(FORMATS)}, tsv")
    for lang in choices.langs:
        language_code(lang)
    if len(choices.langs) > 2 or len({lang.lower() for lang in choices.langs}) < len(choices.langs):
        raise UsageError("--langs takes one language or two different ones, as in --langs fr,en")
    if choices.fields and len(choices.fields) < len(choices.langs):
        raise UsageError("--fields needs a column for each of --langs")
    if choices.fields[1:] and len(choices.langs) == 1:
        raise UsageError("two --fields make pairs, so --langs needs two languages")
    if choices.delimiter is not None and (len(choices.delimiter) != 1 or choices.delimiter in '"\r\n '):
        raise UsageError("--delimiter takes one character, such as ';', or the word tab")
    if choices.encoding:
        check_encoding(choices.encoding)


def _open_input(
    files: list[str], kind: str | None, to: str, columns: Columns | None, choices: Choices, report: Report
) -> AbstractContextManager[tuple[Document, Iterator[Record]]]:
    named_tsv = all(".tsv" in Path(file.lower()).suffixes for file in files)
    plain = kind == "tsv" or (not kind and not any(map(named_format, files)) and (to != "tsv" or named_tsv or columns))
    if not plain:
        return reading(files, kind, with_chosen_columns(choices, columns), report)
    if choices != Choices(choices.langs, choices.encoding):
        raise UsageError("records take only --langs, --encoding and --columns; name another format with --input-format")
    probe = TsvSource(files, choices, columns)
    if not kind and is_quoted(probe):
        report.notes.append("read with a spreadsheet's quoting")
        return reading(files, "csv", quoted_choices(probe), report)
    return _open_tsv(TsvSource(files, choices, columns), report)


@contextmanager
def _open_tsv(source: TsvSource, report: Report) -> Iterator[tuple[Document, Iterator[Record]]]:
    """Read TSV as the other commands do. All records get the same width, so that no column can shift in a table."""
    document = source.document
    choices = document.choices
    report.settings["from"] = "tsv"

    def records() -> Iterator[Record]:
        for block in source.blocks():
            document.sides = block.sides
            width = block.columns
            if choices.langs and len(choices.langs) != block.sides:
                raise UsageError(f"{source.name} has {width} column(s); name a language for each side in --langs")
            report.read += len(block)
            report.repaired["tab"] += block.inner_tabs
            for record in block.records():
                if len(record) > width:
                    report.dropped[Skip.EXTRA_COLUMN.value] += 1
                elif len(record) < block.sides:
                    report.dropped[(Skip.NO_TARGET if record[0].strip() else Skip.EMPTY).value] += 1
                else:
                    yield record + ("",) * (width - len(record))
        source.count_header(report)

    yield document, records()


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += 100 + sum(map(len, record))
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _counted(
    batches: Iterator[list[Record]], report: Report, on_progress: Callable[[], object]
) -> Iterator[list[Record]]:
    for batch in batches:
        yield batch
        report.written += len(batch)
        on_progress()


def _write(batches: Iterator[list[Record]], to: str, document: Document, width: int, sink: Sink) -> None:
    if to == "tsv":
        texts: Iterator[str] = ("\n".join(map("\t".join, batch)) + "\n" for batch in batches)
    elif to == "tmx":
        from mtkit.formats import tmx

        if not document.langs:
            raise UsageError("TMX must state its languages; name them, as in --langs fr,en")
        texts = tmx.write(batches, document.langs)
    else:
        from mtkit.formats import csv_files, jsonl, parquet, tables

        headings = tables.headings_for(document.langs, document.sides, width)
        batches = _with_width_checked(batches, width, document)
        if to == "parquet":
            return parquet.write(batches, headings, _SinkFile(sink))
        texts = (csv_files if to == "csv" else jsonl).write(batches, headings)
    for text in texts:
        sink.write(text.encode())


def _with_width_checked(batches: Iterator[list[Record]], width: int, document: Document) -> Iterator[list[Record]]:
    for batch in batches:
        if any(len(record) != width for record in batch):
            raise document.error(
                "its records have different numbers of columns; convert it to TSV, and keep two with cut"
            )
        yield batch


class _SinkFile(io.RawIOBase):
    """Wraps a sink as a file that Arrow can write to."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._sink.write(data)
        return len(data)
