"""Cutting and joining trees. A subtree is a slice, so every edit copies runs of nodes."""

import numpy as np

from torchgp.engine.codes import FIRST_VARIABLE, PAD
from torchgp.engine.kernels.common import (
    Batch,
    Floats2,
    Ints,
    Ints2,
    compiled,
    copy,
    size_of,
    start_of,
)


@compiled
def subtree(codes: Ints2, constants: Floats2, arities: Ints, node: Ints) -> Batch:
    """The subtree at one `node` of each tree."""
    starts, width = np.empty(len(codes), np.int64), 1
    for tree in range(len(codes)):
        starts[tree] = start_of(codes[tree], arities, node[tree])
        width = max(width, node[tree] + 1 - starts[tree])
    new, values = np.zeros((len(codes), width), np.int64), np.zeros((len(codes), width))
    for tree in range(len(codes)):
        copy(codes[tree], constants[tree], starts[tree], node[tree] + 1, new[tree], values[tree], 0)
    return new, values


@compiled
def splice(
    codes: Ints2, constants: Floats2, arities: Ints, node: Ints, donors: Ints2, donated: Floats2
) -> Batch:
    """Each tree with the subtree at `node` replaced by its donor."""
    starts, width = np.empty(len(codes), np.int64), 1
    for tree in range(len(codes)):
        starts[tree] = start_of(codes[tree], arities, node[tree])
        kept = starts[tree] + max(size_of(codes[tree]) - node[tree] - 1, 0)
        width = max(width, kept + size_of(donors[tree]))
    new, values = np.zeros((len(codes), width), np.int64), np.zeros((len(codes), width))
    for tree in range(len(codes)):
        own, numbers, to, into = codes[tree], constants[tree], new[tree], values[tree]
        at = copy(own, numbers, 0, starts[tree], to, into, 0)
        at = copy(donors[tree], donated[tree], 0, size_of(donors[tree]), to, into, at)
        copy(own, numbers, node[tree] + 1, size_of(own), to, into, at)
    return new, values


@compiled
def substitute(
    forms: Ints2, constants: Floats2, arguments: Ints2, given: Floats2, columns: Ints
) -> Batch:
    """Each form with variable i replaced by the tree at `columns[i]` of its row of `arguments`."""
    sizes, width = np.empty((len(forms), len(columns) - 1), np.int64), 1
    for tree in range(len(forms)):
        for hole in range(len(columns) - 1):
            sizes[tree, hole] = size_of(arguments[tree][columns[hole] : columns[hole + 1]])
        size = 0
        for code in forms[tree]:
            size += sizes[tree, code - FIRST_VARIABLE] if code >= FIRST_VARIABLE else code != PAD
        width = max(width, size)
    new, values = np.zeros((len(forms), width), np.int64), np.zeros((len(forms), width))
    for tree in range(len(forms)):
        at, to, into = 0, new[tree], values[tree]
        for node in range(size_of(forms[tree])):
            hole = forms[tree, node] - FIRST_VARIABLE
            if hole >= 0:
                last = columns[hole] + sizes[tree, hole]
                at = copy(arguments[tree], given[tree], columns[hole], last, to, into, at)
            else:
                at = copy(forms[tree], constants[tree], node, node + 1, to, into, at)
    return new, values


@compiled
def compact(codes: Ints2, constants: Floats2) -> Batch:
    """The trees without the padding among their nodes, or any after them that none needs."""
    width = 1
    for tree in range(len(codes)):
        size = 0
        for code in codes[tree]:
            size += code != PAD
        width = max(width, size)
    new, values = np.zeros((len(codes), width), np.int64), np.zeros((len(codes), width))
    for tree in range(len(codes)):
        at = 0
        for node in range(codes.shape[1]):
            if codes[tree, node] != PAD:
                new[tree, at], values[tree, at] = codes[tree, node], constants[tree, node]
                at += 1
    return new, values
