"""The CPU kernels. `loading` runs a copy of this file, from the folder where Numba can cache it."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from torchgp.engine.codes import ADD, FIRST_OPERATOR, FIRST_VARIABLE, PAD, SUB
from torchgp.engine.cpu.instructions import (
    ADJOINT,
    ARITY,
    COPY,
    RESIDUAL,
    ROOT_WEIGHT,
    TERM,
    WEIGHTED_RESIDUAL,
    ZERO,
    dots,
    execute,
)
from torchgp.engine.cpu.lanes import VECTOR_BYTES

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]

# Bytes of one register. With derivatives, every node's value and adjoint share the first cache.
VALUE_TILE, TAPE_TILE = 2048, 1024
# An instruction is its code, the address it writes, and four operands, each of three words.
WORDS = 14
ADDRESS, STEP, MOVES = range(3)  # MOVES is -1 where the address follows the rows, else 0
NOWHERE = (0, 0, 0)

_kernel = njit(nogil=True, cache=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")


@_inlined
def _tile(address: int) -> tuple[int, int, int]:
    return address, VECTOR_BYTES, 0


@_inlined
def _get(registers: Integers, node: int) -> tuple[int, int, int]:
    return registers[node, ADDRESS], registers[node, STEP], registers[node, MOVES]


@_inlined
def _put(registers: Integers, node: int, register: tuple[int, int, int]) -> None:
    registers[node, ADDRESS], registers[node, STEP], registers[node, MOVES] = register


@njit(_nrt=False, forceinline=True)
def _emit(plan: Integers, at: int, code: int, out: int, operands: tuple[int, ...]) -> int:
    plan[at, 0], plan[at, 1] = code, out
    for word in range(len(operands)):
        plan[at, 2 + word] = operands[word]
    return at + 1


@njit(_nrt=False)
def _run(like: Floats, plan: Integers, first: int, last: int, offset: int, vectors: int) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        at = (
            plan[i, 2] + (plan[i, 4] & offset),
            plan[i, 5] + (plan[i, 7] & offset),
            plan[i, 8] + (plan[i, 10] & offset),
            plan[i, 11] + (plan[i, 13] & offset),
        )
        steps = plan[i, 3], plan[i, 6], plan[i, 9], plan[i, 12]
        execute(like, plan[i, 0], vectors, plan[i, 1], at, steps)


@njit(_nrt=False)
def _add_products(like: Floats, tiles: Integers, last: int, vectors: int, gram: Floats) -> None:
    """Adds the inner products of tiles 0 to `last`, except the first's with itself."""
    for i in range(1, last + 1):
        if gram.shape[1] == 1:
            gram[i, 0] += dots(like, vectors, tiles[i], (tiles[0],))[0]
            continue
        for j in range(0, i + 1, 4):
            others = tiles[j], tiles[min(j + 1, i)], tiles[min(j + 2, i)], tiles[min(j + 3, i)]
            products = dots(like, vectors, tiles[i], others)
            for k in range(4):
                if j + k <= i:
                    gram[i, j + k] += products[k]


