"""Join corpora of any format and width into one stream of plain pairs, or of plain text."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.filters.shape import drop_missing_targets
from mtkit.formats import tsv
from mtkit.formats.document import Choices
from mtkit.formats.reading import reading
from mtkit.formats.tables import MissingLanguageError
from mtkit.recipes.project.corpora import Corpus, find_corpora, is_reversed, reason_to_skip
from mtkit.streams import Block, Filter, Outcome, Report, Sink, Source
from mtkit.streams.columns import Columns
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.header import Header
from mtkit.streams.runner import kept_records, outcomes
from mtkit.streams.sniff import NotTextError
from mtkit.streams.suffixes import named_format
from mtkit.text.languages import language_code

__all__ = ["find_corpora", "gather"]


class _NotACorpusError(DataError):
    """The file holds nothing in the languages asked for, so it is skipped. A damaged corpus stops the command."""


def gather(
    corpora: Sequence[Corpus],
    languages: Sequence[str],
    output: Sequence[FilePath] = (),
    *,
    encoding: str | None = None,
    columns: Columns | None = None,
    file_column: bool = False,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write each corpus in turn, with a column for each language, and with `file_column` one for the file's name.

    `details["files"]` counts the records of each corpus, and `details["skipped"]` says why the other files gave none.
    """
    sink = Sink(*output)
    total = Report(settings={"langs": list(languages)}, details={"files": {}, "skipped": {}})
    if file_column and len(languages) == 1:
        raise UsageError("--file-column needs pairs, as a second column would be read as the target; leave it out")
    check_outputs(sink.files, [file for corpus in corpora for file in corpus])
    sink.check(len(languages) + 1 if file_column else len(languages))
    choices = Choices(tuple(languages), encoding)
    skipped = total.details["skipped"]
    with sink:
        for corpus in corpora:
            own = Report()
            name = " and ".join(corpus)
            line_end = b"\t%b\n" % _as_cell(corpus[0]) if file_column else b"\n"
            try:
                for data in _read(corpus, corpora, choices, columns, own):
                    sink.write(data.replace(b"\n", line_end))
                    progress(Report(total.read + own.read))
            except _NotACorpusError as error:
                skipped[name] = str(error)
                continue
            own.settings["input"] = list(corpus)
            total.add(own)
            total.details["files"][name] = own.written
            if not own.written:
                own.notes.append("no records")
            total.notes += [f"{name}: {note}" for note in own.notes]
        if skipped and not total.written:
            others = f" ({len(skipped) - 1:,} more file(s) were skipped too)" if len(skipped) > 1 else ""
            raise DataError(f"{next(iter(skipped.values()))}{others}")
    if skipped:
        total.notes.append(f"{len(skipped):,} of {len(corpora):,} inputs were skipped")
        total.warnings += [f"skipped {cause}" for cause in skipped.values()]
    return total


def _as_cell(file: str) -> bytes:
    """A file's name may hold tabs, line ends and bytes that are not UTF-8."""
    return " ".join(os.fsencode(file).decode(errors="backslashreplace").split()).encode()


def _read(
    corpus: Corpus, corpora: Sequence[Corpus], choices: Choices, columns: Columns | None, report: Report
) -> Iterator[bytes]:
    file = corpus[0]
    codes = list(map(language_code, choices.langs))
    if named_format(file):
        return _converted(corpus, None, choices, report)
    if len(corpus) == 1 and (reason := reason_to_skip(file, corpora, codes)):
        raise _NotACorpusError(f"{file}: {reason}; rename it to have it read")
    probe = _GatheredSource(corpus, choices, columns, Report())
    if tsv.is_quoted(probe):
        report.notes.append("read with a spreadsheet's quoting")
        return _converted(corpus, "csv", tsv.quoted_choices(probe), report)
    return _plain(_GatheredSource(corpus, choices, columns, report), choices, report)


def _converted(corpus: Corpus, kind: str | None, choices: Choices, report: Report) -> Iterator[bytes]:
    with ExitStack() as stack:
        try:
            _, records = stack.enter_context(reading(corpus, kind, choices, report))
            first = list(islice(records, 1))
        except MtkitError as error:
            cause = str(error)
            raise _NotACorpusError(cause if cause.startswith(corpus[0]) else f"{corpus[0]}: {cause}") from None
        for block in Source.of(record[: len(choices.langs)] for record in chain(first, records)).blocks():
            report.written += len(block)
            yield block.data


def _plain(source: Source, choices: Choices, report: Report) -> Iterator[bytes]:
    try:
        for block, outcome in outcomes(_Sides(source.name, choices.langs), source, report, 1):
            yield kept_records(block, outcome)
    except (NotTextError, MissingLanguageError) as error:
        raise _NotACorpusError(str(error)) from None


class _GatheredSource(tsv.TsvSource):
    """The sides are the columns that the user chose, if the file has them; or else as its header or its name says."""

    def __init__(self, corpus: Corpus, choices: Choices, columns: Columns | None, report: Report) -> None:
        super().__init__(corpus, choices, columns if isinstance(columns, int) else None)
        self._asked = None if isinstance(columns, int) else columns
        self._notes = report.notes

    def read_header(self, rows: Sequence[Sequence[str]], columns: int) -> Header | None:
        if self._asked and max(self._asked) <= columns:
            self.columns = self._asked
        header = super().read_header(rows, columns)
        codes = list(map(language_code, self.document.choices.langs))
        if not self.chosen and is_reversed(self.files[0], codes):
            self.columns = (2, 1)
            self._notes.append(f"read as {codes[1]} TAB {codes[0]}, as its name says; --columns 1,2 overrides that")
        return header


@dataclass
class _Sides(Filter):
    """Leaves only source and target, so that corpora of different widths can be joined."""

    name: str
    languages: Sequence[str]

    def start(self, columns: int) -> None:
        if columns == 1 and len(self.languages) == 2:
            names = " and ".join(f"NAME.{language}" for language in self.languages)
            raise _NotACorpusError(f"{self.name} holds no pairs; give source TAB target, or two files named {names}")
        if columns > 1 and len(self.languages) == 1:
            raise _NotACorpusError(f"{self.name} has {columns} columns, not text in one language; choose one with cut")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")
        if block.columns > 1:
            outcome.drop(_with_a_blank_side(block), "empty")
        if block.columns > 2:
            outcome.data = b"".join(b"%b\t%b\n" % pair for pair in zip(block.cells(0), block.cells(1), strict=True))
        elif block.columns == 1:  # there a tab is white space, but the next command must see one column too
            outcome.data = block.data.replace(b"\t", b" ")


def _with_a_blank_side(block: Block) -> list[int]:
    starts, _ = block.cell_spans
    candidates = np.flatnonzero(block.array[starts] <= ord(" ")).tolist()
    return [cell // 2 for cell in candidates if not block.cell_text(cell).strip()]
