"""The GPU kernels. Every thread of a block runs the same instruction, on rows of its own.

Loops are `while`, since Triton's interpreter fails on a `range` that is not known in advance.
"""

import triton
import triton.language as tl

from torchgp.engine.generated import import_source
from torchgp.engine.gpu import lowering
from torchgp.engine.gpu.source import operators_source

_operators = import_source(operators_source().encode())
value, adjoints = _operators.value, _operators.adjoints

WORDS, COPY = tl.constexpr(lowering.WORDS), tl.constexpr(lowering.COPY)
CODE, NODE, KIND_A, INDEX_A, KIND_B, INDEX_B, SLOT_A, SLOT_B = map(
    tl.constexpr, range(lowering.WORDS)
)
COLUMN, LITERAL, LATER, EARLIER, ABSENT = map(tl.constexpr, range(lowering.ABSENT + 1))


@triton.jit
def _leaf(
    kind: tl.tensor,
    index: tl.tensor,
    otherwise: tl.tensor,
    constants: tl.tensor,
    cells: tl.tensor,
    stride: tl.tensor,
    live: tl.tensor,
) -> tl.tensor:
    """A column's values at `cells`, or a constant in every row, or else `otherwise`."""
    result = otherwise
    if kind == COLUMN:
        result = tl.load(cells + index.to(tl.int64) * stride, live, 1.0)
    elif kind == LITERAL:
        result = tl.broadcast_to(tl.load(constants + index), otherwise.shape)
    return result