@_kernel
def interpret(
    codes: Integers,  # (programs, nodes)
    constants: Floats,  # (programs, nodes)
    slots: Integers,  # (programs, nodes)
    parameters: Floats,  # (groups * programs, parameters)
    columns: Floats,  # (variables + 2, rows)
    edges: Integers,  # (groups + 1,): where each group's rows begin, and the last one's end
    ceiling: Floats,  # (groups * programs,)
    gram: Floats,  # (groups * programs, size, size or 1), added to; or empty
    jacobian: Floats,  # (programs, size, rows), written; or empty
    loss: int,  # its first instruction, or 0 for the squared loss
    loss_parameter: float,
    first: int,
    last: int,
) -> None:
    """Lowers programs `first` to `last` to three-address code, and runs it tile by tile.

    Each group of rows has its own parameters; a plain table is one group. The outputs' `size` is
    1 + parameters, or 1 where no derivatives are wanted.
    """
    summing, width = len(gram) > 0, codes.shape[1]
    size = gram.shape[1] if summing else jacobian.shape[1]
    lanes, row_bytes = VECTOR_BYTES // columns.itemsize, columns.strides[0]
    tile = TAPE_TILE if size > 1 else VALUE_TILE

    memory = np.empty((2 * width + size + 4) * tile // columns.itemsize, columns.dtype)
    scratch = np.int64(memory.ctypes.data) + VECTOR_BYTES & -VECTOR_BYTES
    pool = np.empty((width + 2, lanes), columns.dtype)  # each constant, once in every lane
    pool[width], pool[width + 1] = 1, loss_parameter
    literals, inputs = np.int64(pool.ctypes.data), np.int64(columns.ctypes.data)
    target = (inputs + (len(columns) - 2) * row_bytes, VECTOR_BYTES, -1)
    weight = (target[ADDRESS] + row_bytes, VECTOR_BYTES, -1)
    one, setting = (
        (literals + width * VECTOR_BYTES, 0, 0),
        (literals + (width + 1) * VECTOR_BYTES, 0, 0),
    )
    terms, seed = scratch, _tile(scratch + tile) if loss else weight if summing else one
    scratch += 2 * tile

    plan = np.empty((3 * width + size + 4, WORDS), np.int64)
    values, adjoints = np.empty((width, 3), np.int64), np.empty((width, 3), np.int64)
    stack, lefts = np.empty(width, np.int64), np.empty(width, np.int64)
    tuned = np.empty(width, np.bool_)  # whether a node's subtree holds a parameter
    outputs, written = scratch + np.arange(size) * tile, np.empty(size, np.bool_)
    scratch += size * tile
    varying = np.empty(width, np.int64)  # the nodes that are parameters

    for p in range(first, last):
        wanted = not summing
        for q in range(p, len(gram), len(codes)):
            if gram[q, 0, 0] <= ceiling[q]:
                wanted = True
            else:
                gram[q, 0, 0] = np.inf
        if not wanted:
            continue

        count = height = root = used = varied = 0
        free = scratch
        for node in range(width):
            code, slot = codes[p, node], slots[p, node]
            if code == PAD:
                break
            root = node
            if code >= FIRST_VARIABLE:
                _put(values, node, (inputs + (code - FIRST_VARIABLE) * row_bytes, VECTOR_BYTES, -1))
                tuned[node] = False
            elif code < FIRST_OPERATOR:
                if slot:
                    varying[varied] = node
                    varied += 1
                else:
                    for lane in range(lanes):
                        pool[node, lane] = constants[p, node]
                _put(values, node, (literals + node * VECTOR_BYTES, 0, 0))
                tuned[node], used = slot > 0, max(used, slot if size > 1 else 0)
            else:
                height -= ARITY[code]
                left = lefts[node] = stack[height]
                tuned[node] = tuned[left] | tuned[node - 1]
                # Without derivatives, a value is read once, so its place on the stack will do.
                out = free if size > 1 else scratch + height * tile
                free += tile
                count = _emit(plan, count, code, out, _get(values, left) + _get(values, node - 1))
                _put(values, node, _tile(out))
            stack[height] = node
            height += 1
        fit = target + _get(values, root)
        if loss:
            count = _emit(plan, count, loss + TERM, terms, fit + weight + setting)
        elif summing:
            count = _emit(plan, count, RESIDUAL, outputs[0], fit + weight + setting)
        else:
            count = _emit(plan, count, COPY, outputs[0], _get(values, root))
        forward = count
        if loss and used:
            count = _emit(plan, count, loss + ROOT_WEIGHT, seed[ADDRESS], fit + weight + setting)
            count = _emit(plan, count, loss + WEIGHTED_RESIDUAL, outputs[0], fit + seed + setting)

        for slot in range(size):
            written[slot] = False
        _put(adjoints, root, seed)
        for node in range(root if used else -1, -1, -1):
            if not tuned[node]:
                continue
            code, above = codes[p, node], _get(adjoints, node)
            if code < FIRST_OPERATOR:
                slot = slots[p, node]
                if written[slot]:
                    count = _emit(plan, count, ADD, outputs[slot], above + _tile(outputs[slot]))
                elif above[ADDRESS] != outputs[slot]:
                    count = _emit(plan, count, COPY, outputs[slot], above)
                written[slot] = True
                continue
            operands = (
                _get(values, lefts[node]) + _get(values, node - 1) + _get(values, node) + above
            )
            for argument in range(ARITY[code]):
                child = node - 1 if argument else lefts[node]
                if not tuned[child]:
                    continue
                if code == ADD or (code == SUB and argument == 0):
                    _put(adjoints, child, above)
                    continue
                out = free
                free += tile
                count = _emit(plan, count, code + (1 + argument) * ADJOINT, out, operands)
                _put(adjoints, child, _tile(out))
        for slot in range(1, used + 1 if summing else size):
            if not written[slot]:
                count = _emit(plan, count, ZERO, outputs[slot], NOWHERE)

        for group in range(len(edges) - 1):
            q, end = group * len(codes) + p, edges[group + 1] * columns.itemsize
            if summing and not gram[q, 0, 0] <= ceiling[q]:
                continue
            for k in range(varied):
                for lane in range(lanes):
                    pool[varying[k], lane] = parameters[q, slots[p, varying[k]] - 1]
            for offset in range(edges[group] * columns.itemsize, end, tile):
                vectors = min(tile, end - offset) // VECTOR_BYTES
                _run(columns, plan, 0, forward, offset, vectors)
                if summing:
                    pair = (terms, weight[ADDRESS] + offset) if loss else (outputs[0], outputs[0])
                    gram[q, 0, 0] += dots(columns, vectors, pair[0], (pair[1],))[0]
                    if not gram[q, 0, 0] <= ceiling[q]:
                        gram[q, 0, 0] = np.inf
                        break
                _run(columns, plan, forward, count, offset, vectors)
                if summing:
                    _add_products(columns, outputs, used, vectors, gram[q])
                    continue
                for slot in range(size):
                    out = np.int64(jacobian.ctypes.data) + (p * size + slot) * row_bytes + offset
                    _emit(plan, count, COPY, out, _tile(outputs[slot]))
                    _run(columns, plan, count, count + 1, offset, vectors)
            for i in range(1, min(used + 1, gram.shape[2]) if summing else 0):
                for j in range(i):
                    gram[q, j, i] = gram[q, i, j]
    # These are reached by address alone, and Numba frees an array after its last mention.
    plan[0, 0] = len(memory) + len(pool) + len(columns)


@_kernel
def solve(gram: Floats, damping: Floats, steps: Floats) -> None:
    """`Backend.solve` by Cholesky's method, with no work spent on a program's padding."""
    factor = np.empty((gram.shape[1], gram.shape[1]))
    for p in range(len(gram)):
        size = steps.shape[1]
        while size > 0 and gram[p, size, size] == 0:
            size -= 1
        for i in range(size):
            for j in range(i + 1):
                rest = gram[p, i + 1, j + 1]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                if j < i:
                    factor[i, j] = rest * factor[j, j]
                else:  # the diagonal holds reciprocals
                    unused = gram[p, i + 1, i + 1] + damping[p, i] == 0
                    factor[i, i] = 0.0 if unused else 1 / np.sqrt(rest + damping[p, i])
            rest = gram[p, i + 1, 0]
            for k in range(i):
                rest -= factor[i, k] * steps[p, k]
            steps[p, i] = rest * factor[i, i]
        for i in range(size - 1, -1, -1):
            rest = steps[p, i]
            for k in range(i + 1, size):
                rest -= factor[k, i] * steps[p, k]
            steps[p, i] = rest * factor[i, i]
