"""Lexical evidence for sentence alignment."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.align.band import Band
from mtkit.filters.pairs.dictionary import FOLDS, Dictionary
from mtkit.filters.pairs.words import NUMBER, Words
from mtkit.lexicon.alignment import RaggedIds

MAX_GROUP_SIZE = 3  # sentences of one side in a group
_MAX_PROB = 0.85  # the maximum probability that a word is translated as the dictionary says
_IDENTICAL_LINKS = 1.5  # pseudo-count of links for a word that occurs in both documents
_MIN_ACCIDENT_PROB = 0.03  # the minimum probability that a nearby sentence has a word by accident


class TranslationTable(NamedTuple):
    """Word w has the entries from starts[w] to starts[w + 1]: its translations and their probabilities."""

    starts: np.ndarray
    words: np.ndarray
    probs: np.ndarray  # (folds, entries)
    frequencies: np.ndarray  # of the other side's words


class ParallelText:
    """Both sides' sentences, with each word's two prefixes as ids of one vocabulary."""

    def __init__(self, words: Words, sources: int) -> None:
        self._vocabulary = Dictionary.blank(words)
        ids = self._vocabulary.look_up(words.keys)
        size = len(self._vocabulary.keys)
        cut = words.bounds[sources]
        self.sides = (
            RaggedIds(ids[:cut].ravel(), 2 * words.bounds[: sources + 1], size),
            RaggedIds(ids[cut:].ravel(), 2 * (words.bounds[sources:] - cut), size),
        )
        self._counts = [np.bincount(side.ids, minlength=size) for side in self.sides]
        self._identical_links = _IDENTICAL_LINKS * np.minimum(*self._counts) / np.maximum(*self._counts)
        self._identical_links[ids[words.kinds == NUMBER]] = _IDENTICAL_LINKS

    def translations(self, dictionary: Dictionary | None) -> list[TranslationTable]:
        """The translation table of each side."""
        known = dictionary or self._vocabulary
        identical = np.flatnonzero(self._identical_links)
        dictionary_ids = known.look_up(self._vocabulary.keys)
        counts = known.held_out
        ends, entries = self._entries(known)
        found = []
        for side in range(2):
            own, other = np.append(ends[side], identical), np.append(ends[1 - side], identical)
            links = np.hstack((counts.links[:, entries], np.tile(self._identical_links[identical], (FOLDS, 1))))
            seen = np.zeros((FOLDS, len(dictionary_ids)))
            seen[:, dictionary_ids >= 0] = counts.seen[:, dictionary_ids[dictionary_ids >= 0], side]
            order = np.argsort(own, kind="stable")
            probs = (_MAX_PROB * links / (seen + self._identical_links + 1)[:, own])[:, order]
            starts = np.searchsorted(own[order], np.arange(len(dictionary_ids) + 1))
            frequencies = 2 * self._counts[1 - side] / max(len(self.sides[1 - side].ids), 1)
            found.append(TranslationTable(starts, other[order], np.ascontiguousarray(probs, np.float32), frequencies))
        return found

    def translated(self, dictionary: Dictionary | None) -> RaggedIds:
        """The source, with each word replaced by its reliable translation. That needs links from more than one fold."""
        known = dictionary or self._vocabulary
        source = self.sides[0]
        (sources, targets), entries = self._entries(known)
        links, seen = known.counts.links[:, entries], known.counts.seen.sum(0)
        both = seen[known.sources[entries], 0] + seen[known.counts.targets[entries], 1]
        reliable = np.flatnonzero(((links > 0).sum(0) > 1) & (4 * links.sum(0) > both))
        words, first = np.unique(sources[reliable], return_index=True)
        replacements = np.arange(source.size, dtype=np.int32)
        replacements[words] = targets[reliable[first]]
        return source._replace(ids=replacements[source.ids])

    def _entries(self, dictionary: Dictionary) -> tuple[np.ndarray, np.ndarray]:
        """The entries whose two words are both in these texts: their ids in our vocabulary, and their indices."""
        local_ids = self._vocabulary.look_up(dictionary.keys)
        ends = np.stack((local_ids[dictionary.sources], local_ids[dictionary.counts.targets]))
        entries = np.flatnonzero((ends >= 0).all(0))
        return ends[:, entries], entries


@njit(cache=True, error_model="numpy")
def lexical_log_odds(
    own: RaggedIds, other: RaggedIds, folds: np.ndarray, translations: TranslationTable, band: Band
) -> np.ndarray:
    """For node (i, j): the log odds of the words of sentence i - 1, given the 1, 2 or 3 other sentences before j."""
    odds = np.zeros((band.size, MAX_GROUP_SIZE), np.float32)
    # For each word of the other side, `heads` and `chain` hold a linked list of the positions that it translates.
    heads = np.full(own.size, -1, np.int32)
    for row, fold in enumerate(folds):
        ids = own.ids[own.bounds[row] : own.bounds[row + 1]]
        capacity = 0
        for word in ids:
            capacity += translations.starts[word + 1] - translations.starts[word]
        chain, positions, link_probs = (
            np.empty(capacity, np.int32),
            np.empty(capacity, np.int32),
            np.empty(capacity, np.float32),
        )
        known_prob = np.zeros(len(ids), np.float32)
        background = np.zeros(len(ids), np.float32)
        used = count = 0
        for word in ids:
            for entry in range(translations.starts[word], translations.starts[word + 1]):
                prob, translation = translations.probs[fold, entry], translations.words[entry]
                if prob > 0.01:
                    chain[used], heads[translation] = heads[translation], used
                    positions[used] = count
                    link_probs[used] = prob
                    known_prob[count] += prob
                    background[count] += prob * translations.frequencies[translation]
                    used += 1
            if known_prob[count]:
                background[count] /= known_prob[count]
                known_prob[count] = min(known_prob[count], _MAX_PROB)
                count += 1
        hits, sizes = np.zeros((MAX_GROUP_SIZE + 1, count), np.float32), np.zeros(MAX_GROUP_SIZE + 1, np.float32)
        for column in range(max(band.low[row + 1] - MAX_GROUP_SIZE + 1, 1), band.high[row + 1] + 1):
            hits[0] = 0
            for index in range(other.bounds[column - 1], other.bounds[column]):
                link = np.int64(heads[other.ids[index]])
                while link >= 0:
                    hits[0, positions[link]] += link_probs[link]
                    link = np.int64(chain[link])
            sizes[0] = (other.bounds[column] - other.bounds[column - 1]) / 2
            for group in range(
                MAX_GROUP_SIZE, 0, -1
            ):  # each group is the previous column's smaller group plus this sentence
                sizes[group] = sizes[0] + (sizes[group - 1] if group > 1 else 0)
                for position in range(count):
                    hits[group, position] = hits[0, position] + (
                        hits[group - 1, position] if group > 1 else np.float32(0)
                    )
                if column >= band.low[row + 1]:
                    node = band.offsets[row + 1] + column
                    odds[node, group - 1] = _log_odds(
                        hits[group], known_prob, background, sizes[group], np.float32(_MIN_ACCIDENT_PROB * group)
                    )
        for word in ids:
            for entry in range(translations.starts[word], translations.starts[word + 1]):
                heads[translations.words[entry]] = -1
    return odds


@njit(cache=True, error_model="numpy", fastmath={"reassoc"}, inline="always")
def _log_odds(
    hits: np.ndarray, known_prob: np.ndarray, background: np.ndarray, size: np.float32, min_accident_prob: np.float32
) -> float:
    """Each word has a known translation or a random one. A second match of the same word adds no evidence."""
    total, product = 0.0, 1.0
    for position in range(len(hits)):
        product *= (
            np.float32(1)
            - known_prob[position]
            + min(hits[position], known_prob[position])
            / min(background[position] * size + min_accident_prob, np.float32(1))
        )
        if position & 127 == 127:  # avoid overflow and underflow
            total, product = total + np.log(product), 1.0
    return total + np.log(product)
