"""A translation memory: exact, adapted and fuzzy matches from an inverted index.

The index is one sorted array. Each item holds a 32-bit hash of a feature, and below it the rank of a pair that has
the feature. Pairs are ranked by their number of words, so those of a suitable length are a slice of each posting list.
"""

import math
from array import array
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from xxhash import xxh3_64_intdigest

from mtkit.streams import ShippedFiles
from mtkit.streams.files import FilePath
from mtkit.terminology.adapting import NUMBER_WORD, SPAN_WORD, adapted, keeps_format, normalized, template_and_words
from mtkit.terminology.store import PairTable, description_of, mapped
from mtkit.terminology.words import similarity

MIN_SIMILARITY = 0.75  # as in translators' tools
MAX_FUZZY_SCORE = 0.99  # of a source with the same words, but in another case or with other punctuation
MAX_POSTINGS = 12_000  # read for one look-up, from the lists of its rarest words
MAX_CANDIDATES = 32  # compared word by word
MAX_WORDS = 1000  # a longer source is matched only exactly or by adapting

EXACT, ADAPTED, NO_MATCH = "exact", "adapted", "none"
_FUZZY_BANDS = {"95-99": 0.95, "85-94": 0.85, "75-84": 0.75}
BANDS = (EXACT, ADAPTED, *_FUZZY_BANDS, NO_MATCH)

_SHIFT = np.uint64(32)


class Match(NamedTuple):
    source: str  # as the memory has it
    target: str  # as the memory has it, unless the match is adapted
    score: float  # word edit similarity
    band: str

    @property
    def is_fuzzy(self) -> bool:
        return self.band not in (EXACT, ADAPTED)


