"""Kernels that integrate systems of programs. `loading` runs a copy of this file.

The method is Dormand and Prince's, of order 5, with its interpolant. The lanes of a vector hold
copies of one system, each with one constant or starting value nudged. All take the steps of the
first, so their differences are smooth (Bock's internal numerical differentiation).
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.integrate import RK45

from torchgp.engine.codes import FIRST_OPERATOR, FIRST_VARIABLE, PAD
from torchgp.engine.cpu.instructions import ARITY, execute
from torchgp.engine.cpu.lanes import VECTOR_BYTES

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LANES, STAGES = VECTOR_BYTES // 8, 7
# The last stage is at the new state, and is the next step's first.
MIX, WHEN = np.vstack([np.pad(RK45.A, ((0, 0), (0, 1))), RK45.B]), np.append(RK45.C, 1.0)
ERROR, INTERPOLANT = RK45.E.copy(), RK45.P.copy()

_kernel = njit(nogil=True, cache=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")


@_inlined
def _slopes(
    memory: Floats, plan: Integers, results: Integers, piece: Floats, since: float, out: Floats
) -> None:
    """Runs the programs on the states in `memory`, with the inputs at `since` along `piece`."""
    states, lanes = out.shape
    for j in range(len(piece)):
        value = ((piece[j, 0] * since + piece[j, 1]) * since + piece[j, 2]) * since + piece[j, 3]
        for lane in range(lanes):
            memory[states + j, lane] = value
    for i in range(len(plan)):
        at, steps = (plan[i, 2], plan[i, 3], plan[i, 2], plan[i, 2]), VECTOR_BYTES
        execute(memory, plan[i, 0], lanes // LANES, plan[i, 1], at, (steps, steps, steps, steps))
    for j in range(states):
        for lane in range(lanes):
            out[j, lane] = memory[results[j], lane]


@_kernel
def shoot(
    codes: Integers,  # (programs, nodes): the equations, end to end
    constants: Floats,  # (programs, nodes): each is a factor of its parameter, if it has a slot
    slots: Integers,  # (programs, nodes)
    parameters: Floats,  # (programs, parameters + segments * states): the last are the starts
    nudges: Floats,  # the same shape; zero for one that is held
    sources: Integers,  # (states,): the equation of each slope, or -1 - the state that it is
    times: Floats,  # (rows,)
    measured: Floats,  # (rows, measured states)
    roots: Floats,  # (rows, measured states): of the weights
    segments: Integers,  # (segments, 4): the span of rows, and of the inputs' pieces
    knots: Floats,  # (pieces,): where each begins
    pieces: Floats,  # (pieces, inputs, 4): cubics in the time since
    limits: Floats,  # (2, states): the absolute tolerance, and the size that counts as infinite
    tolerance: float,
    most_steps: int,  # in a segment, besides those that the rows and the inputs call for
    ceiling: Floats,  # (programs,)
    gram: Floats,  # (programs, size, size), or 1 by 1 for the sum of squares alone; added to
    paths: Floats,  # (programs, rows, states), written; or empty
) -> int:
    """Integrates each segment from its own start. It returns how many vectors it computed."""
    states, width = len(sources), codes.shape[1]
    variables, work = states + pieces.shape[1], 0
    first_start = parameters.shape[1] - len(segments) * states
    stack, plan = np.empty(width, np.int64), np.empty((width, 4), np.int64)
    results, blend = np.empty(states, np.int64), np.empty(STAGES)
    for p in range(len(codes)):
        if not ceiling[p] >= 0:
            gram[p, 0, 0] = np.inf
            continue
        own = slots[p].max()
        size = 1 + own + states if gram.shape[1] > 1 else 1
        lanes = size + -size % LANES
        memory = np.zeros((variables + width, lanes))
        address, stride = np.int64(memory.ctypes.data), memory.strides[0]
        count = height = 0
        for node in range(width):
            code, slot, register = codes[p, node], slots[p, node], variables + node
            if code == PAD:
                break
            if code >= FIRST_VARIABLE:
                register = code - FIRST_VARIABLE
            elif code < FIRST_OPERATOR:
                for lane in range(lanes):
                    value = 1.0 if slot == 0 else parameters[p, slot - 1]
                    if slot > 0 and lane == slot:
                        value += nudges[p, slot - 1]
                    memory[register, lane] = constants[p, node] * value
            else:
                last = stack[height - 1]
                height -= ARITY[code]
                plan[count, 0], plan[count, 1] = code, address + register * stride
                plan[count, 2] = address + stack[height] * stride
                plan[count, 3] = address + last * stride
                count += 1
            stack[height] = register
            height += 1
        for j in range(states):
            results[j] = stack[sources[j]] if sources[j] >= 0 else -1 - sources[j]
        program = plan[:count]
        state, slopes = np.empty((states, lanes)), np.empty((STAGES, states, lanes))
        products, values = np.empty((size, lanes)), np.empty(lanes)
        places, scales = np.arange(size), np.zeros(lanes)

        for s in range(len(segments)):
            row, end = segments[s, 0], segments[s, 1]
            piece, pieces_end = segments[s, 2], segments[s, 3]
            for j in range(states):
                place = first_start + s * states + j
                for lane in range(lanes):
                    state[j, lane] = parameters[p, place]
                if size > 1:
                    state[j, 1 + own + j] += nudges[p, place]
                    places[1 + own + j] = 1 + place
                for lane in range(lanes):
                    memory[j, lane] = state[j, lane]
            for lane in range(1, size):
                nudge = nudges[p, places[lane] - 1]
                scales[lane] = 1 / nudge if nudge != 0 else 0.0
            products.fill(0.0)
            time, until = times[row], times[end - 1]
            step = times[min(row + 1, end - 1)] - time + 1e-3 * (until - time)
            left = most_steps + 2 * (end - row + pieces_end - piece)
            _slopes(memory, program, results, pieces[piece], time - knots[piece], slopes[0])
            while row < end and left > 0 and gram[p, 0, 0] + products[0, 0] <= ceiling[p]:
                left -= 1
                while piece + 1 < pieces_end and knots[piece + 1] <= time:
                    piece += 1
                stop = min(until, knots[piece + 1]) if piece + 1 < pieces_end else until
                after = min(time + step, stop)
                h = after - time
                for stage in range(1, STAGES):
                    for j in range(states):
                        for lane in range(lanes):
                            memory[j, lane] = state[j, lane]
                        for before in range(stage):
                            share = h * MIX[stage, before]
                            for lane in range(lanes):
                                memory[j, lane] += share * slopes[before, j, lane]
                    since = time - knots[piece] + WHEN[stage] * h
                    _slopes(memory, program, results, pieces[piece], since, slopes[stage])
                work += (STAGES - 1) * (count + 4 * states) * lanes // LANES
                error = 1e-20
                for j in range(states):
                    miss = 0.0
                    for stage in range(STAGES):
                        miss += ERROR[stage] * slopes[stage, j, 0]
                    error += (h * miss / (limits[0, j] + tolerance * abs(state[j, 0]))) ** 2
                    if not abs(state[j, 0]) + 0 * slopes[0, j, 0] < limits[1, j]:
                        left = 0
                if not error <= 1:
                    step = h * (max(0.8 * error**-0.1, 0.2) if error < np.inf else 0.2)
                    continue
                step = max(h * min(0.9 * error**-0.1, 5.0), step if after == stop else 0.0)

                while row < end and times[row] <= after:
                    x = (times[row] - time) / h if h > 0 else 0.0
                    for stage in range(STAGES):
                        cubic = INTERPOLANT[stage, 2] + x * INTERPOLANT[stage, 3]
                        cubic = INTERPOLANT[stage, 0] + x * (INTERPOLANT[stage, 1] + x * cubic)
                        blend[stage] = h * x * cubic
                    for j in range(states if len(paths) else measured.shape[1]):
                        for lane in range(lanes):
                            values[lane] = state[j, lane]
                        for stage in range(STAGES):
                            for lane in range(lanes):
                                values[lane] += blend[stage] * slopes[stage, j, lane]
                        value = values[0]
                        if len(paths):
                            paths[p, row, j] = value
                        root = roots[row, j] if j < measured.shape[1] else 0.0
                        if root == 0:
                            continue
                        for lane in range(lanes):
                            values[lane] = (values[lane] - value) * scales[lane] * root
                        values[0] = (measured[row, j] - value) * root
                        for a in range(size):
                            factor = values[a]
                            for lane in range(lanes):
                                products[a, lane] += factor * values[lane]
                        work += (STAGES + size) * lanes // LANES
                    row += 1
                time = after
                for j in range(states):
                    for lane in range(lanes):
                        state[j, lane] = memory[j, lane]
                        slopes[0, j, lane] = slopes[STAGES - 1, j, lane]
            for a in range(size):
                for b in range(size):
                    gram[p, places[a], places[b]] += products[a, b]
                if not products[a, a] < np.inf:  # a system on the very edge of having a solution
                    row = -1
            if row < end or not gram[p, 0, 0] <= ceiling[p]:
                gram[p, 0, 0] = np.inf
                break
    return work


@_kernel
def respond(
    growth: Floats,  # (cells, states, states): what each cell of time makes of a change of state
    gain: Floats,  # (cells, states, equations): and of a change in each equation's value
    forcing: Floats,  # (cells, terms)
    roots: Floats,  # (rows, measured states); there are equally many cells after each row
    edges: Integers,  # (segments + 1,)
    by_term: Floats,  # (equations, rows, measured states, terms), written
    by_start: Floats,  # (rows, measured states, states), written
) -> None:
    """The weighted change in each measurement, were a term added or a segment's start moved."""
    (_, states, equations), terms = gain.shape, forcing.shape[1]
    cells = len(growth) // len(roots)
    old = np.empty((states, equations * terms + states))
    new = np.empty_like(old)
    for s in range(len(edges) - 1):
        old.fill(0.0)
        for i in range(states):
            old[i, equations * terms + i] = 1.0
        for row in range(edges[s], edges[s + 1]):
            for j in range(roots.shape[1]):
                for e in range(equations):
                    for k in range(terms):
                        by_term[e, row, j, k] = roots[row, j] * old[j, e * terms + k]
                for i in range(states):
                    by_start[row, j, i] = roots[row, j] * old[j, equations * terms + i]
            for cell in range(row * cells, (row + 1) * cells):
                new.fill(0.0)
                for i in range(states):
                    for j in range(states):
                        factor = growth[cell, i, j]
                        for k in range(new.shape[1]):
                            new[i, k] += factor * old[j, k]
                    for e in range(equations):
                        factor, part = gain[cell, i, e], new[i, e * terms : (e + 1) * terms]
                        for k in range(terms):
                            part[k] += factor * forcing[cell, k]
                old, new = new, old
