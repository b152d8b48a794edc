"""Split a corpus into train, dev and test, so that no sentence is in two of them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.filters import holdout
from mtkit.filters.holdout import UNIT, HashSet, HeldOutUnits, SentenceSet
from mtkit.filters.keys import keys_of
from mtkit.filters.overlap import cell_keys
from mtkit.streams import Block, Outcome, Report, Sink, Source, Workers, ordered_map
from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.files import FilePath, atomic, check_outputs, delete_stale_drafts, errors_named

PARTS = ("train", "dev", "test")
_REASONS = ("overlaps-dev", "overlaps-test")
# The destination of a record: an index into PARTS + _REASONS.
_TRAIN, _DEV, _TEST, _OVERLAPS_DEV, _OVERLAPS_TEST = range(5)


@dataclass(frozen=True)
class Plan:
    dev_size: int = 0
    test_size: int = 0
    seed: int = 1
    group: int | None = None  # the column, from 1, whose values name documents
    last: bool = False

    @property
    def parts(self) -> list[str]:
        """The parts that are written: train, and those with a size."""
        return [part for part, size in zip(PARTS, (1, self.dev_size, self.test_size), strict=True) if size]


def part_files(folder: FilePath, suffixes: Sequence[str]) -> dict[str, list[Path]]:
    """The one or two files of each part."""
    suffixes = [suffix.lstrip(".") for suffix in suffixes]
    if len(suffixes) not in (1, 2) or len(set(suffixes)) < len(suffixes) or any("/" in s or not s for s in suffixes):
        raise UsageError("use --suffix once, such as tsv.gz, or twice for the two sides, such as fr and en")
    return {part: [Path(folder, f"{part}.{suffix}") for suffix in suffixes] for part in PARTS}


def split(
    source: Source,
    folder: FilePath,
    plan: Plan,
    *,
    suffixes: Sequence[str] = ("tsv",),
    rejects: FilePath | None = None,
    workers: Workers = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write train, dev and test into `folder`, each in input order.

    A part with no size is not written. If the folder already has it, the new parts share no sentence with it.
    """
    if min(plan.dev_size, plan.test_size) < 0 or not plan.dev_size + plan.test_size:
        raise UsageError("say how many records to hold out, with --dev-size N or --test-size N")
    report = Report(settings={"input": list(source.files), "encoding": source.encoding or "utf-8", **asdict(plan)})
    moved_plan = replace(plan, group=plan.group and source.moved_column(plan.group))
    raise_mmap_threshold()
    with ExitStack() as stack:
        output_dir, sinks, reject_sink = stack.enter_context(
            _outputs(Path(folder), plan.parts, suffixes, rejects, source)
        )
        existing = _existing_parts(folder, plan, suffixes, source, report.notes)
        spool = stack.enter_context(_Spool.in_folder(output_dir))
        hashed = stack.enter_context(closing(ordered_map(partial(_hashes, moved_plan), source.blocks(), workers)))
        for block, table in hashed:
            sinks["train"].check(block.columns)
            with errors_named(folder):
                spool.add(block, table)
            report.read += len(block)
            report.repaired["tab"] += block.inner_tabs
            progress(report)
        if report.read <= plan.dev_size + plan.test_size:
            raise DataError(f"{source.name} has {report.read:,} records, which leaves none for train; hold out fewer")
        counts = np.zeros(len(PARTS) + len(_REASONS), int)
        for block, destinations in _destinations(spool, _pick(spool, report.read, plan, existing), existing):
            for part, sink in sinks.items():
                sink.write(block.select(destinations == PARTS.index(part)))
            if reject_sink:
                reject_sink.write(_rejects(block, destinations))
            counts += np.bincount(destinations, minlength=len(counts))
            report.written = int(counts[: len(PARTS)].sum())
            progress(report)
        _report_sizes(report, counts.tolist(), plan, source.name)
    source.count_header(report)
    return report


def _existing_parts(
    folder: FilePath, plan: Plan, suffixes: Sequence[str], source: Source, notes: list[str]
) -> dict[str, list[Block]]:
    """The dev or test set that is already in the folder and is not replaced, unless it is the input."""
    existing: dict[str, list[Block]] = {"dev": [], "test": []}
    inputs = {Path(file).resolve() for file in source.files}
    for part, files in part_files(folder, suffixes).items():
        for file in files:
            if part not in plan.parts and file.is_file() and file.stat().st_size and file.resolve() not in inputs:
                existing[part] += Source(file).blocks()
                notes.append(f"{file} is left as it is, and its sentences are kept out of the other parts")
    return existing


def _hashes(plan: Plan, block: Block) -> np.ndarray:
    cells = cell_keys(block)["high"].reshape(-1, block.sides)
    sources, targets = cells[:, 0], cells[:, -1]
    if plan.group:
        units = keys_of(_column(block, plan.group))["high"]
    elif plan.last:
        units = np.arange(len(block), dtype=np.uint64) + np.uint64(block.first_line - 1)
    else:
        units = sources
    return np.stack((sources, targets, units), axis=1)


def _column(block: Block, number: int) -> list[bytes]:
    if number > block.columns:
        raise UsageError(f"--group {number}, but the input has {block.columns} column(s); they count from 1")
    short = np.flatnonzero((block.widths < number) & (np.diff(block.bounds) > 1))
    if len(short):
        raise DataError(f"{block.location(short[0])}: has no column {number} to name its group; add one or drop it")
    return [line.split(b"\t", number)[number - 1] if line else b"" for line in block.data.split(b"\n")[:-1]]


