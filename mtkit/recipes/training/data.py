"""The input as training pairs and dev sets. Memory does not grow with the input."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, UsageError
from mtkit.filters.shape import require_pairs
from mtkit.models.config import Settings
from mtkit.recipes.training.capitals import RestoreCapitals
from mtkit.recipes.training.column_order import check_column_order
from mtkit.recipes.training.copies import CorpusCopy, UsablePairs, Written, write
from mtkit.recipes.training.overlap import WithoutHeldOut, WithoutWholePairs
from mtkit.recipes.training.request import Request
from mtkit.recipes.training.target_style import TargetStyle
from mtkit.streams import Block, Filter, Report, Source
from mtkit.streams.files import errors_named
from mtkit.text.preprocessor import Direction, untagged

HELD_OUT_SHARE = 0.03
MAX_HELD_OUT = 1000
DISTINCT_PER_HELD_OUT = 5  # at least; a corpus of mostly duplicates would otherwise be held out whole
MAX_OTHER_DEV = 300  # pairs held out of each further language pair; they are scored only once

Pair = tuple[str, str]


class NoPairsError(DataError):
    """Nothing is left to train on."""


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

    def by_direction(self) -> dict[Direction, list[CorpusCopy]]:
        named = dict.fromkeys(part.direction for part in self.parts)
        return {name: [part for part in self.parts if part.direction == name] for name in named}

    def hashes(self) -> dict[str, Any]:
        parts: list[dict[str, Any]] = [{"pairs": part.sha256, "weight": part.weight} for part in self.parts]
        if self.directions:
            for hashed, part in zip(parts, self.parts, strict=True):
                hashed |= {"direction": list(part.direction), "turned": part.both_directions}
        dev = hashlib.sha256(ascii((self.dev, self.general_dev)).encode())
        return {"train": parts, "dev": dev.hexdigest()}


def read(request: Request, scratch: Path, progress: Callable[[str], None], needs_dev: bool = True) -> TrainingData:
    """Copy the usable pairs that are not dev pairs into `scratch`, since a pipe can be read only once.

    That takes one pass. Pairs that are held out are known only at its end, so removing them takes a second one.
    """
    if not request.parts:
        raise UsageError("there are no pairs to train on; name a file")
    report = Report()
    main = request.direction()
    dev = read_dev(request, request.dev, report) if request.dev else []
    general_dev = read_dev(request, request.general_dev, report) if request.general_dev else []
    other_devs: dict[Direction, list[Pair]] = {}
    given = {"in-dev": [*dev, *general_dev], "in-test": list(request.excluded)}
    without_given = WithoutHeldOut({} if request.legacy else given)
    style = _target_style(request, dev)
    all_held_out: list[Pair] = []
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
        own_style = style if _is_like_dev(copy, request) else TargetStyle()
        written = _copy_usable(copy, without_given, own_style, request, report, progress)
        if not written.counts.written:
            continue
        copies.append(replace(copy, sha256=written.sha256))
        held_out = []
        if set(copy.direction) != set(main):
            if not {copy.direction, copy.direction[::-1]} & other_devs.keys():
                held_out = other_devs[copy.direction] = _hold_out(copy, written, request, MAX_OTHER_DEV)
        elif needs_dev and not dev:
            held_out = _hold_out(copy, written, request)
            dev = held_out if copy.direction == main else flipped(held_out)
        elif part.general and not general_dev:
            held_out = general_dev = _hold_out(copy, written, request)
        all_held_out += held_out
    if needs_dev and not dev:
        raise UsageError(f"no corpus has {'-'.join(main)} pairs to validate on; give --dev, or name a corpus's pair")
    directions = request.directions([copy.part for copy in copies])
    without: WithoutHeldOut | None = None
    if request.legacy:
        all_dev = [*dev, *general_dev, *chain(*other_devs.values())]
        without = WithoutWholePairs(given | {"in-dev": all_dev}, bool(directions))
    elif all_held_out:
        without = WithoutHeldOut({"in-dev": all_held_out})
    if without:
        copies = [_remove_overlap(without, copy, request, report, progress) for copy in copies]
    report.notes += style.notes(report)
    if not request.legacy and request.settings.get("restore_capitals", Settings.restore_capitals):
        copies, dev = _with_capitals(copies, dev, request, report, progress)
    report.dropped["held-out"] = len(all_held_out)
    report.dropped["in-dev"] -= len(all_held_out)
    report.dropped = +report.dropped  # without the reasons whose count is zero
    report.details["dev_pairs"] = len(dev)
    for index, copy in enumerate(copies):
        if copy.part.balanced:
            copies[index] = replace(copy, weight=copy.weight * copies[0].size / copy.size)
    report.settings["weights"] = [copy.weight for copy in copies]
    return TrainingData(copies, dev, general_dev, report, directions, other_devs)


def _is_like_dev(copy: CorpusCopy, request: Request) -> bool:
    return copy.direction == request.direction() and not copy.part.general


def _with_capitals(
    copies: list[CorpusCopy], dev: list[Pair], request: Request, report: Report, progress: Callable[[str], None]
) -> tuple[list[CorpusCopy], list[Pair]]:
    """Dev pairs that were held out of the corpus are repaired with it."""
    own = [copy for copy in copies if _is_like_dev(copy, request)]
    step = RestoreCapitals.learn(own, dev if request.dev else [])
    if not step:
        return copies, dev
    restored = {}
    for copy in own:
        restored[copy.file], counts = _filtered(step, copy, "cased", request, progress, "checked for capitals")
        report.repaired += counts.repaired
    report.notes.append(
        f"{report.repaired['capitals']:,} pairs got capitals, as a part of the corpus is in lower case; "
        "--set restore_capitals=false keeps them as they are"
    )
    return [restored.get(copy.file, copy) for copy in copies], dev if request.dev else list(map(step.restore, dev))


def _target_style(request: Request, dev: Sequence[Pair]) -> TargetStyle:
    if request.legacy or not request.settings.get("match_quotes", Settings.match_quotes):
        return TargetStyle()
    return TargetStyle.of([target for _, target in dev])


def _copy_usable(
    copy: CorpusCopy,
    without: WithoutHeldOut,
    style: TargetStyle,
    request: Request,
    report: Report,
    progress: Callable[[str], None],
) -> Written:
    """Write the copy's file. Only an empty standard input may have no usable pair."""
    part = copy.part
    needs_ids = bool(request.settings.get("history"))
    written = write(
        UsablePairs(part, copy.columns, needs_ids, without, request.seed, style),
        part.source,
        copy.file,
        workers=request.settings.get("threads"),
        progress=lambda counts: progress(f"{counts.read:,} pairs read"),
        sample_size=part.limit or DISTINCT_PER_HELD_OUT * MAX_HELD_OUT,
    )
    counts = written.counts
    if not counts.read and part.source.files == ("-",) and len(request.parts) > 1:
        report.notes.append("standard input was empty, so only the named corpora are trained on")
        return written
    if not _usable_count(counts):
        problem = f"{part.source.name} has no usable pair ({counts.summary()[0]})"
        raise NoPairsError(f"{problem}; give source TAB target on each line")
    _require_pairs_left(copy, counts, request)
    if request.check_columns:
        first_block = untagged(next(copy.source.blocks()))
        check_column_order(part.source.name, first_block.records(), copy.direction)
    report.add(counts)
    if part.limit and counts.written > part.limit:
        return _keep_only_sample(copy, written, report)
    return written


