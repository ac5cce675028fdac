"""The host's kernel that lowers trees. `lowering` runs a copy, from where Numba can cache it."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from torchgp.engine.codes import FIRST_VARIABLE, PAD
from torchgp.engine.gpu.instructions import (
    ABSENT,
    COLUMN,
    COPY,
    EARLIER,
    KINDS,
    LATER,
    LITERAL,
    PARAMETER,
)


@njit(nogil=True, cache=True)
def lower(
    codes: NDArray[np.int64],  # (programs, nodes), as are the next two
    constants: NDArray[np.float64],
    slots: NDArray[np.int64],
    arities: NDArray[np.int64],  # by code
    headers: NDArray[np.int32],  # (programs, HEADER), written, as are the next two
    instructions: NDArray[np.int32],  # (programs * nodes, WORDS)
    literals: NDArray[np.float64],  # (programs * nodes,)
) -> tuple[int, int, int]:
    """Writes one instruction for each operator, and the programs end to end.

    The argument that holds more results at once is computed first (Sethi and Ullman's order).
    Returns the numbers of instructions and literals, and the most results that are held at once.
    """
    width = codes.shape[1]
    # Of each node's subtree: its first node, instructions, results held and last parameter.
    start, length, depth, used = np.empty((4, width), np.int64)
    operand, offset = np.empty((2, width), np.int64)
    written = pooled = deepest = 0
    for p in range(len(codes)):
        root = 0
        for node in range(width):
            code, slot = codes[p, node], slots[p, node]
            if code == PAD and node > 0:
                break
            root, arity = node, arities[min(code, FIRST_VARIABLE)]
            if arity == 0:
                start[node], length[node], depth[node], used[node] = node, 0, 0, slot
                if code >= FIRST_VARIABLE:
                    operand[node] = COLUMN + KINDS * (code - FIRST_VARIABLE)
                elif slot:
                    operand[node] = PARAMETER + KINDS * slot
                else:
                    operand[node], literals[pooled] = LITERAL + KINDS * pooled, constants[p, node]
                    pooled += 1
                continue
            right = node - 1
            left = start[right] - 1 if arity == 2 else right
            start[node], used[node] = start[left], max(used[left], used[right])
            length[node] = 1 + length[right] + length[left] * (arity == 2)
            tied = arity == 2 and depth[left] == depth[right]
            depth[node] = max(depth[left] + tied, depth[right], 1)

        offset[root] = 0
        if length[root] == 0:
            instructions[written] = COPY, operand[root], ABSENT, min(used[root], 1)
        for node in range(root, -1, -1):
            if length[node] == 0:
                continue
            right = node - 1
            left = start[right] - 1 if start[right] > start[node] else right
            early, late = (left, right) if depth[left] >= depth[right] else (right, left)
            offset[late] = offset[node] + length[early]
            offset[early] = offset[node]
            for child in (early, late):
                if length[child]:
                    kind = EARLIER if child != late and length[late] else LATER
                    operand[child] = kind + KINDS * (offset[child] + length[child] - 1)
            second = ABSENT if left == right else operand[right]
            place = written + offset[node] + length[node] - 1
            instructions[place] = codes[p, node], operand[left], second, min(used[node], 1)
        count = max(length[root], 1)
        headers[p] = written, count, used[root]
        written, deepest = written + count, max(deepest, depth[root])
    return written, pooled, deepest
