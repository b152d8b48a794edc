"""The input as training pairs and dev sets. Memory does not grow with the input."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, UsageError
from mtkit.filters.sample import sample
from mtkit.filters.shape import drop_lone_sources, require_pairs
from mtkit.recipes.training.column_order import check_column_order
from mtkit.recipes.training.overlap import WithoutHeldOut, WithoutWholePairs
from mtkit.recipes.training.request import Part, Request
from mtkit.streams import Block, Filter, Outcome, Report, Source, run
from mtkit.streams.files import errors_named
from mtkit.streams.runner import outcomes, survivors
from mtkit.text.preprocessor import TAGS, Direction, untagged

HELD_OUT_SHARE, MOST_HELD_OUT = 0.03, 1000
MOST_HELD_ASIDE = 300  # of each further language pair, to be scored once
BLOCK_BYTES = 1 << 20  # as lists of subwords, a block takes some thirty times its size

Pair = tuple[str, str]


class NoPairsError(DataError):
    """Nothing is left to train on."""


@dataclass(frozen=True)
class Stored:
    """One corpus's usable pairs."""

    file: Path
    columns: int  # 3 with document ids
    weight: float
    part: Part
    direction: Direction
    turned: bool  # it is used backwards too

    @property
    def source(self) -> Source:
        return Source(self.file, columns=self.columns, encoding="utf-8", block_bytes=BLOCK_BYTES)

    @property
    def size(self) -> int:
        return self.file.stat().st_size


@dataclass(frozen=True)
class Data:
    parts: list[Stored]  # the main input first
    dev: list[Pair]
    general_dev: list[Pair]
    report: Report
    directions: list[Direction]  # none if there is only one
    other_devs: dict[Direction, list[Pair]] = field(default_factory=dict)  # of the other language pairs

    @property
    def pairs(self) -> Source:
        return _Chain([part.source for part in self.parts])

    @property
    def ways(self) -> list[tuple[Stored, Direction]]:
        """The parts of the encoded corpus: those that are also used backwards come again at the end."""
        backwards = [(part, part.direction[::-1]) for part in self.parts if part.turned]
        return [(part, part.direction) for part in self.parts] + backwards

    def first_pairs(self) -> list[tuple[str, ...]]:
        blocks = (untagged(block).records() for block in self.pairs.blocks())
        return [record[:2] for record in islice(chain.from_iterable(blocks), 10_000)]

    def by_direction(self) -> dict[Direction, Source]:
        named = dict.fromkeys(part.direction for part in self.parts)
        return {name: _Chain([part.source for part in self.parts if part.direction == name]) for name in named}

    def hashes(self) -> dict[str, Any]:
        parts: list[dict[str, Any]] = [{"pairs": file_hash(part.file), "weight": part.weight} for part in self.parts]
        if self.directions:
            for hashed, part in zip(parts, self.parts, strict=True):
                hashed |= {"direction": list(part.direction), "turned": part.turned}
        dev = hashlib.sha256(ascii((self.dev, self.general_dev)).encode())
        return {"train": parts, "dev": dev.hexdigest()}


def read(request: Request, scratch: Path, progress: Callable[[str], None], needs_dev: bool = True) -> Data:
    """Copy the usable pairs that are not dev pairs into `scratch`, since a pipe can be read only once."""
    if not request.parts:
        raise UsageError("there are no pairs to train on; name a file")
    report, stored, main = Report(), list[Stored](), request.direction()
    others: dict[Direction, list[Pair]] = {}
    dev, general_dev = (
        read_dev(request, given, report) if given else [] for given in (request.dev, request.general_dev)
    )
    for part in request.parts:
        file, columns = scratch / f"usable-{len(stored)}.tsv", 3 if request.documents else 2
        usable = _Usable(part, columns, needs_ids=bool(request.settings.get("history")))
        own = run(usable, part.source, file, progress=lambda now: progress(f"{now.read:,} pairs read"))
        if not own.read and part.source.files == ("-",) and len(request.parts) > 1:
            report.notes.append("standard input was empty, so only the named corpora are trained on")
            continue
        if not own.written:
            problem = f"{part.source.name} has no usable pair ({own.summary()[0]})"
            raise NoPairsError(f"{problem}; give source TAB target on each line")
        stored.append(Stored(file, columns, part.weight, part, request.direction(part), request.turned(part)))
        if request.check_columns:
            first_block = untagged(next(stored[-1].source.blocks()))
            check_column_order(part.source.name, first_block.records(), stored[-1].direction)
        report.add(own)
        if part.limit and own.written > part.limit:
            _cut_down(stored[-1], own.written, report, request.seed)
        held, direction = [], stored[-1].direction
        if set(direction) != set(main):
            if not {direction, direction[::-1]} & others.keys():
                held = others[direction] = _hold_out(stored[-1], own.written, request, MOST_HELD_ASIDE)
        elif needs_dev and not dev:
            held = _hold_out(stored[-1], own.written, request)
            dev = held if direction == main else flipped(held)
        elif part.general and not general_dev:
            held = general_dev = _hold_out(stored[-1], own.written, request)
        report.dropped["held-out"] += len(held)
    if needs_dev and not dev:
        raise UsageError(f"no corpus has {'-'.join(main)} pairs to validate on; give --dev, or name a corpus's pair")
    directions = request.directions([part.part for part in stored])
    sets = {"in-dev": [*dev, *general_dev, *chain(*others.values())], "in-test": list(request.excluded)}
    without = WithoutWholePairs(sets, bool(directions)) if request.legacy else WithoutHeldOut(sets)
    kept = [_remove(without, part, report, bool(request.dev)) for part in stored]
    report.dropped["in-dev"] -= report.dropped["held-out"]
    report.dropped, report.details["dev_pairs"] = +report.dropped, len(dev)
    balanced = [replace(p, weight=p.weight * kept[0].size / p.size) if p.part.balanced else p for p in kept]
    report.settings["weights"] = [part.weight for part in balanced]
    return Data(balanced, dev, general_dev, report, directions, others)


