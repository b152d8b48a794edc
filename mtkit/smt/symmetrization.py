"""Word links for phrase extraction: both directions' alignments, joined by grow-diag-final-and."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import LONGEST, RaggedIds, best_links, learn


class WordAlignment(NamedTuple):
    """Each link's positions in `source.ids` and in `target.ids`."""

    sources: np.ndarray
    targets: np.ndarray

    @classmethod
    def learn(cls, source: RaggedIds, target: RaggedIds) -> "WordAlignment":
        forward = best_links(learn(source, target, model1=2, model2=4), source, target)
        backward = best_links(learn(target, source, model1=2, model2=4), target, source)
        return cls(*symmetrize(forward, backward, source.bounds, target.bounds))

    def turned(self) -> "WordAlignment":
        return WordAlignment(self.targets, self.sources)


@njit(cache=True)
def symmetrize(
    forward: np.ndarray, backward: np.ndarray, source_bounds: np.ndarray, target_bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`forward` gives each target word its source position or -1, and `backward` the reverse."""
    sources, targets = (
        np.empty(len(forward) + len(backward), np.int32),
        np.empty(len(forward) + len(backward), np.int32),
    )
    taken = np.zeros((LONGEST + 2, LONGEST + 2), np.bool_)  # with a margin, so that every link has neighbours
    source_linked, target_linked = np.zeros(len(backward), np.bool_), np.zeros(len(forward), np.bool_)
    count = 0
    for row in range(len(source_bounds) - 1):
        left, top, first = source_bounds[row], target_bounds[row], count
        across, down = source_bounds[row + 1] - left, target_bounds[row + 1] - top
        phase = 0  # the links of both directions; then their neighbours, while any are found; then lone ones
        while phase < 3:
            before = count
            for at in range(down + across):
                source = forward[top + at] if at < down else left + at - down
                target = top + at if at < down else backward[source]
                if source < 0 or target < 0 or (source_linked[source] and target_linked[target]):
                    continue
                x, y = source - left + 1, target - top + 1
                if phase == 0:
                    wanted = forward[target] == source and backward[source] == target
                elif phase == 1:
                    wanted = False
                    for near in range(9):
                        wanted |= taken[x + near // 3 - 1, y + near % 3 - 1]
                else:
                    wanted = not (source_linked[source] or target_linked[target])
                if wanted:
                    taken[x, y] = source_linked[source] = target_linked[target] = True
                    sources[count], targets[count] = source, target
                    count += 1
            phase += phase != 1 or count == before
        for link in range(first, count):
            taken[sources[link] - left + 1, targets[link] - top + 1] = False
    return sources[:count], targets[:count]
