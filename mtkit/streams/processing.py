"""One block through a step: the work, the records that remain, and their counts."""

import numpy as np

from mtkit.errors import JobError
from mtkit.streams.block import Block
from mtkit.streams.header import HEADER
from mtkit.streams.report import Report
from mtkit.streams.source import require_utf8
from mtkit.streams.step import Outcome, Step

INVALID = "invalid-utf8"


def process_block(step: Step, block: Block) -> tuple[Outcome, list[int]]:
    """The step's outcome, and the records that are not UTF-8. This may run in a worker."""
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


def kept_records(block: Block, outcome: Outcome) -> bytes:
    """The records to write: those that were not dropped, in their new form."""
    written = block if outcome.data is None else Block(outcome.data)
    if len(written) != len(block):
        raise JobError(f"{block.location(0)}: {len(block)} lines from here became {len(written)}; this is a bug")
    if outcome.bounds is not None:
        written.bounds = outcome.bounds
    return written.select(outcome.kept) if outcome.codes.any() else written.data


def count_block(report: Report, block: Block, outcome: Outcome) -> None:
    report.read += len(block)
    report.written += int(np.count_nonzero(outcome.kept))
    report.dropped += outcome.dropped()
    report.repaired += outcome.repaired
    if block.inner_tabs:
        report.repaired["tab"] += block.inner_tabs