def _pick(spool: "_Spool", total: int, plan: Plan, existing: dict[str, list[Block]]) -> HeldOutUnits:
    taken = [*existing["dev"], *existing["test"]]

    def sentences_of(units: np.ndarray) -> SentenceSet:
        return SentenceSet(chain(taken, spool.records_of(units)))

    if plan.group:
        return holdout.pick_groups(spool.tables, sentences_of, plan.dev_size, plan.test_size, plan.seed, plan.last)
    if plan.last:
        return holdout.pick_lines(spool.tables, sentences_of, plan.dev_size, plan.test_size)
    return holdout.pick_clusters(spool.tables, SentenceSet(taken), total, plan.dev_size, plan.test_size, plan.seed)


def _destinations(
    spool: "_Spool", picks: HeldOutUnits, existing: dict[str, list[Block]]
) -> Iterator[tuple[Block, np.ndarray]]:
    """Each record's part, or why it is dropped. On overlap, test has priority over dev, and dev over train."""
    existing_dev = SentenceSet(existing["dev"])
    test_texts = SentenceSet(chain(existing["test"], spool.records_of(picks[1], without=existing_dev)))
    dev_texts = SentenceSet(spool.records_of(picks[0], without=test_texts))
    in_dev, in_test = map(HashSet, picks)
    for block, table in spool.blocks():
        units = table[:, UNIT]
        rules = [  # the first rule that matches applies
            (existing_dev.overlaps(table), _OVERLAPS_DEV),
            (in_test(units), _TEST),
            (test_texts.overlaps(table), _OVERLAPS_TEST),
            (in_dev(units), _DEV),
            (dev_texts.overlaps(table), _OVERLAPS_DEV),
        ]
        yield block, np.select([mask for mask, _ in rules], [result for _, result in rules], _TRAIN)


def _rejects(block: Block, destinations: np.ndarray) -> bytes:
    outcome = Outcome(len(block))
    for destination, reason in enumerate(_REASONS, len(PARTS)):
        outcome.drop(destinations == destination, reason)
    return outcome.rejects(block)


def _report_sizes(report: Report, counts: list[int], plan: Plan, name: str) -> None:
    sizes = dict(zip(PARTS, counts, strict=False))
    for part in plan.parts:
        if not sizes[part]:
            cause = "too few groups, or they share too much text" if plan.group else "too few distinct records"
            raise DataError(f"{name} has {cause}, so {part} would be empty; try other sizes, or add data")
    report.dropped.update(dict(zip(_REASONS, counts[len(PARTS) :], strict=True)))
    report.details.update(sizes)
    report.notes.append(", ".join(f"{part} {sizes[part]:,}" for part in plan.parts))
    if (sizes["dev"], sizes["test"]) != (plan.dev_size, plan.test_size):
        unit_name = "groups" if plan.group else "records that share a source or a target"
        report.notes.append(f"the sizes differ from those asked for, because {unit_name} stay together")


@contextmanager
def _outputs(
    folder: Path, parts: Sequence[str], suffixes: Sequence[str], rejects: FilePath | None, source: Source
) -> Iterator[tuple[Path, dict[str, Sink], Sink | None]]:
    """A new folder is created atomically. In an existing one, the parts are replaced together and other files stay."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; -o names the folder for train, dev and test")
    files = [file for part in parts for file in part_files(folder, suffixes)[part]] if folder.exists() else []
    check_outputs([*files, rejects], source.files)
    delete_stale_drafts(folder.parent)
    with ExitStack() as stack:
        if not folder.exists():
            folder = stack.enter_context(atomic(folder))
            folder.mkdir()
        names = part_files(folder, suffixes)
        temporary_files = {part: [stack.enter_context(atomic(file)) for file in names[part]] for part in parts}
        reject_sink = stack.enter_context(Sink(rejects)) if rejects else None
        yield folder, {part: stack.enter_context(Sink(*temporary_files[part])) for part in parts}, reject_sink


class _Spool:
    """The input and its hashes in a temporary file, so that even a pipe can be read several times in little memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._index: list[tuple[int, int, int]] = []  # offset, records, bytes of text
        self._columns = 1

    @staticmethod
    @contextmanager
    def in_folder(folder: Path) -> Iterator["_Spool"]:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        try:
            yield _Spool(file)
        finally:
            with suppress(OSError):  # a full disk has been reported already
                file.close()

    def add(self, block: Block, table: np.ndarray) -> None:
        self._columns = block.columns
        self._index.append((self._file.tell(), len(table), len(block.data)))
        self._file.writelines((table.tobytes(), block.data))

    def tables(self) -> Iterator[np.ndarray]:
        for offset, records, _ in self._index:
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(24 * records), np.uint64).reshape(-1, 3)

    def records_of(self, units: np.ndarray, without: SentenceSet | None = None) -> Iterator[Block]:
        """The records of these units, except those that share a sentence with `without`."""
        chosen = HashSet(units)
        for table, (_, _, size) in zip(self.tables(), self._index, strict=True):
            wanted = chosen(table[:, UNIT])
            if without:
                wanted &= ~without.overlaps(table)
            if wanted.any():
                yield Block(Block(self._file.read(size)).select(wanted), self._columns)

    def blocks(self) -> Iterator[tuple[Block, np.ndarray]]:
        line = 1
        for table, (_, records, size) in zip(self.tables(), self._index, strict=True):
            yield Block(self._file.read(size), first_line=line), table
            line += records
