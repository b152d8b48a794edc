"""Word alignment for phrase extraction: both directions, symmetrised by grow-diag-final-and."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import MAX_SENTENCE_LENGTH, RaggedIds, best_links, learn


class WordAlignment(NamedTuple):
    """Each link's positions in `source.ids` and in `target.ids`."""

    sources: np.ndarray
    targets: np.ndarray

    @classmethod
    def learn(cls, source: RaggedIds, target: RaggedIds) -> "WordAlignment":
        forward = best_links(learn(source, target, model1=2, model2=4), source, target)
        backward = best_links(learn(target, source, model1=2, model2=4), target, source)
        return cls(*symmetrize(forward, backward, source.bounds, target.bounds))

    def inverted(self) -> "WordAlignment":
        return WordAlignment(self.targets, self.sources)


@njit(cache=True)
def symmetrize(
    forward: np.ndarray, backward: np.ndarray, source_bounds: np.ndarray, target_bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`forward` maps each target word to its source position or -1, and `backward` the reverse."""
    sources, targets = (
        np.empty(len(forward) + len(backward), np.int32),
        np.empty(len(forward) + len(backward), np.int32),
    )
    taken = np.zeros(
        (MAX_SENTENCE_LENGTH + 2, MAX_SENTENCE_LENGTH + 2), np.bool_
    )  # with a margin, so that every link has neighbours
    source_linked, target_linked = np.zeros(len(backward), np.bool_), np.zeros(len(forward), np.bool_)
    count = 0
    for row in range(len(source_bounds) - 1):
        source_start, target_start, first = source_bounds[row], target_bounds[row], count
        source_length, target_length = source_bounds[row + 1] - source_start, target_bounds[row + 1] - target_start
        phase = 0  # 0: the intersection; 1: grow to neighbours until none is added; 2: final-and
        while phase < 3:
            before = count
            for at in range(target_length + source_length):
                source = forward[target_start + at] if at < target_length else source_start + at - target_length
                target = target_start + at if at < target_length else backward[source]
                if source < 0 or target < 0 or (source_linked[source] and target_linked[target]):
                    continue
                x, y = source - source_start + 1, target - target_start + 1
                if phase == 0:
                    accept = forward[target] == source and backward[source] == target
                elif phase == 1:
                    accept = False
                    for neighbour in range(9):
                        accept |= taken[x + neighbour // 3 - 1, y + neighbour % 3 - 1]
                else:
                    accept = not (source_linked[source] or target_linked[target])
                if accept:
                    taken[x, y] = source_linked[source] = target_linked[target] = True
                    sources[count], targets[count] = source, target
                    count += 1
            if phase != 1 or count == before:
                phase += 1
        for link in range(first, count):
            taken[sources[link] - source_start + 1, targets[link] - target_start + 1] = False
    return sources[:count], targets[:count]
