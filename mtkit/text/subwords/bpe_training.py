"""Learning subword-nmt's merges.

All occurrences of a pair appear when the later of its two symbols is created, and after that they can only
disappear. So a pair keeps its initial positions, and its count in the heap is an upper bound that
is checked only when the pair comes to the top.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.streams import Block, Report
from mtkit.streams.files import FilePath
from mtkit.text.points import code_points
from mtkit.text.subwords.bpe import BytePairs
from mtkit.text.subwords.counting import NO_TEXT, WordCounter, sides_text
from mtkit.text.subwords.files import save_vocabulary
from mtkit.text.subwords.symbols import END, GAP

_REVERSED = bytes(max(254 - byte, 0) for byte in range(256))


@dataclass(frozen=True)
class BpeTrainer:
    """Repeatedly merges the most frequent pair; of equally frequent pairs, the last in string order."""

    merges: int = 10_000
    min_frequency: int = 2

    def learn(self, blocks: Iterable[Block], vocabularies: Sequence[FilePath] = ()) -> tuple[BytePairs, Report]:
        """A joint model of both sides. `vocabularies` get the counts of its pieces: of all text, or of each side."""
        sides, report = count_words(blocks, max(len(vocabularies), 1))
        model = self.from_counts(*sides)
        for path, words in zip(vocabularies, sides, strict=False):
            save_vocabulary(path, _count_pieces(model, words))
        count = len(model.merges)
        report.settings = asdict(self)
        report.details = {"merges": count}
        short = f"; {self.merges:,} were asked for, but no other pair occurs {self.min_frequency:,} times"
        report.notes.append(f"learnt {count:,} merges{short if count < self.merges else ''}")
        return model, report

    def from_counts(self, *counts: Mapping[str, int]) -> BytePairs:
        words: Counter[str] = Counter()
        for part in counts:
            words.update(part)
        if not words:
            raise DataError(NO_TEXT)
        return BytePairs(list(islice(_Learner(words, self.min_frequency).merges(), self.merges)))


def count_words(blocks: Iterable[Block], parts: int = 1) -> tuple[list[dict[str, int]], Report]:
    """The word counts of both sides together, or of each side if `parts` is 2."""
    counters, report = [WordCounter() for _ in range(parts)], Report()
    for block in blocks:
        if parts > block.sides:
            raise UsageError("there are more vocabularies than sides; name one file, or one for each side")
        for side, counter in enumerate(counters):
            counter.add(b" ".join(block.cells(side)) if parts > 1 else sides_text(block))
        report.read = report.written = report.read + len(block)
    return [counter.counts() for counter in counters], report


def _count_pieces(model: BytePairs, words: Mapping[str, int]) -> Counter[str]:
    pieces: Counter[str] = Counter()
    for encoded, count in zip(model.encode_lines(list(words)), words.values(), strict=True):
        for piece in encoded.split(" "):
            pieces[piece] += count
    return pieces


class _Learner:
    def __init__(self, words: Mapping[str, int], min_frequency: int) -> None:
        self.min_frequency = min_frequency
        self.names = [""]
        self.order = [b""]  # sort keys that reverse the order of the names, since it is a min-heap
        self.heap: list[tuple] = []
        # All word types in a row, with a gap around each, as a doubly linked list.
        points = code_points(" ".join(["", *words, ""])).astype(np.int64)
        gaps = points == ord(" ")
        keys = np.where(gaps, -1, 2 * points + np.roll(gaps, -1))
        alphabet, self.symbols = np.unique(keys, return_inverse=True)
        for key in alphabet[1:].tolist():
            self._add_symbol(chr(key // 2) + (END if key % 2 else ""))
        self.weights = np.array([0, *words.values(), 0], np.int64)[np.cumsum(gaps)]
        self.before = np.arange(-1, len(points) - 1)
        self.after = self.before + 2
        self._enqueue(np.flatnonzero(~gaps))

    def merges(self) -> Iterator[tuple[str, str]]:
        while self.heap:
            bound, left_order, right_order, left, right, positions = heapq.heappop(self.heap)
            positions = positions[self.symbols[positions] == left]
            positions = positions[self.symbols[self.after[positions]] == right]
            count = int(self.weights[positions].sum())
            if count == -bound:
                yield self.names[left], self.names[right]
                self._merge(left, right, positions)
            elif count >= self.min_frequency:
                heapq.heappush(self.heap, (-count, left_order, right_order, left, right, positions))

    def _add_symbol(self, name: str) -> int:
        self.names.append(name)
        self.order.append(name.encode().translate(_REVERSED) + b"\xff")
        return len(self.names) - 1

    def _merge(self, left: int, right: int, positions: np.ndarray) -> None:
        if left == right:
            positions = self._without_overlaps(np.sort(positions))
        merged = self._add_symbol(self.names[left] + self.names[right])
        absorbed = self.after[positions]
        following = self.after[absorbed]
        self.symbols[positions] = merged
        self.symbols[absorbed] = GAP
        self.after[positions] = following
        self.before[following] = positions
        previous = self.before[positions]
        self._enqueue(np.concatenate([previous[self.symbols[previous] != merged], positions]))

    def _without_overlaps(self, positions: np.ndarray) -> np.ndarray:
        """Every second position of a run such as `a a a a`, from its left."""
        index = np.arange(len(positions))
        continues = np.append(False, self.after[positions[:-1]] == positions[1:])
        run_start = np.maximum.accumulate(np.where(continues, 0, index))
        return positions[(index - run_start) % 2 == 0]

    def _enqueue(self, positions: np.ndarray) -> None:
        """Put the new pairs that start at these positions on the heap."""
        if not len(positions):
            return
        keys = self.symbols[positions] << 32 | self.symbols[self.after[positions]]
        order = keys.argsort()
        keys, positions = keys[order], positions[order]
        edges = np.concatenate([(True,), keys[1:] != keys[:-1], (True,)]).nonzero()[0]
        starts = edges[:-1]
        counts = np.add.reduceat(self.weights[positions], starts)
        for key, count, start, end in zip(
            keys[starts].tolist(), counts.tolist(), starts.tolist(), edges[1:].tolist(), strict=True
        ):
            left, right = key >> 32, key & 0xFFFFFFFF
            if count >= self.min_frequency and left != GAP and right != GAP:
                entry = (-count, self.order[left], self.order[right], left, right, positions[start:end])
                heapq.heappush(self.heap, entry)
