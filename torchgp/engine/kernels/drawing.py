"""Random choices and random trees. Their uniform numbers are drawn beforehand."""

import numpy as np

from torchgp.engine.codes import PAD
from torchgp.engine.kernels.common import (
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    Marks,
    choice,
    compiled,
)
from torchgp.engine.nonterminals import ABSENT, SAME

GROW_BRANCHING = 0.6  # the chance that a grown tree goes on below a node


@compiled
def choices(odds: Floats2, rows: Ints, uniforms: Floats) -> Ints:
    """For each of `rows`, a choice by that row of `odds`."""
    bounds, found = odds.copy(), np.empty(len(rows), np.int64)
    for row in range(len(odds)):
        for place in range(1, odds.shape[1]):
            bounds[row, place] += bounds[row, place - 1]
    for place in range(len(rows)):
        found[place] = choice(bounds[rows[place]], uniforms[place])
    return found


@compiled
def random_trees(
    nonterminals: Ints,  # (trees,): of each root
    levels: Ints,  # (trees,): the most that each may have
    full: Marks,  # (trees,): whether every branch goes down to the last level
    leaves: Floats2,  # (nonterminals, codes): the running sum of the odds of each leaf
    operators: Floats3,  # (levels, nonterminals, codes): that of operators which can end in time
    takes: Ints2,  # (codes, arguments): the type of each
    types: int,
    uniforms: Floats3,  # (trees, nodes, 2)
) -> Ints2:
    """The codes of trees that are drawn from the root down."""
    count, width = len(nonterminals), uniforms.shape[1]
    codes, places = (
        np.zeros((count, width), np.int64),
        np.empty((width + takes.shape[1], 2), np.int64),
    )
    for tree in range(count):
        places[0, 0], places[0, 1], waiting, size = nonterminals[tree], levels[tree], 1, 0
        while waiting:
            waiting -= 1
            nonterminal, left = places[waiting, 0], places[waiting, 1]
            which, branching = uniforms[tree, size, 0], uniforms[tree, size, 1]
            code = choice(leaves[nonterminal], which)
            if code == PAD or size == 0 or full[tree] or branching < GROW_BRANCHING:
                code = choice(operators[min(left, len(operators) - 1), nonterminal], which) or code
            codes[tree, size] = code
            size += 1
            for kind in takes[code]:  # the last argument is drawn first, and the whole reversed
                if kind != ABSENT:
                    places[waiting, 0] = (
                        nonterminal if kind == SAME else nonterminal - nonterminal % types + kind
                    )
                    places[waiting, 1] = left - 1
                    waiting += 1
        for node in range(size // 2):
            other = size - 1 - node
            codes[tree, node], codes[tree, other] = codes[tree, other], codes[tree, node]
    return codes
