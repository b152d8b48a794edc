"""`read(...).pipe(...).write(...)`: the stream commands as one lazy pipeline."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from tempfile import TemporaryFile
from typing import IO, Any, cast

from mtkit.api.feedback import OnProgress, log_report
from mtkit.api.inputs import Converted, Record, Records, open_files
from mtkit.api.rejects import write_rejects
from mtkit.arguments import type_checked
from mtkit.errors import UsageError
from mtkit.formats.convert import convert
from mtkit.formats.document import Choices
from mtkit.streams import Block, Report, Sink, Source, Step, Workers
from mtkit.streams.columns import Columns
from mtkit.streams.files import FilePath, check_outputs, scratch
from mtkit.streams.header import HEADER
from mtkit.streams.runner import kept_records, outcomes
from mtkit.streams.suffixes import named_format

# A path, a list of the two sides as `Path`s, a Corpus, or an iterable of strings or of tuples of columns.
Data = FilePath | Source | Iterable[Record] | Sequence[os.PathLike[str]]
_pass_numbers = count()


class Corpus(Source):
    """Records that are read, and passed through their steps, only when they are iterated over or written.

    After a complete pass, `report` accounts for every record.
    """

    def __init__(self, source: Source, step: Step | None = None, workers: Workers = 1) -> None:
        super().__init__(encoding=source.encoding)
        self.files = source.files
        self.report = Report()
        self._source = source
        self._step = step
        self._workers = workers
        self._step_report = Report()
        self._header_records = 0  # in the last pass, with repeated headers
        self._rejects: IO[bytes] | None = None  # collects what the step drops, while `write` needs it

    def __repr__(self) -> str:
        steps = [type(stage._step).__name__ for stage in self._stages() if stage._step]
        return f"<Corpus {' | '.join([self.name, *steps])}>"

    @property
    def name(self) -> str:
        return self._source.name

    @property
    def position(self) -> int:
        return self._source.position

    def pipe(self, *steps: Step, workers: Workers = 1) -> "Corpus":
        """These records after the filters and transforms, in turn. Each step may fork `workers` processes."""
        if isinstance(workers, int) and workers < 1:
            raise UsageError(f"`workers` must be 1 or more, or None for all cores, not {workers}")
        corpus = self._copy()
        for step in steps:
            if not isinstance(step, Step):
                raise UsageError(f"pipe takes filters and transforms, such as mtkit.Clean(), not {step!r}")
            if any(step is stage._step for stage in corpus._stages()):
                raise UsageError(f"this {type(step).__name__} is already in the pipeline; create a second one")
            corpus = Corpus(corpus, step, workers)
        return corpus

    def __iter__(self) -> Iterator[str | tuple[str, ...]]:
        """A string for each line of text, or a tuple for each record of several columns."""
        for block in self.blocks():
            yield from block.texts(0) if block.columns == 1 else block.records()

    @type_checked
    def write(
        self,
        *files: FilePath | Sequence[FilePath],
        format: str | None = None,
        langs: Sequence[str] | None = None,
        rejects: FilePath | None = None,
        on_progress: OnProgress | None = None,
    ) -> Report:
        """Write one file or two sides, whole or not at all. `format` follows the suffix by default, as in `convert`.

        `rejects` receives each record that a step drops, with its line number in the input and the reason.
        """
        paths = [path for item in files for path in as_paths(item, "files")]
        if not paths:
            raise UsageError('name the file to write, or "-" for standard output')
        check_outputs([*paths, rejects], self.inputs())
        corpus = self._copy()
        with ExitStack() as stack:
            if rejects:
                stack.enter_context(corpus._rejects_written_to(Sink(rejects)))
            corpus._write(paths, format, langs, on_progress)
        self.report = corpus.report
        return corpus.report

    def inputs(self) -> list[str]:
        """The files that the pipeline reads, which no output may replace."""
        others = (source for stage in self._stages() for source in getattr(stage._step, "against", ()))
        return [*self.files, *(file for source in others for file in source.files)]

    def fraction_read(self) -> float:
        """0 if the size of the input is unknown."""
        size = self.size
        return min(1.0, self.position / size) if size else 0.0

    def unchecked_blocks(self) -> Iterator[Block]:
        yield from self._blocks()
        self.report = log_report(self._total())

    def _blocks(self) -> Iterator[Block]:
        self.lines_read = self._header_records = 0
        self.header = None
        for block in self._source.unchecked_blocks() if self._step is None else self._after(self._step):
            self.lines_read += len(block)
            if block.header_lines:
                self.header = self._source.header
                self._header_records += len(block.header)
            yield block

    def _after(self, step: Step) -> Iterator[Block]:
        report = self._step_report = Report()
        pass_number = vars(step)["_pass_number"] = next(_pass_numbers)
        first_line = 0
        with closing(outcomes(step, _Upstream(self._source), report, self._workers)) as results:
            for block, outcome in results:
                first_line = first_line or block.first_line
                if self._rejects:
                    self._rejects.write(outcome.rejects(block))
                if data := kept_records(block, outcome):
                    header_lines = 0 if step.may_drop else block.header_lines  # a filter has dropped the header
                    columns = block.columns + step.added_columns
                    yield Block(
                        data,
                        columns,
                        first_line + self.lines_read,
                        (f"the output of {type(step).__name__}",),
                        header_lines=header_lines,
                    )
                if vars(step)["_pass_number"] != pass_number:  # a step such as Dedup has the state of only one pass
                    name = type(step).__name__
                    raise UsageError(f"this {name} is being used twice at once; give each pipeline its own steps")

    @contextmanager
    def _rejects_written_to(self, sink: Sink) -> Iterator[None]:
        """Steps run ahead of each other, so each has a temporary file, and these are merged at the end."""
        sink.check()
        with sink, ExitStack() as stack:
            spools = []
            for stage in self._stages():
                stage._rejects = stack.enter_context(TemporaryFile())
                spools.append(stage._rejects)
            yield
            for spool in spools:
                spool.seek(0)
            write_rejects(spools, sink)

    def _write(
        self, files: list[str], format: str | None, langs: Sequence[str] | None, on_progress: OnProgress | None
    ) -> None:
        def progress() -> None:
            if on_progress:
                on_progress(self.fraction_read(), f"{self._stages()[0].lines_read:,} read")

        if (format or "tsv") == "tsv" and not any(map(named_format, files)):
            self._write_records(Sink(*files), progress)
            return
        with scratch() as folder:
            records = folder / "records.tsv"
            columns = self._write_records(Sink(records), progress)
            choices = Choices(as_tuple(langs) or self._langs())
            written = convert(records, files, to=format, kind="tsv", columns=columns, choices=choices)
        self.report.written = written.written
        self.report.dropped += written.dropped

    def _write_records(self, sink: Sink, progress: Callable[[], None]) -> int:
        """Returns the number of columns."""
        columns = 2
        sink.check()
        with sink:
            for block in self.blocks():
                columns = block.columns
                sink.check(columns)
                sink.write(block.data)
                progress()
            if self.report.read:  # the filters dropped everything, which is a result and not a failure upstream
                sink.write(b"")
        return columns

    def _copy(self) -> "Corpus":
        """With counts and a file position of its own, so that pipelines that share an input can run at once."""
        if isinstance(self._source, Corpus):
            return Corpus(self._source._copy(), self._step, self._workers)
        return Corpus(self._source if isinstance(self._source, Records) else copy.copy(self._source))

    def _stages(self) -> list["Corpus"]:
        """From the input to this one."""
        earlier = self._source._stages() if isinstance(self._source, Corpus) else []
        return [*earlier, self]

    def _langs(self) -> tuple[str, ...]:
        source = self._stages()[0]._source
        return source.langs if isinstance(source, Converted) else ()

    def _total(self) -> Report:
        first, *others = self._stages()
        total = Report(read=first.lines_read, written=self.lines_read, settings={"input": list(self.files)})
        reports = [stage._step_report for stage in others]
        total.details["steps"] = [report.as_dict() for report in reports]
        if isinstance(first._source, Converted):
            total.read = first._source.report.read
            reports.insert(0, first._source.report)
        for report in reports:
            total.dropped += report.dropped
            total.repaired += report.repaired
            total.notes += report.notes
            total.warnings += report.warnings
        if self._header_records:
            total.written -= self._header_records
            total.dropped[HEADER] += self._header_records
        return total


class _Upstream(Source):
    """A step's input. Only the end of a pipeline logs a report."""

    def __init__(self, source: Source) -> None:
        super().__init__(encoding=source.encoding)
        self.files, self._source = source.files, source

    def unchecked_blocks(self) -> Iterator[Block]:
        return self._source._blocks() if isinstance(self._source, Corpus) else self._source.unchecked_blocks()


