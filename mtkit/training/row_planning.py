"""Choose the pairs of each batch so that they fill the rows of one shape; see models/networks/rows.py."""

import numpy as np
from numba import njit

from mtkit.models.networks.shapes import RowShape


def plan_rows(lengths: np.ndarray, shape: RowShape) -> list[np.ndarray]:
    """Batches of indices into the (B, 2) lengths, each in the order of its rows.

    Pairs that are too long for the shape come first, so that few batches need longer rows.
    """
    waiting = np.argsort(shape.fits(lengths), kind="stable")
    plan = []
    while len(waiting):
        own = shape.widened(lengths[waiting[: shape.rows]])
        capacity = np.array([own.source_length, own.target_length])
        sizes = lengths[waiting[: own.rows * capacity.min()]] + 1
        count = int((sizes.cumsum(axis=0) <= own.rows * capacity).all(axis=1).sum())
        offered = waiting[np.argsort(-(sizes[:count] / capacity).sum(axis=1), kind="stable")]
        rows = _assign_rows(lengths[offered] + 1, own.rows, own.source_length, own.target_length)
        plan.append(offered[np.argsort(rows, kind="stable")[(rows < 0).sum() :]])
        waiting = np.concatenate([offered[rows < 0], waiting[count:]])
    return plan


@njit(cache=True)
def _assign_rows(sizes: np.ndarray, rows: int, source_length: int, target_length: int) -> np.ndarray:
    """Each pair goes to the row where it leaves the most room on its tighter side, or gets -1 if none has room.

    With the longest pairs first, all rows fill evenly, and the shortest pairs close the gaps.
    """
    source_room, target_room = np.full(rows, source_length), np.full(rows, target_length)
    assigned = np.full(len(sizes), -1)
    for pair in range(len(sizes)):
        source, target = sizes[pair]
        most_room = -1
        for row in range(rows):
            room = min((source_room[row] - source) * target_length, (target_room[row] - target) * source_length)
            if room > most_room:
                most_room, assigned[pair] = room, row
        if assigned[pair] >= 0:
            source_room[assigned[pair]] -= source
            target_room[assigned[pair]] -= target
    return assigned
