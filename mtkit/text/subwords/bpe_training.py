"""Learning subword-nmt's merges.

Every occurrence of a pair appears when the later of its two symbols is made, and after that occurrences only
vanish. So a pair keeps the positions that it was born with, and its count in the heap is an upper bound that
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
    """Merges the commonest pair again and again; of equally common pairs, the last in string order."""

    merges: int = 10_000
    min_frequency: int = 2

    def learn(self, blocks: Iterable[Block], vocabularies: Sequence[FilePath] = ()) -> tuple[BytePairs, Report]:
        """A joint model of both sides. `vocabularies` get the counts of its pieces: of all text, or of each side."""
        sides, report = count_words(blocks, max(len(vocabularies), 1))
        model = self.from_counts(*sides)
        for path, words in zip(vocabularies, sides, strict=False):
            save_vocabulary(path, _count_pieces(model, words))
        made = len(model.merges)
        report.settings, report.details = asdict(self), {"merges": made}
        short = f"; {self.merges:,} were asked for, but no other pair occurs {self.min_frequency:,} times"
        report.notes.append(f"learnt {made:,} merges{short if made < self.merges else ''}")
        return model, report

    def from_counts(self, *counts: Mapping[str, int]) -> BytePairs:
        words: Counter[str] = Counter()
        for part in counts:
            words.update(part)
        if not words:
            raise DataError(NO_TEXT)
        return BytePairs(list(islice(_Learner(words, self.min_frequency).merges(), self.merges)))


def count_words(blocks: Iterable[Block], parts: int = 1) -> tuple[list[dict[str, int]], Report]:
    """The word counts of both sides together, or in two parts, of each."""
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
        self.order = [b""]  # sorts the names backwards, since the heap gives its least
        self.heap: list[tuple] = []
        # All word types in a row, with a gap around each, as a doubly linked list.
        points = code_points(" ".join(["", *words, ""])).astype(np.int64)
        gaps = points == ord(" ")
        keys = np.where(gaps, -1, 2 * points + np.roll(gaps, -1))
        alphabet, self.symbols = np.unique(keys, return_inverse=True)
        for key in alphabet[1:].tolist():
            self._name(chr(key // 2) + END * (key % 2))
        self.weights = np.array([0, *words.values(), 0], np.int64)[np.cumsum(gaps)]
        self.before = np.arange(-1, len(points) - 1)
        self.after = self.before + 2
        self._offer(np.flatnonzero(~gaps))

    def merges(self) -> Iterator[tuple[str, str]]:
        while self.heap:
            bound, left_order, right_order, left, right, places = heapq.heappop(self.heap)
            places = places[self.symbols[places] == left]
            places = places[self.symbols[self.after[places]] == right]
            count = int(self.weights[places].sum())
            if count == -bound:
                yield self.names[left], self.names[right]
                self._merge(left, right, places)
            elif count >= self.min_frequency:
                heapq.heappush(self.heap, (-count, left_order, right_order, left, right, places))

    def _name(self, name: str) -> int:
        self.names.append(name)
        self.order.append(name.encode().translate(_REVERSED) + b"\xff")
        return len(self.names) - 1

    def _merge(self, left: int, right: int, places: np.ndarray) -> None:
        if left == right:
            places = self._without_overlaps(np.sort(places))
        merged = self._name(self.names[left] + self.names[right])
        absorbed = self.after[places]
        following = self.after[absorbed]
        self.symbols[places] = merged
        self.symbols[absorbed] = GAP
        self.after[places] = following
        self.before[following] = places
        previous = self.before[places]
        self._offer(np.concatenate([previous[self.symbols[previous] != merged], places]))

    def _without_overlaps(self, places: np.ndarray) -> np.ndarray:
        """Every other place of a run such as `a a a a`, from its left."""
        index = np.arange(len(places))
        continues = np.append(False, self.after[places[:-1]] == places[1:])
        run_start = np.maximum.accumulate(np.where(continues, 0, index))
        return places[(index - run_start) % 2 == 0]

    def _offer(self, places: np.ndarray) -> None:
        """Put the new pairs that start at these places on the heap."""
        if not len(places):
            return
        keys = self.symbols[places] << 32 | self.symbols[self.after[places]]
        order = keys.argsort()
        keys, places = keys[order], places[order]
        edges = np.concatenate([(True,), keys[1:] != keys[:-1], (True,)]).nonzero()[0]
        starts = edges[:-1]
        counts = np.add.reduceat(self.weights[places], starts)
        for key, count, start, end in zip(
            keys[starts].tolist(), counts.tolist(), starts.tolist(), edges[1:].tolist(), strict=True
        ):
            left, right = key >> 32, key & 0xFFFFFFFF
            if count >= self.min_frequency and left != GAP and right != GAP:
                entry = (-count, self.order[left], self.order[right], left, right, places[start:end])
                heapq.heappush(self.heap, entry)
