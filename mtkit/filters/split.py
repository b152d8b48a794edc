"""Part a corpus into train, dev and test, so that no source or target is in two of them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.filters import holdout
from mtkit.filters.holdout import UNIT, Members, Picks, Texts
from mtkit.filters.keys import keys_of, side_hashes
from mtkit.streams import Block, Outcome, Report, Sink, Source
from mtkit.streams.files import FilePath, atomic, blaming, check_outputs, sweep

PARTS = ("train", "dev", "test")
_REASONS = ("overlaps-dev", "overlaps-test")  # the fates after the three parts


@dataclass(frozen=True)
class Plan:
    dev_size: int = 0
    test_size: int = 0
    seed: int = 1
    group: int | None = None  # the column, from 1, whose values name documents
    last: bool = False


def part_files(folder: FilePath, suffixes: Sequence[str]) -> list[list[Path]]:
    """The one or two files of each part."""
    suffixes = [suffix.lstrip(".") for suffix in suffixes]
    if len(suffixes) not in (1, 2) or len(set(suffixes)) < len(suffixes) or any("/" in s or not s for s in suffixes):
        raise UsageError("give --suffix once, such as tsv.gz, or twice for the two sides, such as fr and en")
    return [[Path(folder, f"{part}.{suffix}") for suffix in suffixes] for part in PARTS]


def split(
    source: Source,
    folder: FilePath,
    plan: Plan,
    *,
    suffixes: Sequence[str] = ("tsv",),
    rejects: FilePath | None = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write train, dev and test into `folder`, each in input order."""
    if min(plan.dev_size, plan.test_size) < 0 or not plan.dev_size + plan.test_size:
        raise UsageError("say how many records to hold out, with --dev-size N or --test-size N")
    report = Report(settings={"input": list(source.files), "encoding": source.encoding or "utf-8", **asdict(plan)})
    with ExitStack() as stack:
        home, sinks, refuse = stack.enter_context(_outputs(Path(folder), suffixes, rejects, source))
        ledger = stack.enter_context(_Ledger.within(home))
        for block in source.blocks():
            sinks[0].check(block.columns)
            with blaming(folder):
                ledger.add(block.data, _hashes(block, plan))
            report.read += len(block)
            report.repaired["tab"] += block.inner_tabs
            progress(report)
        if report.read <= plan.dev_size + plan.test_size:
            raise DataError(f"{source.name} has {report.read:,} records, which leaves none for train; hold out fewer")
        counts = np.zeros(len(PARTS) + len(_REASONS), int)
        for block, fates in _fates(ledger, _pick(ledger, report.read, plan)):
            for part, sink in enumerate(sinks):
                sink.write(block.select(fates == part))
            if refuse:
                refuse.write(_rejects(block, fates))
            counts += np.bincount(fates, minlength=len(counts))
            report.written = int(counts[: len(PARTS)].sum())
            progress(report)
        _account(report, counts.tolist(), plan, source.name)
    return report


def _hashes(block: Block, plan: Plan) -> np.ndarray:
    sources = side_hashes(block, 0)
    targets = side_hashes(block, 1) if block.sides == 2 else sources
    if plan.group:
        units = keys_of(_column(block, plan.group))["high"]
    else:
        units = np.arange(len(block), dtype=np.uint64) + np.uint64(block.first_line - 1) if plan.last else sources
    return np.stack((sources, targets, units), axis=1)


def _column(block: Block, number: int) -> list[bytes]:
    if number > block.columns:
        raise UsageError(f"--group {number}, but the input has {block.columns} column(s); they count from 1")
    short = np.flatnonzero((block.widths < number) & (np.diff(block.bounds) > 1))
    if len(short):
        raise DataError(f"{block.place(short[0])}: has no column {number} to name its group; add one or drop it")
    return [line.split(b"\t", number)[number - 1] if line else b"" for line in block.data.split(b"\n")[:-1]]


