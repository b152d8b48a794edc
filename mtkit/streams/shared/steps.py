"""Run a filter or a transform on shared files."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from mtkit.streams.columns import HEAD_LINES
from mtkit.streams.files import FilePath
from mtkit.streams.parallel import Pool
from mtkit.streams.processing import count_block, kept_records, process_block
from mtkit.streams.report import Report
from mtkit.streams.shared.job import SharedJob, shared_job
from mtkit.streams.shared.outputs import PartFile, PartWriter
from mtkit.streams.shared.parts import Part
from mtkit.streams.sink import Sink, lines_counted_from
from mtkit.streams.source import Source
from mtkit.streams.step import Step
from mtkit.streams.validity import EncodingCheck


@runtime_checkable
class Partitioned(Protocol):
    """A step that compares records of different parts, and does so on the workers before any part is written."""

    temp_dir: FilePath | None

    def prepare_parts(self, job: SharedJob) -> Callable[[Part], Step]:
        """Return a function that gives a worker the step to apply to a part."""


@dataclass
class _PartResult:
    report: Report = field(default_factory=Report)
    encoding_check: EncodingCheck = field(default_factory=EncodingCheck)
    extras: list[Any] = field(default_factory=list)
    files: list[PartFile] = field(default_factory=list)


def run_shared(
    step: Step,
    source: Source,
    sink: Sink,
    rejects: Sink | None,
    pool: Pool,
    report: Report,
    progress: Callable[[Report], None] | None,
) -> bool:
    """Fill the open sinks and the report. If this step or these files do not allow it, do nothing and return False."""
    partitioned = step if isinstance(step, Partitioned) else None
    if step.needs_blocks and not partitioned:
        return False
    sinks = [sink, rejects] if rejects else [sink]
    with shared_job(source, sinks, pool, partitioned.temp_dir if partitioned else None) as job:
        if job is None:
            return False
        if progress:
            job.on_part = partial(progress, report)
        report.settings["columns"] = job.columns
        step.start(job.columns)
        sink.check(job.columns + step.added_columns)
        step_for = partitioned.prepare_parts(job) if partitioned else lambda part: step
        work = partial(_write_part, step_for, job.folder, len(sink.files), rejects is not None)
        encoding_check = EncodingCheck()
        written = []
        with lines_counted_from(lambda: report.written), closing(job.map(work, job.parts)) as results:
            for result in results:
                report.add(result.report)
                encoding_check.add(result.encoding_check)
                for extra in result.extras:
                    step.add_to_totals(extra)
                written.append(result.files)
        if not source.encoding:
            encoding_check.lines = report.read
            encoding_check.check()
        job.join_outputs(written)
    for each in sinks:
        each.write(b"")  # the input had records, so even an empty output replaces the old file
    step.finish(report)
    return True


def _write_part(
    step_for: Callable[[Part], Step], folder: Path, output_files: int, with_rejects: bool, part: Part
) -> _PartResult:
    step = step_for(part)
    result = _PartResult()
    result.encoding_check.lines = HEAD_LINES  # the client has checked the first lines
    with PartWriter(folder, output_files) as output, PartWriter(folder, int(with_rejects)) as rejects:
        for block in part.unchecked_blocks():
            outcome, invalid = process_block(step, block)
            result.encoding_check.update(block, invalid)
            count_block(result.report, block, outcome)
            if outcome.extra is not None:
                result.extras.append(outcome.extra)
            output.write(kept_records(block, outcome))
            if with_rejects:
                rejects.write(outcome.rejects(block))
    result.files = output.files + rejects.files
    return result
