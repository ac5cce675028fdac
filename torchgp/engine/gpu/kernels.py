"""The kernels that run programs. Every thread of a block runs one instruction, on its own rows.

Loops are `while`, since Triton's interpreter fails on a `range` that is not known in advance.
A barrier follows each store that other threads of the block may read.
"""

import triton
import triton.language as tl

from torchgp.engine.generated import import_source
from torchgp.engine.gpu import instructions as layout
from torchgp.engine.gpu.source import generated_source

_generated = import_source(generated_source().encode())
value, adjoints = _generated.value, _generated.adjoints
loss_value, loss_square = _generated.loss_value, _generated.loss_square

HEADER, WORDS, KINDS, COPY = map(
    tl.constexpr, (layout.HEADER, layout.WORDS, layout.KINDS, layout.COPY)
)
FIRST, COUNT, USED = map(tl.constexpr, range(layout.HEADER))
CODE, A, B, TUNED = map(tl.constexpr, range(layout.WORDS))
COLUMN, LITERAL, PARAMETER, LATER, EARLIER, ABSENT = map(tl.constexpr, range(layout.ABSENT + 1))


@triton.jit
def program_at(
    headers: tl.tensor, instructions: tl.tensor, program: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """A program's first instruction, and how many it has."""
    header = headers + program * HEADER
    return instructions + tl.load(header + FIRST).to(tl.int64) * WORDS, tl.load(header + COUNT)


@triton.jit
def rows_of(
    edges: tl.tensor, groups: tl.tensor, group: tl.tensor, rows: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Where a group's rows begin and end. One group alone has all `rows`, and needs no `edges`."""
    first, end = tl.load(edges + group, groups > 1, 0), tl.load(edges + group + 1, groups > 1, rows)
    # Groups are padded, so a thread can read its rows as one vector.
    return tl.multiple_of(first.to(tl.int32), 8), tl.multiple_of(end.to(tl.int32), 8)


@triton.jit
def _leaf(
    operand: tl.tensor, otherwise: tl.tensor, literals: tl.tensor, tile: tl.tensor
) -> tl.tensor:
    """A column's values on the `tile`, or a literal in every row, or else `otherwise`."""
    cells, stride, live = tile
    kind, index, result = operand % KINDS, operand // KINDS, otherwise
    if kind == COLUMN:
        result = tl.load(cells + index.to(tl.int64) * stride, live, 1.0)
    elif kind == LITERAL:
        result = tl.broadcast_to(tl.load(literals + index).to(otherwise.dtype), otherwise.shape)
    return result


@triton.jit
def target_of(tile: tl.tensor, target: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The column numbered `target`, and the roots of the weights, which follow it."""
    cells, stride, live = tile
    column = cells + target.to(tl.int64) * stride
    return tl.load(column, live, 1.0), tl.load(column + stride, live, 0.0)


@triton.jit(do_not_specialize=["target", "loss"])
def on_stack(
    headers: tl.tensor,
    instructions: tl.tensor,
    literals: tl.tensor,
    columns: tl.tensor,  # (variables + 2, rows), each `stride` long
    rows: tl.tensor,
    stride: tl.tensor,
    target: tl.tensor,  # the number of the target's column
    loss: tl.tensor,  # its code
    loss_parameter: tl.tensor,  # (1,)
    out: tl.tensor,  # (programs, slices) sums of the loss if SUMS, else (programs, rows) values
    SUMS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program without parameters on a slice of rows, with its partial results in registers."""
    program = tl.program_id(0).to(tl.int64)
    dtype: tl.constexpr = columns.dtype.element_ty
    code, count = program_at(headers, instructions, program)
    total = tl.zeros([BLOCK], dtype)
    start = tl.program_id(1) * BLOCK
    while start < rows:
        row = start + tl.arange(0, BLOCK)
        live = row < rows
        tile = columns + row, stride, live
        # Each needs zeros of its own: Triton drops a slot that starts as an alias from the loop.
        top = tl.zeros([BLOCK], dtype)
        s0 = tl.zeros([BLOCK], dtype)
        s1 = tl.zeros([BLOCK], dtype)
        s2 = tl.zeros([BLOCK], dtype)
        s3 = tl.zeros([BLOCK], dtype)
        s4 = tl.zeros([BLOCK], dtype)
        step = 0
        while step < count:
            words = code + step * WORDS
            operator, first, second = tl.load(words + CODE), tl.load(words + A), tl.load(words + B)
            a, b = _leaf(first, top, literals, tile), _leaf(second, top, literals, tile)
            kind_a, kind_b = first % KINDS, second % KINDS
            if (kind_a == EARLIER) | (kind_b == EARLIER):
                a, b = tl.where(kind_a == EARLIER, s0, a), tl.where(kind_b == EARLIER, s0, b)
                s0, s1, s2, s3 = s1, s2, s3, s4
            elif (kind_a != LATER) & (kind_b != LATER):
                s0, s1, s2, s3, s4 = top, s0, s1, s2, s3
            top = a if operator == COPY else value(operator, a, b)
            step += 1
        if SUMS:
            y, root = target_of(tile, target)
            k = tl.broadcast_to(tl.load(loss_parameter).to(dtype), [BLOCK])
            total += tl.where(live, loss_value(loss, top, y, k) * root * root, 0.0)
        else:
            tl.store(out + program * rows + row, top, live)
        start += tl.num_programs(1) * BLOCK
    if SUMS:
        place = program * tl.num_programs(1) + tl.program_id(1)
        tl.store(out + place, tl.sum(total.to(tl.float64)))


@triton.jit
def _operand(operand: tl.tensor, program: tl.tensor, tile: tl.tensor, tape: tl.tensor) -> tl.tensor:
    _, _, literals, parameters = program
    kind, index = operand % KINDS, operand // KINDS
    result = tl.zeros(tape.shape, tape.dtype.element_ty)
    if kind < PARAMETER:
        result = _leaf(operand, result, literals, tile)
    elif kind == PARAMETER:
        result = tl.broadcast_to(tl.load(parameters + index).to(result.dtype), tape.shape)
    elif kind != ABSENT:
        result = tl.load(tape + index * (2 * tape.shape[0]))
    return result


@triton.jit
def forward(program: tl.tensor, tile: tl.tensor, tape: tl.tensor) -> tl.tensor:
    """The program's values on the tile. Those of each instruction stay on the tape.

    `program` is its first instruction, their count, the literals, and its parameters from 1 up.
    `tape` points to the first row of (instructions, 2, BLOCK): values and adjoints.
    """
    code, count, _, _ = program
    result = tl.zeros(tape.shape, tape.dtype.element_ty)
    step = 0
    while step < count:
        words = code + step * WORDS
        operator = tl.load(words + CODE)
        a = _operand(tl.load(words + A), program, tile, tape)
        b = _operand(tl.load(words + B), program, tile, tape)
        result = a if operator == COPY else value(operator, a, b)
        tl.store(tape + step * (2 * tape.shape[0]), result)
        tl.debug_barrier()
        step += 1
    return result


@triton.jit
def _pass_down(operand: tl.tensor, adjoint: tl.tensor, tape: tl.tensor, out: tl.tensor) -> None:
    """Hands `adjoint` to an operand: to its place on the tape, or to its parameter's column."""
    cells, stride, live = out
    kind, index = operand % KINDS, operand // KINDS
    if kind == PARAMETER:
        column = cells + index.to(tl.int64) * stride
        tl.store(column, tl.load(column, live, 0.0) + adjoint, live)
    elif (kind == LATER) | (kind == EARLIER):
        tl.store(tape + (2 * index + 1) * tape.shape[0], adjoint)
    tl.debug_barrier()


@triton.jit
def reverse(
    program: tl.tensor, tile: tl.tensor, tape: tl.tensor, seed: tl.tensor, out: tl.tensor
) -> None:
    """After `forward`, adds `seed` times each derivative to its column of the tile `out`."""
    code, count, _, _ = program
    BLOCK: tl.constexpr = tape.shape[0]
    step = count - 1
    tl.store(tape + (2 * step + 1) * BLOCK, seed)
    tl.debug_barrier()
    while step >= 0:
        words, own = code + step * WORDS, tape + step * (2 * BLOCK)
        if tl.load(words + TUNED) != 0:
            operator, first, second = tl.load(words + CODE), tl.load(words + A), tl.load(words + B)
            by_a, by_b = tl.load(own + BLOCK), tl.zeros([BLOCK], seed.dtype)
            if operator != COPY:
                a, b = _operand(first, program, tile, tape), _operand(second, program, tile, tape)
                by_a, by_b = adjoints(operator, a, b, tl.load(own), by_a)
            _pass_down(first, by_a, tape, out)
            _pass_down(second, by_b, tape, out)
        step -= 1


@triton.jit(do_not_specialize=["groups", "programs", "width", "size", "longest", "slices"])
def on_tape(
    headers: tl.tensor,
    instructions: tl.tensor,
    literals: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    stride: tl.tensor,
    parameters: tl.tensor,  # (groups * programs, width), of which the first is unused
    jacobian: tl.tensor,  # (programs, size, rows), zero at first: the values, then the derivatives
    scratch: tl.tensor,  # (blocks, 2 * longest + size, BLOCK)
    edges: tl.tensor,  # (groups + 1,)
    groups: tl.tensor,
    programs: tl.tensor,
    width: tl.tensor,
    size: tl.tensor,  # `width`, or 1 for values alone
    longest: tl.tensor,
    slices: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Each block takes its turns at a program and a slice of a group's rows."""
    item, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    tape = scratch + item * (2 * longest + size) * BLOCK + lanes
    while item // slices // programs < groups:
        fit = item // slices
        code, count = program_at(headers, instructions, fit % programs)
        program = code, count, literals, parameters + fit * width
        start, end = rows_of(edges, groups, fit // programs, rows)
        start += (item % slices).to(tl.int32) * BLOCK
        while start < end:
            row = start + lanes
            live, out = row < end, jacobian + fit % programs * size * rows + row
            tile = columns + row, stride, live
            values = forward(program, tile, tape)
            tl.store(out, values, live)
            if size > 1:
                reverse(program, tile, tape, tl.full([BLOCK], 1.0, values.dtype), (out, rows, live))
            tl.debug_barrier()
            start += slices * BLOCK
        item += tl.num_programs(0)
