"""What the kernels share: their types, and the walks over one postfix tree."""

from collections.abc import Callable
from typing import Annotated, Any, get_args

import numpy as np
from numba import boolean, float32, float64, int64, njit
from numpy.typing import NDArray

from torchgp.engine.codes import ADD, CONSTANT, DIV, FIRST_VARIABLE, FIXED, MUL, PAD, SUB

Ints = Annotated[NDArray[np.int64], int64[::1]]
Ints2 = Annotated[NDArray[np.int64], int64[:, ::1]]
Floats = Annotated[NDArray[np.float64], float64[::1]]
Floats2 = Annotated[NDArray[np.float64], float64[:, ::1]]
Floats3 = Annotated[NDArray[np.float64], float64[:, :, ::1]]
Singles = Annotated[NDArray[np.float32], float32[::1]]
Singles2 = Annotated[NDArray[np.float32], float32[:, ::1]]
Marks = Annotated[NDArray[np.bool_], boolean[::1]]
Marks2 = Annotated[NDArray[np.bool_], boolean[:, ::1]]
#: The codes and the constants (trees, nodes) of a batch of trees.
Batch = tuple[Ints2, Floats2]
_SCALARS = {int: int64, float: float64, bool: boolean}
#: Sums may be reordered, so that they are vectorised. NaN and infinity keep their meaning.
REORDERED = {"reassoc", "contract", "arcp"}

SUM, PRODUCT = 1, 2


def compiled(function: Callable[..., Any], fastmath: Any = False) -> Any:
    """A kernel, for the types that its arguments are annotated with. It frees the GIL."""
    options = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    found = njit(**options, fastmath=fastmath)(function)
    kinds = (kind for name, kind in function.__annotations__.items() if name != "return")
    found.argument_types = tuple(_SCALARS.get(kind) or get_args(kind)[1] for kind in kinds)
    return found


def vectorised(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered."""
    return compiled(function, REORDERED)


def helper(function: Callable[..., Any], fastmath: Any = False) -> Any:
    """A function that kernels call. It allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return njit(**options, error_model="numpy", fastmath=fastmath)(function)


@helper
def choice(bounds: Floats, uniform: float) -> int:
    """A choice by the running sum of the odds; 0 if all are zero."""
    drawn, low, high = uniform * bounds[-1], 0, len(bounds) - 1
    while low < high and bounds[-1] > 0:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bounds[middle] <= drawn else (low, middle)
    return low


@helper
def arity_of(arities: Ints, code: int) -> int:
    """`arities` is by code, and its last stands for every variable."""
    return arities[min(code, FIRST_VARIABLE)]


@helper
def is_constant(code: int) -> bool:
    """Tuned or fixed."""
    return CONSTANT <= code <= FIXED


@helper
def size_of(codes: Ints) -> int:
    """The nodes before the padding."""
    size = 0
    while size < len(codes) and codes[size] != PAD:
        size += 1
    return size


@helper
def start_of(codes: Ints, arities: Ints, node: int) -> int:
    """Where the subtree that ends at `node` begins."""
    missing = arity_of(arities, codes[node])
    while missing and node > 0:
        node -= 1
        missing += arity_of(arities, codes[node]) - 1
    return node


@helper
def copy(
    codes: Ints, constants: Floats, first: int, last: int, to_codes: Ints, to: Floats, at: int
) -> int:
    """Writes the nodes from `first` up to `last` at `at`, and says where they end."""
    for node in range(first, last):
        to_codes[at], to[at] = codes[node], constants[node]
        at += 1
    return at


@helper
def find_parents(codes: Ints, size: int, arities: Ints, parents: Ints, stack: Ints) -> None:
    """A root is its own parent."""
    height = 0
    for node in range(size):
        for _ in range(min(arity_of(arities, codes[node]), height)):
            height -= 1
            parents[stack[height]] = node
        parents[node] = stack[height] = node
        height += 1


@helper
def chain_of(code: int) -> int:
    """SUM or PRODUCT for the operators that nest to make one of any length, and else 0."""
    return SUM if code in (ADD, SUB) else PRODUCT if code in (MUL, DIV) else 0


@helper
def is_link(codes: Ints, parents: Ints, node: int) -> bool:
    """Whether the node continues its parent's sum or product."""
    own = chain_of(codes[node])
    return own != 0 and parents[node] != node and own == chain_of(codes[parents[node]])


@helper
def find_chains(codes: Ints, size: int, parents: Ints, heads: Ints, inverted: Marks) -> None:
    """For each node: the top of its parent's chain, and whether that subtracts or divides by it."""
    for node in range(size - 1, -1, -1):
        parent = parents[node]
        within = parent != node and is_link(codes, parents, parent)
        heads[node] = heads[parent] if within else parent
        flips = parent == node + 1 and (codes[parent] == SUB or codes[parent] == DIV)
        inverted[node] = (within and inverted[parent]) != flips


@helper
def find_weights(
    codes: Ints, size: int, parents: Ints, heads: Ints, inverted: Marks, weights: Marks, bare: Marks
) -> None:
    """Marks the tuned constants in which a tree is linear, and the terms that have none."""
    for node in range(size - 1, -1, -1):
        head, tuned = heads[node], codes[node] == CONSTANT
        outer = parents[node] == node or (parents[head] == head and chain_of(codes[head]) == SUM)
        is_term = outer and chain_of(codes[node]) != SUM
        bare[node], weights[node] = is_term and not is_constant(codes[node]), is_term and tuned
        is_factor = chain_of(codes[head]) == PRODUCT and not inverted[node]
        if tuned and is_factor and bare[head]:
            weights[node], bare[head] = True, False
