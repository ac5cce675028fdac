"""What can be read from the shape of trees."""

import numpy as np

from torchgp.engine.codes import PAD
from torchgp.engine.kernels.common import (
    Floats,
    Floats2,
    Ints,
    Ints2,
    Marks2,
    arity_of,
    compiled,
    find_chains,
    find_parents,
    find_weights,
    is_link,
    size_of,
)
from torchgp.engine.nonterminals import SAME


@compiled
def sizes(codes: Ints2) -> Ints:
    """The nodes of each tree."""
    found = np.zeros(len(codes), np.int64)
    for tree in range(len(codes)):
        for node in range(codes.shape[1]):
            found[tree] += codes[tree, node] != PAD
    return found


@compiled
def summed(codes: Ints2, by_code: Floats) -> Floats:
    """The sum over each tree of a number for each kind of node."""
    found = np.zeros(len(codes))
    for tree in range(len(codes)):
        for node in range(size_of(codes[tree])):
            found[tree] += by_code[codes[tree, node]]
    return found


@compiled
def shape(codes: Ints2, arities: Ints) -> tuple[Ints2, Ints2, Ints2, Ints2, Ints2, Ints2]:
    """For each node: its arity, the stack's height, its subtree's start, its parent, its depth
    and its part. Padding counts as leaves.
    """
    width = codes.shape[1]
    found, stack = np.empty((6, *codes.shape), np.int64), np.empty(width, np.int64)
    for tree in range(len(codes)):
        own, heights, starts = found[0, tree], found[1, tree], found[2, tree]
        parents, depths, parts = found[3, tree], found[4, tree], found[5, tree]
        find_parents(codes[tree], width, arities, parents, stack)
        height = 0
        for node in range(width):
            own[node], starts[node] = arity_of(arities, codes[tree, node]), node
            heights[node] = height = height + 1 - own[node]
        for node in range(width):
            starts[parents[node]] = min(starts[parents[node]], starts[node])
        for node in range(width - 1, -1, -1):
            parent = parents[node]
            depths[node] = 1 if parent == node else depths[parent] + 1
            parts[node] = heights[node] - 1 if parent == node else parts[parent]
    return found[0], found[1], found[2], found[3], found[4], found[5]


@compiled
def along_parents(parents: Ints2, marks: Ints2, downwards: bool) -> Ints2:
    """For each node, the sum of `marks` on it and its ancestors, or else in its subtree."""
    found, width = marks.copy(), parents.shape[1]
    for tree in range(len(parents)):
        for step in range(width):
            node = width - 1 - step if downwards else step
            parent = parents[tree, node]
            if parent != node and downwards:
                found[tree, node] += found[tree, parent]
            elif parent != node:
                found[tree, parent] += found[tree, node]
    return found


@compiled
def nonterminals(
    codes: Ints2,
    parents: Ints2,
    heights: Ints2,
    parts: Ints2,
    takes: Ints2,
    roots: Ints,
    types: int,
) -> Ints2:
    """For each node, its part and the type that its parent asks for there, as one number."""
    found = np.empty(codes.shape, np.int64)
    for tree in range(len(codes)):
        for node in range(codes.shape[1] - 1, -1, -1):
            parent, part = parents[tree, node], min(max(parts[tree, node], 0), len(roots) - 1)
            if parent == node:
                found[tree, node] = roots[part]
                continue
            argument = min(max(heights[tree, node] - heights[tree, parent], 0), takes.shape[1] - 1)
            kind = takes[codes[tree, parent], argument]
            found[tree, node] = found[tree, parent] if kind == SAME else part * types + max(kind, 0)
    return found


@compiled
def chains(codes: Ints2, arities: Ints) -> tuple[Ints2, Marks2, Marks2, Marks2]:
    """For each node: the top of its parent's chain, and whether it is a link of that, is inverted
    in it, and is a weight.
    """
    heads, marks = np.zeros(codes.shape, np.int64), np.zeros((4, *codes.shape), np.bool_)
    parents, stack = np.empty(codes.shape[1], np.int64), np.empty(codes.shape[1], np.int64)
    for tree in range(len(codes)):
        own, size, inverted = codes[tree], size_of(codes[tree]), marks[1, tree]
        find_parents(own, size, arities, parents, stack)
        find_chains(own, size, parents, heads[tree], inverted)
        find_weights(own, size, parents, heads[tree], inverted, marks[2, tree], marks[3, tree])
        for node in range(size):
            marks[0, tree, node] = is_link(own, parents, node)
    return heads, marks[0], marks[1], marks[2]


@compiled
def parameters(tuned: Marks2, constants: Floats2) -> tuple[Ints2, Floats2]:
    """For each node, 1 + the number of its parameter or else 0; and each tree's parameters."""
    slots, most = np.zeros(tuned.shape, np.int64), 0
    for tree in range(len(tuned)):
        count = 0
        for node in range(tuned.shape[1]):
            count += tuned[tree, node]
            slots[tree, node] = count * tuned[tree, node]
        most = max(most, count)
    values = np.zeros((len(tuned), most))
    for tree in range(len(tuned)):
        for node in range(tuned.shape[1]):
            if tuned[tree, node]:
                values[tree, slots[tree, node] - 1] = constants[tree, node]
    return slots, values


@compiled
def written(constants: Floats2, slots: Ints2, values: Floats2) -> Floats2:
    """The `constants`, with each node that has a slot at its parameter's value."""
    found = constants.copy()
    for tree in range(len(slots)):
        for node in range(slots.shape[1]):
            if slots[tree, node]:
                found[tree, node] = values[tree, slots[tree, node] - 1]
    return found
