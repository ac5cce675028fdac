"""Comparisons of programs by their loss and their cost."""

import math

import numpy as np

from torchgp.engine.kernels.common import Floats, Floats2, Ints, Ints2, Marks, compiled

#: Programs whose losses agree this closely are taken for one function, written twice.
SAME_LOSS = 1e-4


@compiled
def dominators(loss: Floats2, order: Ints2) -> Ints2:
    """For (islands, programs), the number that come earlier in `order` and are more accurate.

    A copy of an earlier program comes after all others, and one without a finite loss last.
    """
    rank, count = np.empty(loss.shape, np.int64), loss.shape[1]
    for island in range(len(loss)):
        for place in range(count):
            own, beaten, is_copy = loss[island, order[island, place]], 0, False
            for earlier in range(place):
                rival = loss[island, order[island, earlier]]
                beaten += rival < own
                is_copy |= abs(rival - own) <= SAME_LOSS * own
            found = beaten + count * is_copy if math.isfinite(own) else 3 * count
            rank[island, order[island, place]] = found
    return rank


@compiled
def undominated(loss: Floats, cost: Floats, order: Ints) -> Marks:
    """Marks those that are more accurate than all that cost no more. `order` is by cost."""
    marks, least, holder = np.zeros(len(loss), np.bool_), math.inf, -1
    for program in order:
        if loss[program] < least:
            if holder >= 0 and cost[holder] == cost[program]:
                marks[holder] = False
            marks[program], least, holder = True, loss[program], program
    return marks