@type_checked
def read(
    data: Data,
    target: FilePath | Iterable[str] | None = None,
    /,
    *,
    langs: Sequence[str] | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
    input_format: str | None = None,
    fields: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    translation: str | None = None,
) -> Corpus:
    """A file in any format that `mtkit convert` reads, an iterable of records, or two files or iterables as the sides.

    The options are those of `mtkit convert`, and apply to files only.
    """
    choices = Choices(as_tuple(langs), encoding, as_tuple(fields), header, delimiter, sheet, translation)
    files = _files(data)
    if target is not None and bool(files) != isinstance(target, str | os.PathLike):
        raise UsageError("the source and the target must be two paths or two iterables; wrap the path in mtkit.read")
    if files:
        files += [] if target is None else _files(target)
        return Corpus(open_files(files, input_format and input_format.lower(), columns, choices))
    if columns or input_format or choices != Choices():
        raise UsageError("the options of read apply to files only, and not to records")
    if target is not None:
        return Corpus(Records(cast(Iterable[Record], data), cast(Iterable[str], target)))
    if isinstance(data, Corpus):
        return data
    if isinstance(data, Source):
        return Corpus(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping):
        raise UsageError(f"expected a path, or an iterable of strings or tuples, not {type(data).__name__}")
    return Corpus(Records(cast(Iterable[Record], data)))