def _pick(ledger: "_Ledger", total: int, plan: Plan) -> Picks:
    if plan.group:
        return holdout.pick_groups(ledger.tables, plan.dev_size, plan.test_size, plan.seed, plan.last)
    if plan.last:
        return holdout.pick_lines(ledger.tables, total, plan.dev_size, plan.test_size)
    return holdout.pick_clusters(ledger.tables, total, plan.dev_size, plan.test_size, plan.seed)


def _fates(ledger: "_Ledger", picks: Picks) -> Iterator[tuple[Block, np.ndarray]]:
    """Each record's part, or its reason to be in none. Test keeps all its own, then dev, and train gives way."""
    dev_rows, test_rows = (holdout.rows_of(ledger.tables, units) for units in picks)
    test_texts = Texts(test_rows)
    dev_texts = Texts(dev_rows[~test_texts.met_in(dev_rows)])
    in_dev, in_test = map(Members, picks)
    for block, table in ledger.blocks():
        units = table[:, UNIT]
        tests = [in_test(units), test_texts.met_in(table), in_dev(units), dev_texts.met_in(table)]
        yield block, np.select(tests, [2, 4, 1, 3], 0)


def _rejects(block: Block, fates: np.ndarray) -> bytes:
    outcome = Outcome(len(block))
    for fate, reason in enumerate(_REASONS, len(PARTS)):
        outcome.drop(fates == fate, reason)
    return outcome.rejects(block)


def _account(report: Report, counts: list[int], plan: Plan, name: str) -> None:
    sizes = dict(zip(PARTS, counts, strict=False))
    asked = {"train": 1, "dev": plan.dev_size, "test": plan.test_size}
    for part in PARTS:
        if asked[part] and not sizes[part]:
            cause = "too few groups, or they share too much text" if plan.group else "too few distinct records"
            raise DataError(f"{name} has {cause}, so {part} would be empty; try other sizes, or add data")
    report.dropped.update(dict(zip(_REASONS, counts[len(PARTS) :], strict=True)))
    report.details.update(sizes)
    report.notes.append(", ".join(f"{part} {size:,}" for part, size in sizes.items()))
    if (sizes["dev"], sizes["test"]) != (plan.dev_size, plan.test_size):
        whole = "groups" if plan.group else "records that share a source or a target"
        report.notes.append(f"the sizes differ from those asked for, because {whole} are not parted")


@contextmanager
def _outputs(
    folder: Path, suffixes: Sequence[str], rejects: FilePath | None, source: Source
) -> Iterator[tuple[Path, list[Sink], Sink | None]]:
    """A new folder appears whole. In one that exists, the parts are replaced together and all else stays."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; -o names the folder for train, dev and test")
    files = [file for part in part_files(folder, suffixes) for file in part] if folder.exists() else []
    check_outputs([*files, rejects], source.files)
    sweep(folder.parent)
    with ExitStack() as stack:
        if not folder.exists():
            folder = stack.enter_context(atomic(folder))
            folder.mkdir()
        drafts = [[stack.enter_context(atomic(file)) for file in part] for part in part_files(folder, suffixes)]
        refuse = stack.enter_context(Sink(rejects)) if rejects else None
        yield folder, [stack.enter_context(Sink(*part)) for part in drafts], refuse


class _Ledger:
    """The input and its hashes, on disk, so that a pipe too can be gone through again in little memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._index: list[tuple[int, int, int]] = []  # offset, records, bytes of text

    @staticmethod
    @contextmanager
    def within(folder: Path) -> Iterator["_Ledger"]:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        try:
            yield _Ledger(file)
        finally:
            with suppress(OSError):  # a full disk has been reported already
                file.close()

    def add(self, data: bytes, table: np.ndarray) -> None:
        self._index.append((self._file.tell(), len(table), len(data)))
        self._file.writelines((table.tobytes(), data))

    def tables(self) -> Iterator[np.ndarray]:
        for offset, records, _ in self._index:
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(24 * records), np.uint64).reshape(-1, 3)

    def blocks(self) -> Iterator[tuple[Block, np.ndarray]]:
        line = 1
        for table, (_, records, size) in zip(self.tables(), self._index, strict=True):
            yield Block(self._file.read(size), first_line=line), table
            line += records
