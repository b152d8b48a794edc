"""The input as training pairs and a dev set, and then as subword ids. Memory does not grow with the input."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mtkit.backends.corpus import append, flatten
from mtkit.backends.settings import Settings
from mtkit.errors import DataError
from mtkit.filters.clean import Clean
from mtkit.filters.keys import keys_of, spaceless
from mtkit.filters.shape import drop_lone_sources, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source, ordered_map, run
from mtkit.streams.files import atomic, blaming
from mtkit.streams.shuffle import scramble
from mtkit.text.preprocessor import Preprocessor

HELD_OUT_SHARE, MOST_HELD_OUT = 0.03, 1000
BLOCK_BYTES = 1 << 20  # as lists of subwords, a block takes some thirty times its size

Pair = tuple[str, str]


@dataclass(frozen=True)
class Data:
    file: Path  # the training pairs
    dev: list[Pair]
    report: Report

    @property
    def pairs(self) -> Source:
        return Source(self.file, columns=2, encoding="utf-8", block_bytes=BLOCK_BYTES)

    def hashes(self) -> dict[str, str]:
        with self.file.open("rb") as file:
            train = hashlib.file_digest(file, "sha256")
        dev = hashlib.sha256("".join(f"{source}\t{target}\n" for source, target in self.dev).encode())
        return {"train": train.hexdigest(), "dev": dev.hexdigest()}


def read(source: Source, dev: Source | None, seed: int, scratch: Path, progress: Callable[[str], None]) -> Data:
    """Copy the usable pairs that are not dev pairs into `scratch`, since a pipe can be read only once."""
    pairs = _read_dev(dev) if dev else []
    usable, kept = scratch / "usable.tsv", scratch / "train.tsv"
    report = run(_Usable(), source, usable, progress=lambda so_far: progress(f"{so_far.read:,} pairs read"))
    if not report.written:
        raise DataError(
            f"{source.name} has no usable pair ({report.summary()[0]}); give source TAB target on each line"
        )
    copy = Source(usable, columns=2, encoding="utf-8")
    if not dev:
        pairs = _hold_out(copy, min(MOST_HELD_OUT, max(1, round(HELD_OUT_SHARE * report.written))), seed)
    second = run(_Without(pairs), copy, kept)
    usable.unlink()
    if not second.written:
        remedy = "give a --dev that is not the training data" if dev else "give more pairs"
        raise DataError(f"no pair of {source.name} is left to train on once the dev pairs are removed; {remedy}")
    held = 0 if dev else len(pairs)
    report.written = second.written
    report.dropped += Counter({"held-out": held, "in-dev": second.dropped.total() - held})
    report.details["dev_pairs"] = len(pairs)
    return Data(kept, pairs, report)


def encode(
    data: Data, preprocessor: Preprocessor, settings: Settings, folder: Path, progress: Callable[[str], None]
) -> None:
    """Write the pairs that are not too long as the corpus in `folder`."""
    done = kept = 0
    work = partial(_encoded, preprocessor, settings)
    with atomic(folder) as draft, blaming(folder):
        for block, (ids, text) in ordered_map(work, data.pairs.blocks(), settings.threads):
            append(draft, *ids)
            if text:
                append(draft / "text", *text)
            done, kept = done + len(block), kept + len(ids[1])
            progress(f"{done:,} pairs encoded")
        if not kept:
            raise DataError(
                f"every pair has a side of over {settings.max_length} subwords; "
                "give one sentence on each line, or raise max_length with --set"
            )


def _encoded(preprocessor: Preprocessor, settings: Settings, block: Block) -> tuple[tuple[np.ndarray, ...], ...]:
    sources, targets = (preprocessor.ids(block.texts(side), side) for side in (0, 1))
    fit = [index for index in range(len(block)) if max(len(sources[index]), len(targets[index])) <= settings.max_length]
    ids = flatten([(sources[index], targets[index]) for index in fit])
    if not settings.subword_dropout:
        return ids, ()
    cells = list(zip(block.cells(0), block.cells(1), strict=True))
    return ids, flatten([cells[index] for index in fit], np.uint8)


class _Usable(Filter):
    """Keeps the two sides of each record that has them."""

    def start(self, columns: int) -> None:
        require_pairs(columns, "training")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_lone_sources(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")  # a stray tab would shift the sides
        pairs = [(source.strip(), target.strip()) for source, target in _pairs(block)]
        outcome.drop([index for index, pair in enumerate(pairs) if not all(pair)], "empty")
        outcome.data = "".join([f"{source}\t{target}\n" for source, target in pairs]).encode()


class _Without(Filter):
    """Drops the dev pairs, as they are and as `clean` would leave them: the corpus may be either."""

    def __init__(self, dev: list[Pair]) -> None:
        forms = [form for block in Source.of(dev).blocks() for form in (block, Clean().repaired(block))]
        self._keys = np.concatenate([_keys(form) for form in forms])

    def work(self, block: Block, outcome: Outcome) -> None:
        outcome.drop(np.isin(_keys(block), self._keys), "in-dev")


def _pairs(block: Block) -> Iterator[Pair]:
    return zip(block.texts(0), block.texts(1), strict=True)


def _keys(block: Block) -> np.ndarray:
    """A hash of each pair, in which spacing does not count."""
    return keys_of(spaceless(block).lines())["high"]


def _read_dev(dev: Source) -> list[Pair]:
    pairs: list[Pair] = []
    for block in dev.blocks():
        require_pairs(block.columns, f"--dev {dev.name}")
        for index, (source, target) in enumerate(_pairs(block)):
            if block.widths[index] > block.columns or (block.widths[index] < 2 and source.strip()):
                raise DataError(f"{block.place(index)}: not {block.columns} columns; mend the tabs of this dev pair")
            if source.strip() and target.strip():
                pairs.append((source.strip(), target.strip()))
    if not pairs:
        raise DataError(f"--dev {dev.name} has no pair; fill it, or leave --dev out to have some held out")
    return pairs


def _hold_out(source: Source, count: int, seed: int) -> list[Pair]:
    """Distinct pairs, chosen by their hashes and so evenly from the whole input."""
    best: dict[int, bytes] = {}
    for block in source.blocks():
        ranks, places = np.unique(scramble(_keys(block), seed), return_index=True)
        lines = block.slices(block.bounds[places[:count]], block.bounds[places[:count] + 1])
        best.update(zip(ranks[:count].tolist(), lines, strict=True))
        best = dict(sorted(best.items())[:count])
    return list(_pairs(Block(b"".join(best.values()), 2)))