def as_source(data: Data, argument: str) -> Source:
    """Plain files stay plain sources, so that a job is the same one from Python and from the command line."""
    corpus = read(data)
    if corpus is not data and isinstance(corpus._source, Records):
        corpus._source.argument = argument
    return corpus if corpus._step or isinstance(corpus._source, Converted) else corpus._source


def as_paths(files: FilePath | Sequence[FilePath], argument: str) -> list[str]:
    paths: Sequence[Any] = files if isinstance(files, list | tuple) else [files]
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"`{argument}` must be a path or a list of paths, not {type(path).__name__}")
    return [os.fspath(path) for path in paths]


def as_tuple(items: Sequence[str | int] | None) -> tuple[str, ...]:
    """A string is split at commas, as on the command line."""
    return tuple(str(item).strip() for item in (items.split(",") if isinstance(items, str) else items or ()))


def _files(data: Data) -> list[str]:
    """The paths that `data` names, if any. In a list, a string is a record and only a `Path` is a file."""
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if isinstance(data, list | tuple) and data and all(isinstance(item, os.PathLike) for item in data):
        return [os.fspath(item) for item in data]
    if isinstance(data, list | tuple) and 1 <= len(data) <= 2 and all(map(_names_a_file, data)):
        raise UsageError(
            f"{data!r} looks like file names, but strings in a list are lines of text; "
            f"write mtkit.read({', '.join(map(repr, data))}) for the files, or pass an iterator for the lines"
        )
    return []


def _names_a_file(item: object) -> bool:
    """Only with a suffix, as a line of text may be one word that is also the name of a file."""
    return isinstance(item, str) and bool(os.path.splitext(item)[1][1:]) and os.path.isfile(item)  # noqa: PTH113, PTH122
