"""Files of any format and Python iterables, as sources of blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from mtkit.errors import DataError, UsageError
from mtkit.formats.convert import check_read_options
from mtkit.formats.document import Choices
from mtkit.formats.reading import reading
from mtkit.formats.tsv import TsvSource, is_quoted, quoted_choices, with_chosen_columns
from mtkit.streams import Block, Report, Source
from mtkit.streams.columns import Columns
from mtkit.streams.suffixes import named_format

Record = str | Sequence[str]  # a line of text, or its columns
_SAMPLE = 100  # records that decide whether strings are lines of a TSV file


class Records(Source):
    """An iterable of strings or of tuples of columns, or the two sides as iterables of strings."""

    def __init__(self, records: Iterable[Record], targets: Iterable[str] | None = None) -> None:
        super().__init__()
        self.files = ()
        self.argument = "input"  # its name in messages
        self._records = records
        self._targets = targets
        self._started = False

    @property
    def name(self) -> str:
        return self.argument

    def unchecked_blocks(self) -> Iterator[Block]:
        if self._started and any(isinstance(side, Iterator) for side in (self._records, self._targets)):
            raise UsageError("this iterator was already read; pass a list or a file to read the records twice")
        self._started = True
        unchecked = self._records if self._targets is None else _pairs(self._records, self._targets)
        records = (_checked(record, self.name, number) for number, record in enumerate(unchecked, 1))
        head = list(islice(records, _SAMPLE))
        rows: Iterable[Record] = chain(head, records)
        if sum(isinstance(record, str) and "\t" in record.strip() for record in head) > len(head) / 2:
            rows = (record.split("\t") if isinstance(record, str) else record for record in rows)
        for block in Source.of(rows).unchecked_blocks():
            block.names = (self.name,)
            yield block


class Converted(Source):
    """A file in a format that `convert` reads. `report` counts the units that were skipped or repaired."""

    def __init__(self, files: Sequence[str], kind: str | None, choices: Choices) -> None:
        super().__init__(*files, encoding=choices.encoding)
        self.report = Report()
        self.langs = choices.langs  # the file's own, once it has been read
        self._kind = kind
        self._choices = choices
        self._position = 0

    @property
    def position(self) -> int:
        return self._position

    def unchecked_blocks(self) -> Iterator[Block]:
        self.report = Report()
        with reading(self.files, self._kind, self._choices, self.report) as (document, records):
            for block in Source.of(records).unchecked_blocks():
                block.names = (self.name,)
                self.langs, self._position = document.langs, document.position
                self.lines_read = block.first_line - 1 + len(block)
                yield block


def open_files(files: Sequence[str], kind: str | None, columns: Columns | None, choices: Choices) -> Source:
    """Plain text and TSV are read as the stream commands read them, and all else as `convert` does."""
    check_read_options(kind, choices)
    if kind != "tsv" and (kind or any(map(named_format, files))):
        return Converted(files, kind, with_chosen_columns(choices, columns))
    if choices != Choices(choices.langs, choices.encoding):
        raise UsageError("text and TSV take only --langs, --encoding and --columns; name another --input-format")
    probe = TsvSource(files, choices, columns)
    if not kind and is_quoted(probe):
        return Converted(files, "csv", quoted_choices(probe))
    if choices.langs:  # a header may then choose the columns
        return TsvSource(files, choices, columns)
    return Source(*files, encoding=choices.encoding, columns=columns)


def _pairs(sources: Iterable[object], targets: Iterable[object]) -> Iterator[list[object]]:
    missing = object()
    for count, pair in enumerate(zip_longest(sources, targets, fillvalue=missing)):
        if any(side is missing for side in pair):
            shorter = "source" if pair[0] is missing else "target"
            raise DataError(f"the {shorter} ends after {count:,} lines but the other side has more; check both sides")
        yield [_without_line_end(side) if isinstance(side, str) else side for side in pair]


def _without_line_end(line: str) -> str:
    """The lines of an open file keep their ends."""
    return line.removesuffix("\n").removesuffix("\r")


def _checked(record: object, name: str, number: int) -> Record:
    if isinstance(record, str):
        return _without_line_end(record)
    if isinstance(record, Iterable) and not isinstance(record, bytes | Mapping):
        columns = tuple(record)
        if all(isinstance(column, str) for column in columns):
            return columns
    raise DataError(f"{name}, record {number:,}: expected a string or a tuple of strings, not {repr(record)[:80]}")