def flipped(pairs: Sequence[Pair]) -> list[Pair]:
    return [(target, source) for source, target in pairs]


def read_dev(request: Request, source: Source, report: Report) -> list[Pair]:
    """A dev set, without the pairs that have more words than the model takes subwords."""
    pairs = read_pairs(source, report.notes)
    if request.check_columns:
        check_column_order(source.name, pairs, request.languages)
    short = _short(pairs, request)
    count_long_dev(report, len(pairs) - len(short))
    return short


def count_long_dev(report: Report, count: int) -> None:
    if count:
        report.details["dev_too_long"] = report.details.get("dev_too_long", 0) + count
        report.notes.append(f"dev pairs that are longer than max_length, and so are not scored: {count:,}")


def _short(pairs: list[Pair], request: Request) -> list[Pair]:
    """If every pair is long, all stay: the limit is then at fault, which is reported once subwords are known."""
    if request.legacy:
        return pairs
    limit = request.max_length
    return [pair for pair in pairs if all(len(side.split()) <= limit for side in pair)] or pairs


def read_pairs(source: Source, notes: list[str]) -> list[Pair]:
    """A dev or test set; a note counts the lines that it has to leave out."""
    pairs, lines = list[Pair](), 0
    for block in source.blocks():
        require_pairs(block.columns, f"scoring on {source.name}")
        lines += len(block)
        for index, (first, second) in enumerate(_pairs(block)):
            if block.widths[index] > block.columns or (block.widths[index] < 2 and first.strip()):
                raise DataError(f"{block.place(index)}: not {block.columns} columns; mend the tabs of this dev pair")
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


class _Chain(Source):
    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(*sources[0].files)
        self._sources = sources

    def unchecked_blocks(self) -> Iterator[Block]:
        for source in self._sources:
            yield from source.unchecked_blocks()


@dataclass
class _Usable(Filter):
    """Keeps the two sides of each record that has them, turned and tagged as its corpus asks."""

    part: Part
    columns: int
    needs_ids: bool  # else a pair without a document id is trained on without context

    def start(self, columns: int) -> None:
        require_pairs(columns, f"training on {self.part.source.name}")
        if self.needs_ids and columns < self.columns:
            raise DataError(f"--history needs a document id in column 3, and {self.part.source.name} has two columns")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_lone_sources(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")  # a stray tab would shift the sides
        turned = untagged(block) if self.part.reverse else block  # a tag must not become target text
        pairs = [(source.strip(), target.strip()) for source, target in _pairs(turned)]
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


def _remove(without: WithoutHeldOut, part: Stored, report: Report, given: bool) -> Stored:
    kept = replace(part, file=part.file.with_stem(part.file.stem.replace("usable", "train")))
    result = run(without, part.source, kept.file)
    part.file.unlink()
    if not result.written:
        option = "--test" if result.dropped["in-test"] else "--dev"
        remedy = f"give a {option} that is not the training data" if given or option == "--test" else "give more pairs"
        name = part.part.source.name
        raise NoPairsError(f"no pair of {name} is left to train on once dev and test pairs are removed; {remedy}")
    report.written -= result.dropped.total()
    report.dropped += result.dropped
    report.warnings += result.warnings
    return kept


def _cut_down(part: Stored, pairs: int, report: Report, seed: int) -> None:
    lines = sample(part.source.blocks(), part.part.limit or pairs, seed)
    with errors_named(part.file):
        part.file.write_bytes(b"".join(lines))
    report.written -= pairs - len(lines)
    report.dropped["not-sampled"] += pairs - len(lines)


def _pairs(block: Block) -> Iterator[Pair]:
    return zip(block.texts(0), block.texts(1), strict=True)


def _hold_out(part: Stored, pairs: int, request: Request, most: int = MOST_HELD_OUT) -> list[Pair]:
    """A sample to validate on. It has no test sentence, since the dev set chooses the model."""
    count = min(most, max(1, round(HELD_OUT_SHARE * pairs)))
    blocks: Iterable[Block] = part.source.blocks()
    if request.excluded and not request.legacy:
        without_test = WithoutHeldOut({"in-test": request.excluded})
        blocks = (Block(survivors(*done), part.columns) for done in outcomes(without_test, part.source, Report()))
    lines = sample((block for block in blocks if block.data), count, request.seed)
    if not lines:
        name = part.part.source.name
        raise NoPairsError(f"no pair of {name} is left once test pairs are removed; give a --test that is not in it")
    return _short(list(_pairs(untagged(Block(b"".join(lines), part.columns)))), request)
