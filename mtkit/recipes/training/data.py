"""The input as training pairs and dev sets. Memory does not grow with the input."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, UsageError
from mtkit.filters.sample import sample
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.recipes.training.column_order import check_column_order
from mtkit.recipes.training.overlap import WithoutHeldOut, WithoutWholePairs
from mtkit.recipes.training.request import Part, Request
from mtkit.streams import Block, Filter, Outcome, Report, Source, run
from mtkit.streams.files import errors_named
from mtkit.streams.runner import kept_records, outcomes
from mtkit.text.preprocessor import TAGS, Direction, untagged

HELD_OUT_SHARE = 0.03
MAX_HELD_OUT = 1000
MAX_OTHER_DEV = 300  # pairs held out of each further language pair; they are scored only once
BLOCK_BYTES = 1 << 20  # as lists of subwords, a block takes about 30 times its size

Pair = tuple[str, str]


class NoPairsError(DataError):
    """Nothing is left to train on."""


@dataclass(frozen=True)
class CorpusCopy:
    """One corpus's usable pairs."""

    file: Path
    columns: int  # 3 with document ids
    weight: float
    part: Part
    direction: Direction
    both_directions: bool  # it is also used in reverse

    @property
    def source(self) -> Source:
        return Source(self.file, columns=self.columns, encoding="utf-8", block_bytes=BLOCK_BYTES)

    @property
    def size(self) -> int:
        return self.file.stat().st_size


@dataclass(frozen=True)
class TrainingData:
    parts: list[CorpusCopy]  # the main input first
    dev: list[Pair]
    general_dev: list[Pair]
    report: Report
    directions: list[Direction]  # none if there is only one
    other_devs: dict[Direction, list[Pair]] = field(default_factory=dict)  # of the other language pairs

    @property
    def pairs(self) -> Source:
        return _ChainedSource([part.source for part in self.parts])

    @property
    def directed_parts(self) -> list[tuple[CorpusCopy, Direction]]:
        """The parts of the encoded corpus: those that are also used in reverse come again at the end."""
        backwards = [(part, part.direction[::-1]) for part in self.parts if part.both_directions]
        return [(part, part.direction) for part in self.parts] + backwards

    def first_pairs(self) -> list[tuple[str, ...]]:
        blocks = (untagged(block).records() for block in self.pairs.blocks())
        return [record[:2] for record in islice(chain.from_iterable(blocks), 10_000)]

    def by_direction(self) -> dict[Direction, Source]:
        named = dict.fromkeys(part.direction for part in self.parts)
        return {name: _ChainedSource([part.source for part in self.parts if part.direction == name]) for name in named}

    def hashes(self) -> dict[str, Any]:
        parts: list[dict[str, Any]] = [{"pairs": file_hash(part.file), "weight": part.weight} for part in self.parts]
        if self.directions:
            for hashed, part in zip(parts, self.parts, strict=True):
                hashed |= {"direction": list(part.direction), "turned": part.both_directions}
        dev = hashlib.sha256(ascii((self.dev, self.general_dev)).encode())
        return {"train": parts, "dev": dev.hexdigest()}


