"""What the words of two documents say about which sentences belong together."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.align.band import Band
from mtkit.filters.pairs.dictionary import FOLDS, Dictionary
from mtkit.filters.pairs.words import NUMBER, Words
from mtkit.lexicon.alignment import RaggedIds

GROUP = 3  # sentences of one side that may go together
_TRUST = 0.85  # that even a well-known word has one of its known translations
_SAME = 1.5  # links credited to a word that both documents have
_TOPIC = 0.03  # the least chance that a nearby sentence has a word by accident


class Answers(NamedTuple):
    """For word w, entries starts[w] to starts[w + 1]: words of the other side, and the chance of each."""

    starts: np.ndarray
    words: np.ndarray
    chances: np.ndarray  # (folds, entries)
    frequencies: np.ndarray  # of the other side's words


class Texts:
    """Both sides' sentences, with each word's two prefixes as ids of one vocabulary."""

    def __init__(self, words: Words, sources: int) -> None:
        self._vocabulary = Dictionary.blank(words)
        ids, size, cut = self._vocabulary.look_up(words.keys), len(self._vocabulary.keys), words.bounds[sources]
        self.sides = (
            RaggedIds(ids[:cut].ravel(), 2 * words.bounds[: sources + 1], size),
            RaggedIds(ids[cut:].ravel(), 2 * (words.bounds[sources:] - cut), size),
        )
        self._counts = [np.bincount(side.ids, minlength=size) for side in self.sides]
        self._same = _SAME * np.minimum(*self._counts) / np.maximum(*self._counts)
        self._same[ids[words.kinds == NUMBER]] = _SAME

    def answers(self, dictionary: Dictionary | None) -> list[Answers]:
        """For the words of each side."""
        known, same = dictionary or self._vocabulary, np.flatnonzero(self._same)
        theirs, counts = known.look_up(self._vocabulary.keys), known.held_out
        ends, entries = self._entries(known)
        found = []
        for side in range(2):
            own, other = np.append(ends[side], same), np.append(ends[1 - side], same)
            links = np.hstack((counts.links[:, entries], np.tile(self._same[same], (FOLDS, 1))))
            seen = np.zeros((FOLDS, len(theirs)))
            seen[:, theirs >= 0] = counts.seen[:, theirs[theirs >= 0], side]
            order = np.argsort(own, kind="stable")
            chances = (_TRUST * links / (seen + self._same + 1)[:, own])[:, order]
            starts = np.searchsorted(own[order], np.arange(len(theirs) + 1))
            frequencies = 2 * self._counts[1 - side] / max(len(self.sides[1 - side].ids), 1)
            found.append(Answers(starts, other[order], np.ascontiguousarray(chances, np.float32), frequencies))
        return found

    def translated(self, dictionary: Dictionary | None) -> RaggedIds:
        """The source, with words replaced by their sure translations. One pair alone makes none sure."""
        known, source = dictionary or self._vocabulary, self.sides[0]
        (sources, targets), entries = self._entries(known)
        links, seen = known.counts.links[:, entries], known.counts.seen.sum(0)
        both = seen[known.sources[entries], 0] + seen[known.counts.targets[entries], 1]
        sure = np.flatnonzero(((links > 0).sum(0) > 1) & (4 * links.sum(0) > both))
        words, first = np.unique(sources[sure], return_index=True)
        meanings = np.arange(source.size, dtype=np.int32)
        meanings[words] = targets[sure[first]]
        return source._replace(ids=meanings[source.ids])

    def _entries(self, dictionary: Dictionary) -> tuple[np.ndarray, np.ndarray]:
        """The entries whose words are both here: those words, by our ids, and the entries' places."""
        ours = self._vocabulary.look_up(dictionary.keys)
        ends = np.stack((ours[dictionary.sources], ours[dictionary.counts.targets]))
        entries = np.flatnonzero((ends >= 0).all(0))
        return ends[:, entries], entries


@njit(cache=True, error_model="numpy")
def explain(own: RaggedIds, other: RaggedIds, folds: np.ndarray, answers: Answers, band: Band) -> np.ndarray:
    """For node (i, j): the log odds of the words of our sentence i - 1, given the 1, 2 or 3 others before j."""
    odds = np.zeros((band.size, GROUP), np.float32)
    heads = np.full(own.size, -1, np.int32)  # for each word of the other side, a list of the places that it answers
    for row, fold in enumerate(folds):
        ids, room = own.ids[own.bounds[row] : own.bounds[row + 1]], 0
        for word in ids:
            room += answers.starts[word + 1] - answers.starts[word]
        chain, places, gains = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
        trust, luck, used, count = np.zeros(len(ids), np.float32), np.zeros(len(ids), np.float32), 0, 0
        for word in ids:
            for entry in range(answers.starts[word], answers.starts[word + 1]):
                chance, answer = answers.chances[fold, entry], answers.words[entry]
                if chance > 0.01:
                    chain[used], places[used], gains[used], heads[answer] = heads[answer], count, chance, used
                    trust[count] += chance
                    luck[count] += chance * answers.frequencies[answer]
                    used += 1
            if trust[count]:
                luck[count], trust[count] = luck[count] / trust[count], min(trust[count], _TRUST)
                count += 1
        hits, sizes = np.zeros((GROUP + 1, count), np.float32), np.zeros(GROUP + 1, np.float32)
        for column in range(max(band.low[row + 1] - GROUP + 1, 1), band.high[row + 1] + 1):
            hits[0] = 0
            for at in range(other.bounds[column - 1], other.bounds[column]):
                link = np.int64(heads[other.ids[at]])
                while link >= 0:
                    hits[0, places[link]] += gains[link]
                    link = np.int64(chain[link])
            sizes[0] = (other.bounds[column] - other.bounds[column - 1]) / 2
            for group in range(GROUP, 0, -1):  # the last three sentences are the former two and this one
                sizes[group] = sizes[0] + (sizes[group - 1] if group > 1 else 0)
                for place in range(count):
                    hits[group, place] = hits[0, place] + (hits[group - 1, place] if group > 1 else np.float32(0))
                if column >= band.low[row + 1]:
                    node = band.offsets[row + 1] + column
                    odds[node, group - 1] = _log_odds(
                        hits[group], trust, luck, sizes[group], np.float32(_TOPIC * group)
                    )
        for word in ids:
            for entry in range(answers.starts[word], answers.starts[word + 1]):
                heads[answers.words[entry]] = -1
    return odds


@njit(cache=True, error_model="numpy", fastmath={"reassoc"}, inline="always")
def _log_odds(hits: np.ndarray, trust: np.ndarray, luck: np.ndarray, size: np.float32, topic: np.float32) -> float:
    """A word is translated as known, or else is as any other. A second answer says no more than the first."""
    total, product = 0.0, 1.0
    for place in range(len(hits)):
        product *= (
            np.float32(1)
            - trust[place]
            + min(hits[place], trust[place]) / min(luck[place] * size + topic, np.float32(1))
        )
        if place & 127 == 127:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)
