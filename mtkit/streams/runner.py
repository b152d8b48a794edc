"""The main loop of every stream command."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

import numpy as np

from mtkit.errors import JobError
from mtkit.streams.block import Block, raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.header import HEADER
from mtkit.streams.parallel import Workers, ordered_map
from mtkit.streams.report import Report
from mtkit.streams.sink import Sink
from mtkit.streams.source import Record, Source, require_utf8
from mtkit.streams.step import Outcome, Step
from mtkit.streams.suffixes import check_output_suffix
from mtkit.streams.validity import EncodingCheck

INVALID = "invalid-utf8"


def run(
    step: Step,
    source: Source,
    output: FilePath | Sequence[FilePath] = (),
    *,
    rejects: FilePath | None = None,
    workers: Workers = None,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Pass `source` through `step` into one file, two sides, or standard output."""
    sink = Sink(*output) if isinstance(output, list | tuple) else Sink(output)  # type: ignore[arg-type]
    check_outputs([*sink.files, rejects], source.files)
    for file in filter(None, [*sink.files, rejects]):
        check_output_suffix(os.fspath(file))
    report = Report()
    with ExitStack() as stack:
        rejects_sink = stack.enter_context(Sink(rejects)) if rejects else None
        stack.enter_context(sink)
        for block, outcome in stack.enter_context(closing(outcomes(step, source, report, workers, progress))):
            sink.check(block.columns + step.added_columns)
            sink.write(kept_records(block, outcome))
            if rejects_sink:
                rejects_sink.write(outcome.rejects(block))
            if progress:
                progress(report)
    return report


def apply(step: Step, records: Source | Iterable[Record], *, workers: Workers = 1) -> Iterator[tuple[str, ...]]:
    """The records that `step` writes, for use in Python."""
    source = records if isinstance(records, Source) else Source.of(records)
    for block, outcome in outcomes(step, source, Report(), workers):
        yield from Block(kept_records(block, outcome), block.columns + step.added_columns).records()


def outcomes(
    step: Step,
    source: Source,
    report: Report,
    workers: Workers = None,
    on_buffered: Callable[[Report], None] | None = None,
) -> Generator[tuple[Block, Outcome], None, None]:
    """Yield each input block with the step's outcome, and update `report`.

    `on_buffered` is called for each block that the step buffers instead of passing it on.
    """
    report.settings = {**step.settings(), "input": list(source.files), "encoding": source.encoding or "utf-8"}
    if source.shard:
        report.settings["shard"] = source.shard

    def checked(results: Iterator[tuple[Block, tuple[Outcome, list[int]]]]) -> Iterator[tuple[Block, Outcome]]:
        encoding_check = None if source.encoding or source.shard else EncodingCheck()
        for block, (outcome, invalid) in results:
            if encoding_check:
                encoding_check.update(block, invalid)
            before = report.read
            yield block, outcome
            if on_buffered and report.read == before:
                on_buffered(report)
        if encoding_check:
            encoding_check.check()

    blocks = source.unchecked_blocks()
    if first := next(blocks, None):
        report.settings["columns"] = first.columns
        step.start(first.columns)
        raise_mmap_threshold()
        with closing(ordered_map(partial(_work, step), chain([first], blocks), workers)) as results:
            for block, outcome in step.settled(checked(results)):
                _count(report, block, outcome)
                yield block, outcome
    step.finish(report)


def kept_records(block: Block, outcome: Outcome) -> bytes:
    """The records to write: those that were not dropped, in their new form."""
    written = block if outcome.data is None else Block(outcome.data)
    if len(written) != len(block):
        raise JobError(f"{block.location(0)}: {len(block)} lines from here became {len(written)}; this is a bug")
    if outcome.bounds is not None:
        written.bounds = outcome.bounds
    return written.select(outcome.kept) if outcome.codes.any() else written.data


def _work(step: Step, block: Block) -> tuple[Outcome, list[int]]:
    if not step.may_drop:
        require_utf8(block)
    outcome = Outcome(len(block))
    header = block.header if step.may_drop else []
    outcome.drop(header, HEADER)
    outcome.drop(block.invalid, INVALID)
    step.work(block.with_blanks(header + block.invalid), outcome)
    # Compute the line offsets here, in the worker: they would be most of the main process's work.
    if outcome.data is None:
        outcome.bounds = vars(block).get("bounds")
    elif outcome.codes.any():
        outcome.bounds = Block(outcome.data).bounds
    return outcome, block.invalid


def _count(report: Report, block: Block, outcome: Outcome) -> None:
    report.read += len(block)
    report.written += int(np.count_nonzero(outcome.kept))
    report.dropped += outcome.dropped()
    report.repaired += outcome.repaired
    if block.inner_tabs:
        report.repaired["tab"] += block.inner_tabs
