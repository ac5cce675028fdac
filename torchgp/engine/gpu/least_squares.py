"""The kernels of the normal equations and of Levenberg-Marquardt, with no Jacobian in memory.

A block holds the derivatives of one tile of rows beside its tape, and adds their products to the
normal equations. The method is that of `engine/levenberg_marquardt.py`, for one program at a time.
Vectors and matrices are float64 and `size` wide; entry 0 is the residual's, and a program touches
only as many more as it has parameters. With groups, each program is fitted once for each.
"""

import triton
import triton.language as tl

from torchgp.engine.gpu.kernels import (
    HEADER,
    USED,
    forward,
    loss_square,
    loss_value,
    program_at,
    reverse,
    rows_of,
    target_of,
)

#: What is known of each program between steps: five numbers, its best parameters and their scales.
LOSS, FIRST_LOSS, DAMPING, STEPS, STARTED, BEST = map(tl.constexpr, range(6))
#: The method's settings, in the order of `Descent`, after the loss's parameter.
ITERATIONS, FIRST_DAMPING, LEAST_DAMPING, TOLERANCE, EASE, STIFFEN = map(tl.constexpr, range(1, 7))
_LANES = tl.constexpr(64)  # entries of a vector or a matrix that are worked on at once
_PRODUCTS = tl.constexpr(8)  # inner products that are taken at once


