"""The records that the steps of a pipeline drop, as one file in input order."""

from collections.abc import Iterable, Iterator
from itertools import islice

from mtkit.streams import Sink

Reject = tuple[int, bytes]  # the line number, and the rest of the row: the reason and the record
_ROWS_PER_WRITE = 10_000


def write_rejects(rows_by_step: Iterable[Iterable[bytes]], sink: Sink) -> None:
    """Each step numbers the lines of its own input. The file has the line numbers of the pipeline's input."""
    rejects: Iterator[Reject] = iter(())
    for rows in rows_by_step:
        rejects = _merged(rejects, map(_parsed, rows))
    sink.write(b"")  # so that an earlier file is emptied if nothing was dropped
    while batch := list(islice(rejects, _ROWS_PER_WRITE)):
        sink.write(b"".join(b"%d\t%s" % reject for reject in batch))


def _parsed(row: bytes) -> Reject:
    number, _, rest = row.partition(b"\t")
    return int(number), rest


def _merged(earlier: Iterator[Reject], later: Iterator[Reject]) -> Iterator[Reject]:
    """The numbers in `later` do not count the lines in `earlier`, which that step never saw."""
    unseen = 0
    pending = next(earlier, None)
    for number, rest in later:
        while pending and pending[0] <= number + unseen:
            yield pending
            unseen += 1
            pending = next(earlier, None)
        yield number + unseen, rest
    if pending:
        yield pending
    yield from earlier