def read(request: Request, scratch: Path, progress: Callable[[str], None], needs_dev: bool = True) -> TrainingData:
    """Copy the usable pairs that are not dev pairs into `scratch`, since a pipe can be read only once."""
    if not request.parts:
        raise UsageError("there are no pairs to train on; name a file")
    report = Report()
    main = request.direction()
    dev = read_dev(request, request.dev, report) if request.dev else []
    general_dev = read_dev(request, request.general_dev, report) if request.general_dev else []
    other_devs: dict[Direction, list[Pair]] = {}
    copies: list[CorpusCopy] = []
    for part in request.parts:
        copy = CorpusCopy(
            file=scratch / f"usable-{len(copies)}.tsv",
            columns=3 if request.documents else 2,
            weight=part.weight,
            part=part,
            direction=request.direction(part),
            both_directions=request.uses_both_directions(part),
        )
        count = _copy_usable(copy, request, report, progress)
        if not count:
            continue
        copies.append(copy)
        held_out = []
        if set(copy.direction) != set(main):
            if not {copy.direction, copy.direction[::-1]} & other_devs.keys():
                held_out = other_devs[copy.direction] = _hold_out(copy, count, request, MAX_OTHER_DEV)
        elif needs_dev and not dev:
            held_out = _hold_out(copy, count, request)
            dev = held_out if copy.direction == main else flipped(held_out)
        elif part.general and not general_dev:
            held_out = general_dev = _hold_out(copy, count, request)
        report.dropped["held-out"] += len(held_out)
    if needs_dev and not dev:
        raise UsageError(f"no corpus has {'-'.join(main)} pairs to validate on; give --dev, or name a corpus's pair")
    directions = request.directions([copy.part for copy in copies])
    sets = {"in-dev": [*dev, *general_dev, *chain(*other_devs.values())], "in-test": list(request.excluded)}
    without = WithoutWholePairs(sets, bool(directions)) if request.legacy else WithoutHeldOut(sets)
    copies = [_remove_overlap(without, copy, report, has_dev=bool(request.dev)) for copy in copies]
    report.dropped["in-dev"] -= report.dropped["held-out"]
    report.dropped = +report.dropped  # without the reasons whose count is zero
    report.details["dev_pairs"] = len(dev)
    for index, copy in enumerate(copies):
        if copy.part.balanced:
            copies[index] = replace(copy, weight=copy.weight * copies[0].size / copy.size)
    report.settings["weights"] = [copy.weight for copy in copies]
    return TrainingData(copies, dev, general_dev, report, directions, other_devs)


def _copy_usable(copy: CorpusCopy, request: Request, report: Report, progress: Callable[[str], None]) -> int:
    """Write the copy's file, and return the number of usable pairs. Only an empty standard input may have none."""
    part = copy.part
    usable = _UsablePairs(part, copy.columns, needs_ids=bool(request.settings.get("history")))
    counts = run(usable, part.source, copy.file, progress=lambda now: progress(f"{now.read:,} pairs read"))
    if not counts.read and part.source.files == ("-",) and len(request.parts) > 1:
        report.notes.append("standard input was empty, so only the named corpora are trained on")
        return 0
    if not counts.written:
        problem = f"{part.source.name} has no usable pair ({counts.summary()[0]})"
        raise NoPairsError(f"{problem}; give source TAB target on each line")
    if request.check_columns:
        first_block = untagged(next(copy.source.blocks()))
        check_column_order(part.source.name, first_block.records(), copy.direction)
    report.add(counts)
    if part.limit and counts.written > part.limit:
        _subsample(copy, counts.written, report, request.seed)
    return counts.written


def flipped(pairs: Sequence[Pair]) -> list[Pair]:
    return [(target, source) for source, target in pairs]


def read_dev(request: Request, source: Source, report: Report) -> list[Pair]:
    """A dev set, without the pairs that have more than `max_length` words on a side."""
    pairs = read_pairs(source, report.notes)
    if request.check_columns:
        check_column_order(source.name, pairs, request.languages)
    short = _without_long(pairs, request)
    count_long_dev(report, len(pairs) - len(short))
    return short


def count_long_dev(report: Report, count: int) -> None:
    if count:
        report.details["dev_too_long"] = report.details.get("dev_too_long", 0) + count
        report.notes.append(f"dev pairs that are longer than max_length, and so are not scored: {count:,}")


def _without_long(pairs: list[Pair], request: Request) -> list[Pair]:
    """If every pair is long, all stay: the limit is then at fault, which is reported once subwords are known."""
    if request.legacy:
        return pairs
    limit = request.max_length
    return [pair for pair in pairs if all(len(side.split()) <= limit for side in pair)] or pairs


