"""Simplifying: identities, folding, and merging the constants of sums and products."""

import math

import numpy as np

from torchgp.engine.codes import ADD, CODE, CONSTANT, DIV, FIRST_VARIABLE, FIXED, MUL, POW, SUB
from torchgp.engine.kernels.common import (
    SUM,
    Batch,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Marks,
    Marks2,
    chain_of,
    compiled,
    find_chains,
    find_parents,
    find_weights,
    helper,
    is_constant,
    size_of,
    start_of,
)

NAMED_POWERS = (
    (2.0, CODE["square"]),
    (3.0, CODE["cube"]),
    (0.5, CODE["sqrt"]),
    (-1.0, CODE["inv"]),
)
#: The inner and the outer of two operators that undo each other.
CANCELLING = tuple(
    (CODE[inner], CODE[outer])
    for inner, outer in zip(
        ("neg", "inv", "exp", "log", "sqrt"), ("neg", "inv", "log", "exp", "square"), strict=True
    )
)


@compiled
def largest_constant_subtree(codes: Ints2, arities: Ints, varies: Marks, real: Marks2) -> Ints:
    """Its root in each tree, or -1. `varies` is by code; `real` marks real places, or is empty."""
    found = np.full(len(codes), -1)
    for tree in range(len(codes)):
        own, longest, last_varying = codes[tree], 1, -1
        for node in range(size_of(own)):
            if varies[min(own[node], FIRST_VARIABLE)]:
                last_varying = node
            elif last_varying < node - 1 and (len(real) == 0 or real[tree, node]):
                start = start_of(own, arities, node)
                if start > last_varying and node + 1 - start > longest:
                    found[tree], longest = node, node + 1 - start
    return found


@compiled
def shorten(
    codes: Ints2, constants: Floats2, arities: Ints, allowed: Marks, folded: Ints, value: Floats
) -> Batch:
    """Puts `value` for the subtree at `folded`, names powers, and drops operators that cancel."""
    new, values = np.zeros(codes.shape, np.int64), np.zeros(codes.shape)
    for tree in range(len(codes)):
        own, to, into, at, flip = codes[tree], new[tree], values[tree], 0, False
        size = size_of(own)
        for node in range(size):
            code, number = MUL + DIV - own[node] if flip else own[node], constants[tree, node]
            to[at], into[at], flip = code, number, False
            if node == folded[tree]:
                start, code = start_of(to, arities, at), FIXED
                for inner in range(start, at):
                    code = CONSTANT if to[inner] == CONSTANT else code
                at, number = start, value[tree]
            elif code == POW and to[at - 1] == FIXED:
                join = own[node + 1] if node + 1 < size else 0
                if into[at - 1] < 0 and chain_of(join) > SUM and allowed[MUL + DIV - join]:
                    into[at - 1], flip = -into[at - 1], True  # a*x**-2 is a/x**2
                exponent = into[at - 1]
                if exponent == 0:
                    at, code, number = start_of(to, arities, at), FIXED, 1.0
                elif exponent == 1:
                    at -= 1
                    continue
                for power, named in NAMED_POWERS:
                    if exponent == power and allowed[named]:
                        at, code = at - 1, named
            to[at], into[at] = code, number
            at += 1
            for inner, outer in CANCELLING:
                if code == outer and to[at - 2] == inner:
                    at -= 2
                    break
        for node in range(at, size):
            to[node], into[node] = 0, 0.0
    return new, values


@helper
def _is_stuck(codes: Ints, parents: Ints, node: int) -> bool:
    """c - x and c/x cannot lose their constant, nor can c*d lose both."""
    parent = parents[node]
    twin = parent == node + 2 and is_constant(codes[node + 1])
    return parent != node + 1 and (codes[parent] == SUB or codes[parent] == DIV or twin)


@helper
def _joined(total: float, number: float, is_sum: bool, inverted: bool) -> float:
    if is_sum:
        return total - number if inverted else total + number
    return total / number if inverted else total * number


@compiled
def merge_constants(
    codes: Ints2,
    constants: Floats2,
    arities: Ints,
    allowed: Marks,
    whole: bool,
    real: Marks2,
    max_size: int,
    max_depth: int,
) -> Batch:
    """Leaves one constant in each sum and each product, and none that is a fixed 0 or 1.

    In a tree that then stays within `max_size` and `max_depth`, each term gets a tuned weight.
    With `whole`, constants stay whole numbers.
    """
    width = codes.shape[1]
    room = max(width, min(max_size, 3 * width))
    new, values = np.zeros((len(codes), room), np.int64), np.zeros((len(codes), room))
    work, marks, totals = (
        np.empty((5, width), np.int64),
        np.empty((4, width), np.bool_),
        np.empty(width),
    )
    parents, heads, kinds, hosts, depths = work[0], work[1], work[2], work[3], work[4]
    inverted, loose, bare, dropped = marks[0], marks[1], marks[2], marks[3]
    for tree in range(len(codes)):
        own, numbers, size = codes[tree], constants[tree], size_of(codes[tree])
        find_parents(own, size, arities, parents, depths)
        find_chains(own, size, parents, heads, inverted)
        find_weights(own, size, parents, heads, inverted, loose, bare)
        grown, deepest = size, 0
        for node in range(size - 1, -1, -1):
            depths[node] = 1 if parents[node] == node else depths[parents[node]] + 1
            bare[node] &= len(real) == 0 or real[tree, node]
            grown, deepest = grown + 2 * bare[node], max(deepest, depths[node])
        weighs = grown <= max_size and deepest < max_depth

        # Each chain's head collects the constants that can leave their places.
        for node in range(size):
            totals[node], hosts[node], dropped[node] = chain_of(own[node]) != SUM, -1, False
            kinds[node] = CONSTANT if weighs and bare[node] else FIXED + 1
        for node in range(size):
            head, chain = heads[node], chain_of(own[parents[node]])
            operand = (
                is_constant(own[node]) and chain != 0 and allowed[ADD if chain == SUM else MUL]
            )
            loose[node] = operand and not _is_stuck(own, parents, node)
            if loose[node]:
                totals[head] = _joined(totals[head], numbers[node], chain == SUM, inverted[node])
                kinds[head] = min(kinds[head], own[node])  # tuned if any of them is
            elif operand:
                hosts[head] = node
        for node in range(size):
            total = totals[node]
            usable = total == np.floor(total) if whole else math.isfinite(total)
            if not (usable and (total != 0 or chain_of(own[node]) == SUM)):
                kinds[node] = FIXED + 1

        at = 0
        for node in range(size):
            head, code, number = heads[node], own[node], numbers[node]
            if kinds[head] <= FIXED and loose[node]:
                dropped[node] = dropped[parents[node]] = True
            elif kinds[head] <= FIXED and hosts[head] == node:
                number = _joined(number, totals[head], chain_of(own[head]) == SUM, inverted[node])
                code = min(code, kinds[head])
            if not dropped[node]:
                new[tree, at], values[tree, at] = code, number
                at += 1
            is_sum = chain_of(own[node]) == SUM
            neutral = kinds[node] == FIXED and totals[node] == (0 if is_sum else 1)
            if kinds[node] <= FIXED and hosts[node] < 0 and not neutral:
                new[tree, at], values[tree, at] = kinds[node], totals[node]
                new[tree, at + 1] = ADD if is_sum else MUL
                at += 2
    return new, values
