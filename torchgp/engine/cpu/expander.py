"""The kernel of `engine.expansion`. `loading` runs a copy of it, where Numba can cache that."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from torchgp.engine.codes import FIRST_VARIABLE, PAD

Integers = NDArray[np.int64]

INVALID = (1, 2)  # the span of the pool that holds NaN


@njit(_nrt=False)
def _write(
    line: Integers,
    first: int,
    last: int,
    work: Integers,
    begin: int,
    most: int,
    bodies: Integers,
    stack: Integers,
    tables: tuple[Integers, Integers, Integers],
) -> tuple[int, int]:
    """Expands the tree `line[first:last]` into `work` from `begin`, and gives its span there."""
    arities, callees, stand_ins = tables
    top, height = begin, 0
    for source in range(first, last):
        code = min(line[source], FIRST_VARIABLE)
        function, arity = callees[code], arities[code]
        stack[height] = top
        height -= arity
        if height < 0 or top - begin >= most:
            return INVALID
        start, end = stack[height], top
        if function < 0:
            work[top] = source
            top += 1
        else:
            for place in range(bodies[function, 0], bodies[function, 1]):
                low, high = place, place + 1
                for argument in range(arity):
                    if line[work[place]] == stand_ins[function, argument]:
                        low, high = stack[height + argument], stack[height + argument + 1]
                if start - begin + end - top + high - low > most:
                    return INVALID
                for each in range(low, high):
                    work[end] = work[each]
                    end += 1
            for each in range(end - top):  # the body takes the place of the arguments
                work[start + each] = work[top + each]
            top = start + end - top
        height += 1
    return (begin, top) if height == 1 else INVALID


@njit(nogil=True, cache=True)
def expand(
    codes: Integers,  # (programs, nodes)
    pool: Integers,  # (nodes,): the codes of padding, NaN, each fixed body and each output
    spans: Integers,  # (fixed bodies + outputs, 2): where each lies in the pool
    arities: Integers,  # by code
    callees: Integers,  # by code: the function that it calls, or -1
    stand_ins: Integers,  # (functions, arguments): the code that stands for each argument
    parts: int,
    most: int,
) -> tuple[Integers, Integers]:
    """The code and the source of each node, both (outputs, programs, nodes)."""
    count, width = codes.shape
    fixed, tables = len(stand_ins) - parts, (arities, callees, stand_ins)
    outputs = len(spans) - fixed
    line = np.empty(width + len(pool), np.int64)
    work = np.empty(len(pool) + (parts + 2) * most, np.int64)
    for node in range(len(pool)):
        line[width + node], work[node] = pool[node], width + node
    bodies, stack = np.empty((len(stand_ins), 2), np.int64), np.empty(len(line) + 1, np.int64)
    starts, ends = np.empty(parts + 1, np.int64), np.zeros(count * outputs + 1, np.int64)
    flat, widest = np.empty(codes.size * outputs + most, np.int64), 1

    for p in range(count):
        part, wanted, starts[parts] = parts - 1, 1, 0
        for node in range(width - 1, -1, -1):
            line[node] = codes[p, node]
            if line[node] != PAD and part >= 0:
                starts[parts] = max(starts[parts], node + 1)
                wanted += arities[min(line[node], FIRST_VARIABLE)] - 1
                if wanted == 0:
                    starts[part], part, wanted = node, part - 1, 1
        for function in range(len(bodies)):
            known = (spans[function, 0], spans[function, 1]) if function < fixed else INVALID
            bodies[function, 0], bodies[function, 1] = known
        free = len(pool)
        for own in range(parts if part < 0 else 0):
            span = _write(
                line, starts[own], starts[own + 1], work, free, most, bodies, stack, tables
            )
            bodies[fixed + own, 0], bodies[fixed + own, 1] = span
            free = max(free, span[1])
        for output in range(outputs):
            first, last = width + spans[fixed + output, 0], width + spans[fixed + output, 1]
            low, high = _write(line, first, last, work, free, most, bodies, stack, tables)
            used, widest = ends[p * outputs + output], max(widest, high - low)
            if used + most > len(flat):
                flat = np.concatenate((flat, flat))
            for each in range(high - low):
                flat[used + each] = work[low + each]
            ends[p * outputs + output + 1] = used + high - low

    found = np.zeros((outputs, count, widest), np.int64)
    sources = np.full((outputs, count, widest), width)
    for tree in range(count * outputs):
        p, output = tree // outputs, tree % outputs
        for node in range(ends[tree + 1] - ends[tree]):
            source = sources[output, p, node] = flat[ends[tree] + node]
            found[output, p, node] = codes[p, source] if source < width else pool[source - width]
    return found, sources
