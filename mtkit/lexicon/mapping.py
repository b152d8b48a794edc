"""Map two languages' word vectors into one space (VecMap: Artetxe, Labaka and Agirre 2018)."""

from dataclasses import dataclass

import numpy as np

from mtkit.lexicon.neighbours import csls, unit
from mtkit.lexicon.vectors import Vectors


@dataclass
class Mapping:
    source: Vectors
    target: Vectors
    mutual: float

    def summary(self) -> dict[str, float | bool]:
        return {"mutual": self.mutual, "failed": self.mutual < 0.3}


def map_vectors(source: Vectors, target: Vectors, seed: int = 1) -> Mapping:
    x, z = (unit(unit(v.matrix) - unit(v.matrix).mean(0)) for v in (source, target))
    rows = target.rows()
    a, b = np.array([(i, rows[word]) for i, word in enumerate(source.words) if word in rows]).T
    for size in [300] * 10 + [1000] * 10 + [2000] * 5:
        u, _, vt = np.linalg.svd(x[a].T @ z[b])
        forward, backward = (found.rows[:, 0] for found in csls(x[:size] @ u, z[:size] @ vt.T))
        a = np.flatnonzero(backward[forward] == np.arange(len(forward)))
        b = forward[a]
    return Mapping(Vectors(source.words, x @ u), Vectors(target.words, z @ vt.T), len(a) / len(forward))