def _usable_count(counts: Report) -> int:
    return counts.written + counts.dropped["in-dev"] + counts.dropped["in-test"]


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


def _remove_overlap(
    without: WithoutHeldOut, copy: CorpusCopy, request: Request, report: Report, progress: Callable[[str], None]
) -> CorpusCopy:
    copy, counts = _filtered(without, copy, "train", request, progress, "compared with the dev set")
    _require_pairs_left(copy, counts, request)
    report.written -= counts.dropped.total()
    report.dropped += counts.dropped
    report.warnings += counts.warnings
    return copy


def _filtered(
    step: Filter, copy: CorpusCopy, prefix: str, request: Request, progress: Callable[[str], None], action: str
) -> tuple[CorpusCopy, Report]:
    """A new copy, whose file name has this prefix, in place of the old one."""
    file = copy.file.with_stem(f"{prefix}-{copy.file.stem}")
    counts, sha256, _ = write(
        step,
        copy.source,
        file,
        workers=request.settings.get("threads"),
        progress=lambda counts: progress(f"{counts.read:,} pairs {action}"),
    )
    copy.file.unlink()
    return replace(copy, file=file, sha256=sha256), counts


def _require_pairs_left(copy: CorpusCopy, counts: Report, request: Request) -> None:
    if counts.written:
        return
    option = "--test" if counts.dropped["in-test"] else "--dev"
    remedy = "give more pairs that differ from each other"
    if request.dev or option == "--test":
        remedy = f"give a {option} that is not the training data"
    name = copy.part.source.name
    raise NoPairsError(f"no pair of {name} is left to train on once dev and test pairs are removed; {remedy}")


def _keep_only_sample(copy: CorpusCopy, written: Written, report: Report) -> Written:
    with errors_named(copy.file):
        copy.file.write_bytes(b"".join(written.sample))
    left_out = written.counts.written - len(written.sample)
    report.written -= left_out
    report.dropped["not-sampled"] += left_out
    return written._replace(sha256=file_hash(copy.file))


def _pairs(block: Block) -> Iterator[Pair]:
    return zip(block.texts(0), block.texts(1), strict=True)


def _hold_out(copy: CorpusCopy, written: Written, request: Request, max_count: int = MAX_HELD_OUT) -> list[Pair]:
    """A sample to validate on. Test sentences have already left the copy, which matters as dev chooses the model."""
    count = min(max_count, round(HELD_OUT_SHARE * _usable_count(written.counts)))
    if not request.legacy:
        count = min(count, len(written.sample) // DISTINCT_PER_HELD_OUT)
    block = Block(b"".join(written.sample[: max(1, count)]), copy.columns)
    return _without_long(list(_pairs(untagged(block))), request)