class Memory:
    def __init__(self, folder: FilePath) -> None:
        """`folder` holds a PairTable and the files of `write_index`."""
        self._folder = folder = Path(folder)
        self.languages = description_of(folder).languages
        self._pairs = PairTable(folder)
        self._index = mapped(folder / "index.bin", np.uint64)
        self._rows = mapped(folder / "rows.bin", np.int64)  # by rank, as are the next two
        self._lengths = mapped(folder / "lengths.bin", np.int64)
        self._starts = mapped(folder / "starts.bin", np.int64)
        self._words = mapped(folder / "words.bin", np.uint32).data

    def __len__(self) -> int:
        """The number of distinct sources."""
        return len(self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, (ShippedFiles(self._folder),)

    def find(self, text: str, patterns: tuple[str, ...] = ()) -> Match | None:
        """The best match. A translation that lacks a placeholder or a tag of its source is only a fuzzy match."""
        source = normalized(text)
        for old_source, target in self._with_feature(_source_feature(source)):
            if normalized(old_source) == source and keeps_format(source, target, patterns):
                return Match(old_source, target, 1.0, EXACT)
        template, words = template_and_words(source)
        if {SPAN_WORD, NUMBER_WORD}.issuperset(words):  # there is nothing to translate
            return None
        for old_source, old_target in self._with_feature(_template_feature(template)) if template != source else ():
            if template_and_words(normalized(old_source))[0] == template:
                new = adapted(normalized(old_source), old_target, source)
                if new and keeps_format(source, new, patterns):
                    return Match(old_source, new, 1.0, ADAPTED)
        return self._fuzzy(source, list(map(_word_feature, words))) if len(words) <= MAX_WORDS else None

    def _with_feature(self, feature: int) -> Iterable[tuple[str, str]]:
        """The latest pairs that have it."""
        start, end = self._index.searchsorted(np.array([feature << 32, feature << 32 | 0xFFFFFFFF], np.uint64))
        ranks = self._index[max(start, end - MAX_CANDIDATES) : end].astype(np.uint32)[::-1]
        return map(self._pairs.__getitem__, self._rows[ranks].tolist())

    def _fuzzy(self, source: str, words: list[int]) -> Match | None:
        ranks = self._candidates(words)
        starts, lengths = self._starts[ranks].tolist(), self._lengths[ranks].tolist()
        scores = [similarity(words, self._words[at : at + n].tolist()) for at, n in zip(starts, lengths, strict=True)]
        score = max(scores, default=0.0)
        if score < MIN_SIMILARITY:
            return None
        rows = [row for row, own in zip(self._rows[ranks].tolist(), scores, strict=True) if own == score]
        # Of equally good matches: that with the most similar characters, and then the latest.
        row = max(rows, key=lambda row: (similarity(source, self._pairs[row][0]), row))
        band = next(band for band, lowest in _FUZZY_BANDS.items() if score >= lowest)
        return Match(*self._pairs[row], min(score, MAX_FUZZY_SCORE), band)

    def _candidates(self, words: list[int]) -> np.ndarray:
        """The ranks of the pairs of a suitable length that share the most rare words."""
        length = len(words)
        limits = self._lengths.searchsorted([math.ceil(length * MIN_SIMILARITY), int(length / MIN_SIMILARITY) + 1])
        features = np.array(sorted(set(words)), np.uint64) << _SHIFT
        slices = self._index.searchsorted(features[:, None] + limits.astype(np.uint64)).tolist()
        postings, room = [self._index[:0]], MAX_POSTINGS
        for start, end in sorted(slices, key=lambda bounds: bounds[1] - bounds[0]):
            if end - start > room and room < MAX_POSTINGS:
                break
            postings.append(self._index[start : min(end, start + room)])
            room -= len(postings[-1])
        ranks, counts = np.unique(np.concatenate(postings, dtype=np.uint32, casting="unsafe"), return_counts=True)
        if len(ranks) > MAX_CANDIDATES:
            shared = counts >= min(2, np.partition(counts, -MAX_CANDIDATES)[-MAX_CANDIDATES])
            ranks, counts = ranks[shared], counts[shared]
            overlap = counts - np.maximum(0, self._lengths[ranks] - length) / 2
            ranks = ranks[np.argsort(-overlap, kind="stable")[:MAX_CANDIDATES]]
        return ranks


def write_index(folder: Path) -> None:
    """Index the PairTable in this folder."""
    pairs = PairTable(folder)
    rows = _chosen_rows(pairs)
    words, lengths, sources, templates = array("I"), array("q"), array("I"), array("I")
    for row in rows.data:
        source = normalized(pairs[row][0])
        template, own = template_and_words(source)
        words.extend(map(_word_feature, own))
        lengths.append(len(own))
        sources.append(_source_feature(source))
        templates.append(_template_feature(template))
    words.append(0)  # an empty file cannot be mapped
    counts = np.asarray(lengths)
    order = np.argsort(counts, kind="stable")
    ranks = np.argsort(order).astype(np.uint32)
    index = np.concatenate([np.asarray(words)[:-1], sources, templates], dtype=np.uint64)
    index <<= _SHIFT
    index |= np.concatenate([np.repeat(ranks, counts), ranks, ranks])
    index.sort()
    arrays = {
        "index": index[np.append(True, index[1:] != index[:-1])],
        "rows": rows[order],
        "lengths": counts[order],
        "starts": (counts.cumsum() - counts)[order],
        "words": np.asarray(words),
    }
    for name, values in arrays.items():
        (folder / f"{name}.bin").write_bytes(values.data)


def _chosen_rows(pairs: PairTable) -> np.ndarray:
    """One pair for each source: of the translations that keep its format, the most frequent, and then the latest."""
    hashes = (xxh3_64_intdigest(normalized(side).encode()) for pair in pairs for side in pair)
    sources, targets = np.fromiter(hashes, np.uint64, 2 * len(pairs)).reshape(-1, 2).T
    order = np.lexsort((targets, sources))
    is_last = np.append((np.diff(sources[order]) != 0) | (np.diff(targets[order]) != 0), True)
    rows, counts = order[is_last], np.diff(np.flatnonzero(is_last), prepend=-1)
    sources = sources[rows]
    has_rival = np.append(np.diff(sources) == 0, False)
    is_sound = np.ones(len(rows), bool)
    for index in np.flatnonzero(has_rival | np.roll(has_rival, 1)).tolist():
        is_sound[index] = keeps_format(*pairs[rows[index]])
    order = np.lexsort((rows, counts, is_sound, sources))
    return np.sort(rows[order][np.append(np.diff(sources[order]) != 0, True)])


@lru_cache(maxsize=1 << 18)
def _word_feature(word: str) -> int:
    return _hash(word)


def _source_feature(source: str) -> int:
    return _hash(f"\1{source}")


def _template_feature(template: str) -> int:
    return _hash(f"\2{template}")


def _hash(text: str) -> int:
    return crc32(text.encode(errors="replace"))