@triton.jit(do_not_specialize=["width", "target"])
def on_stack(
    instructions: tl.tensor,  # (programs, width, WORDS)
    counts: tl.tensor,  # (programs,)
    constants: tl.tensor,  # (programs, width)
    columns: tl.tensor,  # (variables + 2, rows), each `stride` long
    out: tl.tensor,  # (programs, slices) sums of squares if SUMS, else (programs, rows) values
    width: tl.tensor,
    target: tl.tensor,  # the number of the target's column; the weights follow it
    rows: tl.tensor,
    stride: tl.tensor,
    SUMS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program on every tile of a slice of rows, with its partial results in registers."""
    program = tl.program_id(0).to(tl.int64)
    dtype: tl.constexpr = columns.dtype.element_ty
    count, constants = tl.load(counts + program), constants + program * width
    total = tl.zeros([BLOCK], dtype)
    tile = tl.program_id(1)
    while tile * BLOCK < rows:
        row = tile * BLOCK + tl.arange(0, BLOCK)
        live, cells = row < rows, columns + row
        # Each needs zeros of its own: Triton drops a slot that starts as an alias from the loop.
        top = tl.zeros([BLOCK], dtype)
        s0 = tl.zeros([BLOCK], dtype)
        s1 = tl.zeros([BLOCK], dtype)
        s2 = tl.zeros([BLOCK], dtype)
        s3 = tl.zeros([BLOCK], dtype)
        s4 = tl.zeros([BLOCK], dtype)
        step = 0
        while step < count:
            words = instructions + (program * width + step) * WORDS
            code, kind_a, kind_b = (
                tl.load(words + CODE),
                tl.load(words + KIND_A),
                tl.load(words + KIND_B),
            )
            a = _leaf(kind_a, tl.load(words + INDEX_A), top, constants, cells, stride, live)
            b = _leaf(kind_b, tl.load(words + INDEX_B), top, constants, cells, stride, live)
            if (kind_a == EARLIER) | (kind_b == EARLIER):
                a, b = tl.where(kind_a == EARLIER, s0, a), tl.where(kind_b == EARLIER, s0, b)
                s0, s1, s2, s3 = s1, s2, s3, s4
            elif (kind_a != LATER) & (kind_b != LATER):
                s0, s1, s2, s3, s4 = top, s0, s1, s2, s3
            top = a if code == COPY else value(code, a, b)
            step += 1
        if SUMS:
            cells += target.to(tl.int64) * stride
            residual = (tl.load(cells, live, 0.0) - top) * tl.load(cells + stride, live, 0.0)
            total += tl.where(live, residual * residual, 0.0)
        else:
            tl.store(out + program * rows + row, top, live)
        tile += tl.num_programs(1)
    if SUMS:
        tl.store(
            out + program * tl.num_programs(1) + tl.program_id(1), tl.sum(total.to(tl.float64))
        )


@triton.jit
def _operand(
    words: tl.tensor,
    tape: tl.tensor,
    constants: tl.tensor,
    cells: tl.tensor,
    stride: tl.tensor,
    live: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """The operand whose kind is at `words`, and whose index follows."""
    kind, index = tl.load(words), tl.load(words + 1)
    result = _leaf(
        kind, index, tl.zeros([BLOCK], cells.dtype.element_ty), constants, cells, stride, live
    )
    if (kind == LATER) | (kind == EARLIER):
        result = tl.load(tape + index * BLOCK)
    return result


@triton.jit
def _pass_down(
    words: tl.tensor,
    slot: tl.tensor,
    adjoint: tl.tensor,
    tape: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Hands `adjoint` to an operand: to its place on the tape, or to its parameter's column."""
    kind = tl.load(words)
    if (kind == LATER) | (kind == EARLIER):
        tl.store(tape + tl.load(words + 1) * BLOCK, adjoint)
    elif slot > 0:
        column = out + slot.to(tl.int64) * rows
        tl.store(column, tl.load(column, live, 0.0) + adjoint, live)
    tl.debug_barrier()


@triton.jit(do_not_specialize=["width", "programs", "size"])
def on_tape(
    instructions: tl.tensor,
    counts: tl.tensor,
    constants: tl.tensor,
    columns: tl.tensor,
    scratch: tl.tensor,  # (blocks, 2, width, BLOCK): each node's value, and its adjoint
    jacobian: tl.tensor,  # (programs, size, rows), zero at first: the values, then the derivatives
    width: tl.tensor,
    programs: tl.tensor,
    size: tl.tensor,
    rows: tl.tensor,
    stride: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Each block takes its turns at a program and a tile: a forward sweep, then a reverse one."""
    item, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    values = scratch + item * 2 * width * BLOCK + lanes
    slopes = values + width * BLOCK
    while item // programs * BLOCK < rows:
        program, row = item % programs, (item // programs).to(tl.int32) * BLOCK + lanes
        live, cells, out = row < rows, columns + row, jacobian + program * size * rows + row
        count, literals = tl.load(counts + program), constants + program * width
        step = 0
        while step < count * tl.where(size > 1, 2, 1):
            place = tl.where(step < count, step, 2 * count - 1 - step)
            words = instructions + (program * width + place) * WORDS
            code, node = tl.load(words + CODE), tl.load(words + NODE) * BLOCK
            a = _operand(words + KIND_A, values, literals, cells, stride, live, BLOCK)
            b = _operand(words + KIND_B, values, literals, cells, stride, live, BLOCK)
            if step < count:
                result = a if code == COPY else value(code, a, b)
                tl.store(values + node, result)
                if step == count - 1:
                    tl.store(out, result, live)
                    tl.store(slopes + node, tl.full([BLOCK], 1.0, a.dtype))
                tl.debug_barrier()
            else:
                first = tl.load(slopes + node)
                second = tl.zeros([BLOCK], a.dtype)
                if code != COPY:
                    first, second = adjoints(code, a, b, tl.load(values + node), first)
                _pass_down(
                    words + KIND_A, tl.load(words + SLOT_A), first, slopes, out, rows, live, BLOCK
                )
                _pass_down(
                    words + KIND_B, tl.load(words + SLOT_B), second, slopes, out, rows, live, BLOCK
                )
            step += 1
        item += tl.num_programs(0)