@triton.jit
def _add_products(
    slopes: tl.tensor, gram: tl.tensor, size: tl.tensor, used: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Adds the inner products of `slopes` (1 + used, BLOCK), except the first's with itself."""
    lanes = tl.arange(0, BLOCK)
    first = 0
    while first <= used:
        j = first + tl.arange(0, _PRODUCTS)
        others = tl.load(slopes + j[:, None] * BLOCK + lanes[None, :], j[:, None] <= used, 0.0)
        i = tl.maximum(first, 1)
        while i <= used:
            products = tl.sum(others * tl.load(slopes + i * BLOCK + lanes)[None, :], 1)
            total = tl.load(gram + i * size + j, j <= i, 0.0) + products.to(tl.float64)
            tl.store(gram + i * size + j, total, j <= i)
            tl.store(gram + j * size + i, total, j < i)
            i += 1
        first += _PRODUCTS
    tl.debug_barrier()


@triton.jit
def _entries(start: tl.tensor, used: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The row and column of some entries of a matrix (1 + used, 1 + used), and which exist."""
    entry = start + tl.arange(0, _LANES)
    i = entry // (used + 1)
    return i, entry % (used + 1), i <= used


@triton.jit
def _solve(
    gram: tl.tensor,
    work: tl.tensor,
    scales: tl.tensor,
    damping: tl.tensor,
    size: tl.tensor,
    used: tl.tensor,
) -> None:
    """Gauss-Jordan elimination of the damped equations, which leaves `work` diagonal.

    Its pivots are the squares of Cholesky's, and one that is not positive makes the step NaN.
    """
    entries = (used + 1) * (used + 1)
    start = 0
    while start < entries:
        i, j, live = _entries(start, used)
        entry, diagonal = tl.load(gram + i * size + j, live, 0.0), live & (i == j)
        # A parameter that once mattered stays damped, or it would run off once it matters less.
        scale = tl.maximum(0.5 * tl.load(scales + i, diagonal, 0.0), entry)
        tl.store(scales + i, scale, diagonal)
        raised = entry + damping * scale
        raised = tl.where(raised == 0, 1.0, raised)  # a parameter without effect stays where it is
        tl.store(work + i * size + j, tl.where(diagonal, raised, entry), live)
        start += _LANES
    tl.debug_barrier()
    k = 1
    while k <= used:
        pivot = tl.load(work + k * size + k)
        pivot = tl.where(pivot > 0, pivot, float("nan"))
        start = 0
        while start < entries:
            i, j, live = _entries(start, used)
            live &= (i > 0) & (i != k) & ((j == 0) | (j > k))
            share = tl.load(work + i * size + k, live, 0.0) / pivot
            own = work + i * size + j
            rest = tl.load(own, live, 0.0) - share * tl.load(work + k * size + j, live, 0.0)
            tl.store(own, rest, live)
            start += _LANES
        tl.debug_barrier()
        k += 1


@triton.jit
def _propose(
    gram: tl.tensor,
    work: tl.tensor,
    best: tl.tensor,
    trial: tl.tensor,
    size: tl.tensor,
    used: tl.tensor,
) -> tl.tensor:
    """After `_solve`, steps from `best` to `trial`. Returns the gain that the step promises."""
    promise = tl.zeros([_LANES], tl.float64)
    start = 1
    while start <= used:
        i = start + tl.arange(0, _LANES)
        live = i <= used
        pivot = tl.load(work + i * size + i, live, 1.0)
        step = tl.load(work + i * size, live, 0.0) / tl.where(pivot > 0, pivot, float("nan"))
        tl.store(trial + i, tl.load(best + i, live, 0.0) + step, live)
        promise += step * tl.load(gram + i, live, 0.0)
        start += _LANES
    tl.debug_barrier()
    return tl.sum(promise)


@triton.jit
def _advance(
    settings: tl.tensor,
    state: tl.tensor,
    trial: tl.tensor,
    tried: tl.tensor,  # the normal equations at `trial`; then room for the elimination
    gram: tl.tensor,  # those at the best parameters
    size: tl.tensor,
    used: tl.tensor,
) -> tl.tensor:
    """Accepts or rejects `trial`, and puts the next in its place.

    Returns the sum that the next must beat, or -1 when the program is finished.
    """
    best, found, least = state + BEST, tl.load(tried), tl.load(settings + LEAST_DAMPING)
    ease, steps, sums = tl.load(settings + EASE), tl.load(state + STEPS), tl.load(state + LOSS)
    started = tl.load(state + STARTED) != 0
    overshot = started & ~(found < sums)
    change = tl.where(overshot, tl.load(settings + STIFFEN), ease)
    damping = tl.maximum(tl.load(state + DAMPING) * change, least)
    damping = tl.where(started, damping, tl.load(settings + FIRST_DAMPING))
    sums = tl.where(overshot, sums, found)
    start = 0
    while ~overshot & (start < (used + 1) * (used + 1)):
        i, j, live = _entries(start, used)
        tl.store(gram + i * size + j, tl.load(tried + i * size + j, live), live)
        tl.store(best + i, tl.load(trial + i, live & (j == 0)), live & (j == 0))
        start += _LANES
    tl.debug_barrier()

    ceiling = tl.full([], -1.0, tl.float64)
    searching = (sums < float("inf")) & (used > 0)
    while searching & (steps < tl.load(settings + ITERATIONS)):
        _solve(gram, tried, best + size, damping, size, used)
        promise = _propose(gram, tried, best, trial, size, used)
        slight = promise <= tl.load(settings + TOLERANCE) * sums
        ceiling = tl.where(slight, ceiling, sums)
        # In a narrow valley a damped step promises little, though an undamped one would gain much.
        searching = slight & ~overshot & (damping > least)
        damping = tl.where(
            slight, tl.maximum(damping * (ease * ease * ease * ease), least), damping
        )
        steps += 1
    tl.store(state + FIRST_LOSS, sums, ~started)
    tl.store(state + LOSS, sums)
    tl.store(state + DAMPING, damping)
    tl.store(state + STEPS, steps)
    tl.store(state + STARTED, 1.0)
    tl.debug_barrier()
    return ceiling


@triton.jit(do_not_specialize=["size"])
def advance(
    parameter_counts: tl.tensor,  # (programs,)
    settings: tl.tensor,
    states: tl.tensor,  # (programs, BEST + 2 * size): at first, zeros around the parameters
    trials: tl.tensor,  # (programs, size)
    tried: tl.tensor,  # (programs, size, size), as is the next
    grams: tl.tensor,
    ceilings: tl.tensor,  # (programs,)
    size: tl.tensor,
) -> None:
    """One step for each unfinished program, from normal equations that were summed by slices."""
    p = tl.program_id(0).to(tl.int64)
    if tl.load(ceilings + p) >= 0:
        state, matrix = states + p * (2 * size + BEST), p * size * size
        used, trial = tl.load(parameter_counts + p), trials + p * size
        ceiling = _advance(settings, state, trial, tried + matrix, grams + matrix, size, used)
        tl.store(ceilings + p, ceiling)


@triton.jit(
    do_not_specialize=[
        *("target", "loss", "groups", "programs", "width", "size", "longest", "slices", "descends")
    ]
)
def normal_equations(
    headers: tl.tensor,
    instructions: tl.tensor,
    literals: tl.tensor,
    columns: tl.tensor,  # (variables + 2, rows), each `stride` long
    rows: tl.tensor,
    stride: tl.tensor,
    target: tl.tensor,  # the number of the target's column
    loss: tl.tensor,  # its code
    settings: tl.tensor,
    trials: tl.tensor,  # (fits, width): the parameters; the fits are groups * programs
    ceilings: tl.tensor,  # (fits,): a sum that passes its ceiling is abandoned as infinite
    out: tl.tensor,  # (fits, slices, size, size)
    states: tl.tensor,  # as for `advance`, and used only if it `descends`; so is the next
    grams: tl.tensor,
    scratch: tl.tensor,  # (blocks, 2 * longest + size, BLOCK)
    edges: tl.tensor,  # (groups + 1,)
    groups: tl.tensor,
    programs: tl.tensor,
    width: tl.tensor,
    size: tl.tensor,  # `width`, or 1 for the loss alone
    longest: tl.tensor,
    slices: tl.tensor,
    descends: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Each block takes its turns at a program and a slice of a group's rows, and sums equations.

    If it `descends`, the one slice is all the rows, and it steps until the program is finished.
    """
    dtype: tl.constexpr = columns.dtype.element_ty
    item, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    slopes = scratch + item * (2 * longest + size) * BLOCK
    tape = slopes + size * BLOCK + lanes
    k = tl.broadcast_to(tl.load(settings).to(dtype), [BLOCK])
    while item // slices // programs < groups:
        p, gram = item // slices, out + item * size * size
        code, count = program_at(headers, instructions, p % programs)
        used = tl.minimum(tl.load(headers + p % programs * HEADER + USED), size - 1)
        first, end = rows_of(edges, groups, p // programs, rows)
        trial = trials + p * width
        program = code, count, literals, trial
        ceiling, rounds = tl.load(ceilings + p), 0
        while (rounds == 0) | (descends != 0) & (ceiling >= 0):
            entry = 0
            while entry < (used + 1) * (used + 1):
                i, j, exists = _entries(entry, used)
                tl.store(gram + i * size + j, 0.0, exists)
                entry += _LANES
            total = tl.zeros([], tl.float64)
            start = first + (item % slices).to(tl.int32) * BLOCK
            while (start < end) & (total <= ceiling):
                live = start + lanes < end
                tile = columns + start + lanes, stride, live
                values = forward(program, tile, tape)
                y, root = target_of(tile, target)
                terms = tl.where(live, loss_value(loss, values, y, k) * root * root, 0.0)
                total += tl.sum(terms).to(tl.float64)
                if (used > 0) & (total <= ceiling):
                    residual, stiffness = loss_square(loss, values, y, k)
                    root *= tl.sqrt(stiffness)
                    tl.store(slopes + lanes, tl.where(live, residual * root, 0.0))
                    slot = 1
                    while slot <= used:
                        tl.store(slopes + slot * BLOCK + lanes, 0.0)
                        slot += 1
                    reverse(program, tile, tape, root, (slopes + lanes, BLOCK, live))
                    _add_products(slopes, gram, size, used, BLOCK)
                start += slices * BLOCK
            tl.debug_barrier()
            tl.store(gram, tl.where(total <= ceiling, total, float("inf")))
            tl.debug_barrier()
            if descends != 0:
                state, best = states + p * (2 * size + BEST), grams + p * size * size
                ceiling = _advance(settings, state, trial, gram, best, size, used)
            rounds += 1
        item += tl.num_programs(0)
