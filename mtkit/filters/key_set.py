"""A set of record keys in 12 bytes each."""

from collections.abc import Iterator

import numpy as np

_Run = list[np.ndarray]  # high and low words, sorted by the high
_SPREAD = 4  # each run is at least this many times the next: few to search, and few merges


class KeySet:
    """Sorted runs, merged as they grow. A hash table would need twice the memory to grow."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(len(high) for high, _ in self._runs)

    def holds(self, keys: np.ndarray) -> np.ndarray:
        order, high, low = _sorted(keys)
        found = np.empty(len(keys), bool)
        found[order] = self._found(high, low)
        return found

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Add keys, and mark those that were there already or came earlier in `keys`."""
        order, high, low = _sorted(keys)
        seen = self._found(high, low)
        seen[1:] |= (high[1:] == high[:-1]) & (low[1:] == low[:-1])
        if not seen.all():
            self._runs.append([high[~seen], low[~seen]])
        while len(self._runs) > 1 and len(self._runs[-2][0]) < _SPREAD * len(self._runs[-1][0]):
            _merge(self._runs[-2], self._runs.pop())
        repeated = np.empty(len(keys), bool)
        repeated[order] = seen
        return repeated

    def drain(self) -> Iterator[_Run]:
        """Give up all the keys, as arrays of high and low words."""
        while self._runs:
            yield self._runs.pop()

    def _found(self, high: np.ndarray, low: np.ndarray) -> np.ndarray:
        found = np.zeros(len(high), bool)
        for run_high, run_low in self._runs:
            which, at = np.arange(len(high)), np.searchsorted(run_high, high)
            while len(which):  # more than one turn only where two keys share their high word
                same = (at < len(run_high)) & (run_high.take(at, mode="clip") == high[which])
                which, at = which[same], at[same]
                found[which] |= run_low[at] == low[which]
                at += 1
        return found


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order that sorts the keys, with equal ones as they came, and the sorted words."""
    high, low = keys["high"].copy(), keys["low"]
    order = np.argsort(high)
    high = high[order]
    # Ordering just the ties afterwards is several times quicker than a stable sort.
    ties = np.flatnonzero(high[1:] == high[:-1])
    tied = np.zeros(len(high), bool)
    tied[ties] = tied[ties + 1] = True
    order[tied] = order[tied][np.lexsort((order[tied], low[order[tied]], high[tied]))]
    return order, high, low[order]


def _merge(large: _Run, small: _Run) -> None:
    """Merge into `large`, one array at a time to keep the peak low."""
    places = np.searchsorted(large[0], small[0])
    places += np.arange(len(places))
    old = np.ones(len(large[0]) + len(places), bool)
    old[places] = False
    for word in (1, 0):
        merged = np.empty(len(old), large[word].dtype)
        merged[old] = large[word]
        merged[places] = small.pop()
        large[word] = merged
