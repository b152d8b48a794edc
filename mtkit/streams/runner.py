"""The main loop of every stream command."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from typing import Any

from mtkit.streams.block import Block, raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.parallel import Workers, ordered_map
from mtkit.streams.processing import count_block, kept_records, process_block
from mtkit.streams.report import Report
from mtkit.streams.sink import Sink
from mtkit.streams.source import Record, Source
from mtkit.streams.step import Outcome, Step
from mtkit.streams.suffixes import check_output_suffix
from mtkit.streams.validity import EncodingCheck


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
        if not isinstance(workers, int | None):
            from mtkit.streams.shared.steps import run_shared

            report.settings = _settings(step, source)
            if run_shared(step, source, sink, rejects_sink, workers, report, progress):
                return report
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
    report.settings = _settings(step, source)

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
        with closing(ordered_map(partial(process_block, step), chain([first], blocks), workers)) as results:
            for block, outcome in step.settled(checked(results)):
                count_block(report, block, outcome)
                yield block, outcome
    step.finish(report)


def _settings(step: Step, source: Source) -> dict[str, Any]:
    settings = {**step.settings(), "input": list(source.files), "encoding": source.encoding or "utf-8"}
    if source.shard:
        settings["shard"] = source.shard
    return settings
