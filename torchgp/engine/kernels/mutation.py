"""The random choices and edits of crossover and mutation. Their numbers are drawn beforehand."""

import math

import numpy as np

from torchgp.engine.codes import ADD, CONSTANT, FIRST_VARIABLE, FIXED, MUL, PAD, POW
from torchgp.engine.kernels.common import (
    Batch,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    Marks2,
    arity_of,
    choice,
    compiled,
    copy,
    is_constant,
    size_of,
    start_of,
)

JITTERED_SHARE, FLIPPED_SHARE = 0.3, 0.2  # of a tree's tuned constants; of those
HALVES_SHARE = 0.4  # of trees, whose exponents may be rounded to halves
LOOSENED_NODES = 1.5  # in a tree on average, beside the one that is certain


@compiled
def nodes(
    codes: Ints2, arities: Ints, nonterminals: Ints2, wanted: Ints, leaf: float, uniforms: Floats
) -> tuple[Ints, Ints]:
    """A node of each tree, and its nonterminal: the `wanted` one, if that is not negative.

    A leaf is `leaf` times as likely as an operator. Where no node will do, it is the first.
    """
    node, found, bounds = wanted.copy(), wanted.copy(), np.empty(codes.shape[1])
    for tree in range(len(codes)):
        total = 0.0
        for place in range(codes.shape[1]):
            code = codes[tree, place]
            if code != PAD and (wanted[tree] < 0 or nonterminals[tree, place] == wanted[tree]):
                total += 1.0 if arity_of(arities, code) else leaf
            bounds[place] = total
        node[tree] = choice(bounds, uniforms[tree])
        found[tree] = nonterminals[tree, node[tree]]
    return node, found


@compiled
def descendants(
    codes: Ints2, arities: Ints, nonterminals: Ints2, node: Ints, direct: bool, uniforms: Floats
) -> Ints:
    """One of the same nonterminal below each `node`, or else itself; an argument, if `direct`."""
    found, candidates = node.copy(), np.empty(codes.shape[1], np.int64)
    for tree in range(len(codes)):
        start, below, count = start_of(codes[tree], arities, node[tree]), node[tree] - 1, 0
        while below >= start:
            candidates[count] = below
            count += nonterminals[tree, below] == nonterminals[tree, node[tree]]
            below = (start_of(codes[tree], arities, below) if direct else below) - 1
        if count:
            found[tree] = candidates[int(uniforms[tree] * count)]
    return found


@compiled
def point(
    codes: Ints2,
    constants: Floats2,
    node: Ints,
    leaves: Ints,  # (trees,): a new leaf for each, with its constant in the next
    values: Floats,
    odds: Floats2,  # (trees, operators): of each in the node's place
    takes: Ints2,  # (codes, arguments): the type of each
    arities: Ints,
    uniforms: Floats,
) -> Batch:
    """A leaf becomes the new one, and an operator another that takes the same arguments."""
    codes, constants, bounds = codes.copy(), constants.copy(), np.empty(FIRST_VARIABLE)
    for tree in range(len(codes)):
        old, total = codes[tree, node[tree]], 0.0
        if arity_of(arities, old) == 0:
            codes[tree, node[tree]], constants[tree, node[tree]] = leaves[tree], values[tree]
            continue
        for new in range(FIRST_VARIABLE):
            alike = new != old
            for argument in range(takes.shape[1]):
                alike &= takes[new, argument] == takes[old, argument]
            bounds[new] = total = total + alike * odds[tree, new]
        codes[tree, node[tree]] = choice(bounds, uniforms[tree]) or old
    return codes, constants


@compiled
def scaled(codes: Ints2, constants: Floats2, factors: Floats) -> Batch:
    """Each tree times a tuned constant, unless its factor is zero or not finite."""
    shape = len(codes), codes.shape[1] + 2
    new, values = np.zeros(shape, np.int64), np.zeros(shape)
    for tree in range(len(codes)):
        at = copy(codes[tree], constants[tree], 0, size_of(codes[tree]), new[tree], values[tree], 0)
        if factors[tree] != 0 and math.isfinite(factors[tree]):
            new[tree, at], values[tree, at], new[tree, at + 1] = CONSTANT, factors[tree], MUL
    return new, values


@compiled
def jittered(
    codes: Ints2, constants: Floats2, certain: Ints, normals: Floats2, uniforms: Floats2
) -> Batch:
    """Some tuned constants get a random factor. So does the `certain` node, even a fixed one."""
    codes, constants = codes.copy(), constants.copy()
    for tree in range(len(codes)):
        for node in range(codes.shape[1]):
            code, drawn = codes[tree, node], uniforms[tree, node]
            share = 1.0 if node == certain[tree] else JITTERED_SHARE * (code == CONSTANT)
            if is_constant(code) and drawn < share:
                sign = -1.0 if drawn < share * FLIPPED_SHARE else 1.0
                codes[tree, node] = CONSTANT
                constants[tree, node] *= sign * math.exp(normals[tree, node])
    return codes, constants


@compiled
def rounded_exponents(codes: Ints2, constants: Floats2, uniforms: Floats2) -> Batch:
    """Each tuned exponent that is near enough to a whole or half number is fixed there."""
    codes, constants = codes.copy(), constants.copy()
    for tree in range(len(codes)):
        per_unit, reach = 1 + (uniforms[tree, 0] < HALVES_SHARE), 0.1 + 0.6 * uniforms[tree, 1]
        for node in range(codes.shape[1] - 1):
            nearest = np.rint(constants[tree, node] * per_unit) / per_unit
            is_exponent = codes[tree, node] == CONSTANT and codes[tree, node + 1] == POW
            if is_exponent and abs(nearest - constants[tree, node]) < reach:
                codes[tree, node], constants[tree, node] = FIXED, nearest
    return codes, constants


@compiled
def loosened(
    codes: Ints2, constants: Floats2, certain: Ints, real: Marks2, joins: Ints, uniforms: Floats3
) -> Batch:
    """Some `real` nodes are joined to a constant that changes nothing. A join may be padding."""
    shape = len(codes), 3 * codes.shape[1]
    new, values = np.zeros(shape, np.int64), np.zeros(shape)
    for tree in range(len(codes)):
        at, size = 0, size_of(codes[tree])
        for node in range(size):
            at = copy(codes[tree], constants[tree], node, node + 1, new[tree], values[tree], at)
            chosen = node == certain[tree] or uniforms[tree, node, 0] < LOOSENED_NODES / size
            join = joins[int(uniforms[tree, node, 1] * len(joins))]
            if chosen and join != PAD and real[tree, node] and not is_constant(codes[tree, node]):
                new[tree, at], values[tree, at], new[tree, at + 1] = CONSTANT, join != ADD, join
                at += 2
    return new, values
