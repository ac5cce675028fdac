"""The kernel of `engine.expansion`. `loading` runs a copy of it, where Numba can cache that."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from torchgp.engine.codes import FIRST_VARIABLE, PAD

Integers = NDArray[np.int64]

INVALID = (1, 2)  # the span of the pool that holds NaN


@njit(_nrt=False, forceinline=True)
def _copy(source: Integers, low: int, high: int, target: Integers, start: int) -> int:
    """Front to back, so it may move a run towards the front. Unsigned indices need no checks."""
    for each in range(np.uint64(high - low)):
        target[np.uint64(start) + each] = source[np.uint64(low) + each]
    return start + high - low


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
        code = min(line[np.uint64(source)], FIRST_VARIABLE)
        function, arity = callees[code], arities[code]
        stack[np.uint64(height)] = top
        height -= arity
        if height < 0 or top - begin >= most:
            return INVALID
        if function < 0:
            work[np.uint64(top)] = source
            top += 1
        elif arity == 0:
            if top - begin + bodies[function, 1] - bodies[function, 0] > most:
                return INVALID
            top = _copy(work, bodies[function, 0], bodies[function, 1], work, top)
        else:
            start, end = stack[height], top
            for place in range(bodies[function, 0], bodies[function, 1]):
                low, high = place, place + 1
                for argument in range(arity):
                    if line[work[place]] == stand_ins[function, argument]:
                        low, high = stack[height + argument], stack[height + argument + 1]
                if start - begin + end - top + high - low > most:
                    return INVALID
                end = _copy(work, low, high, work, end)
            top = _copy(work, top, end, work, start)  # the body takes the place of the arguments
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
        size = 0
        while size < width and codes[p, size] != PAD:
            line[size] = codes[p, size]
            size += 1
        part, wanted, starts[0], starts[parts] = parts - 1, 1, 0, size
        for node in range(size - 1, 0, -1):
            if part == 0:
                break
            wanted += arities[min(line[node], FIRST_VARIABLE)] - 1
            if wanted == 0:
                starts[part], part, wanted = node, part - 1, 1
        for function in range(len(bodies)):
            known = (spans[function, 0], spans[function, 1]) if function < fixed else INVALID
            bodies[function, 0], bodies[function, 1] = known
        free = len(pool)
        for own in range(parts if part == 0 else 0):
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
            ends[p * outputs + output + 1] = _copy(work, low, high, flat, used)

    found = np.zeros((outputs, count, widest), np.int64)
    sources = np.full((outputs, count, widest), width)
    for p in range(count):
        _copy(codes[p], 0, width, line, 0)
        for output in range(outputs):
            tree, own, into = p * outputs + output, sources[output, p], found[output, p]
            for node in range(np.uint64(_copy(flat, ends[tree], ends[tree + 1], own, 0))):
                into[node] = line[np.uint64(own[node])]
    return found, sources