def read_pairs(source: Source, notes: list[str]) -> list[Pair]:
    """A dev or test set; a note counts the lines that it has to leave out."""
    pairs: list[Pair] = []
    lines = 0
    for block in source.blocks():
        require_pairs(block.columns, f"scoring on {source.name}")
        lines += len(block)
        for index, (first, second) in enumerate(_pairs(block)):
            if block.widths[index] > block.columns or (block.widths[index] < 2 and first.strip()):
                raise DataError(f"{block.location(index)}: not {block.columns} columns; fix the tabs of this dev pair")
            if first.strip() and second.strip():
                pairs.append((first.strip(), second.strip()))
    if not pairs:
        raise DataError(f"{source.name} has no pair to score; fill it, or leave its option out")
    if len(pairs) < lines:
        notes.append(f"{source.name}: {lines - len(pairs):,} of {lines:,} lines have an empty side, and are not scored")
    return pairs


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _ChainedSource(Source):
    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(*sources[0].files)
        self._sources = sources

    def unchecked_blocks(self) -> Iterator[Block]:
        for source in self._sources:
            yield from source.unchecked_blocks()


@dataclass
class _UsablePairs(Filter):
    """Keeps the two sides of each record that has them, reversed and tagged as its corpus asks."""

    part: Part
    columns: int
    needs_ids: bool  # else a pair without a document id is trained on without context

    def start(self, columns: int) -> None:
        require_pairs(columns, f"training on {self.part.source.name}")
        if self.needs_ids and columns < self.columns:
            raise DataError(f"--history needs a document id in column 3, and {self.part.source.name} has two columns")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")  # a stray tab would shift the sides
        cleaned = untagged(block) if self.part.reverse else block  # a tag must not become target text
        pairs = [(source.strip(), target.strip()) for source, target in _pairs(cleaned)]
        outcome.drop([index for index, pair in enumerate(pairs) if not all(pair)], "empty")
        if self.part.reverse:
            pairs = [pair[::-1] for pair in pairs]
        if tag := self.part.tag:
            tagged = tuple(f"{known} " for known in TAGS)
            pairs = [(source if source.startswith(tagged) else f"{tag} {source}", target) for source, target in pairs]
        if self.columns == 3:
            documents = ("".join(record[2:3]) for record in block.records())
            pairs = [(source, f"{target}\t{name}") for (source, target), name in zip(pairs, documents, strict=True)]
        outcome.data = "".join([f"{source}\t{target}\n" for source, target in pairs]).encode()


def _remove_overlap(without: WithoutHeldOut, part: CorpusCopy, report: Report, has_dev: bool) -> CorpusCopy:
    kept = replace(part, file=part.file.with_stem(part.file.stem.replace("usable", "train")))
    result = run(without, part.source, kept.file)
    part.file.unlink()
    if not result.written:
        option = "--test" if result.dropped["in-test"] else "--dev"
        remedy = "give more pairs"
        if has_dev or option == "--test":
            remedy = f"give a {option} that is not the training data"
        name = part.part.source.name
        raise NoPairsError(f"no pair of {name} is left to train on once dev and test pairs are removed; {remedy}")
    report.written -= result.dropped.total()
    report.dropped += result.dropped
    report.warnings += result.warnings
    return kept


def _subsample(part: CorpusCopy, pairs: int, report: Report, seed: int) -> None:
    lines = sample(part.source.blocks(), part.part.limit or pairs, seed)
    with errors_named(part.file):
        part.file.write_bytes(b"".join(lines))
    report.written -= pairs - len(lines)
    report.dropped["not-sampled"] += pairs - len(lines)


def _pairs(block: Block) -> Iterator[Pair]:
    return zip(block.texts(0), block.texts(1), strict=True)


def _hold_out(part: CorpusCopy, pairs: int, request: Request, max_count: int = MAX_HELD_OUT) -> list[Pair]:
    """A sample to validate on. It has no test sentence, since the dev set chooses the model."""
    count = min(max_count, max(1, round(HELD_OUT_SHARE * pairs)))
    blocks: Iterable[Block] = part.source.blocks()
    if request.excluded and not request.legacy:
        without_test = WithoutHeldOut({"in-test": request.excluded})
        blocks = (Block(kept_records(*done), part.columns) for done in outcomes(without_test, part.source, Report()))
    lines = sample((block for block in blocks if block.data), count, request.seed)
    if not lines:
        name = part.part.source.name
        raise NoPairsError(f"no pair of {name} is left once test pairs are removed; give a --test that is not in it")
    return _without_long(list(_pairs(untagged(Block(b"".join(lines), part.columns)))), request)
