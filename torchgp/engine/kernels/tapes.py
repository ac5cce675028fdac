"""A tree and its derivatives as a tape: a list of instructions, each of which fills a register.

Forward differentiation appends to the tape, by the rules of `engine/derivatives.py`. So it gives
derivatives of any order, and one interpreter bounds them all.
"""

import math

from torchgp.engine.codes import ADD, CONSTANT, DIV, FIRST_OPERATOR, FIRST_VARIABLE, MUL, PAD
from torchgp.engine.kernels.common import Floats, Floats2, Ints, Ints2, helper
from torchgp.engine.kernels.intervals import (
    EXP,
    IF,
    LARGEST,
    MEET,
    SQUARE,
    UNDEFINED,
    WHEN,
    Interval,
    bounds,
)

#: A register's row in the tape. A leaf's NAME is its column, or its parameter's slot. USES has a
#: bit for each variable below it, and REPEATS for those that occur twice, which make its bounds
#: too wide. Then come the registers of its partial derivatives, once they exist.
OPERATOR, A, B, C, NAME, USES, REPEATS, MARK, PARTIALS = range(9)
WORDS = PARTIALS + 3
#: The tape's last row holds its length, and that of the tree itself.
LENGTH, OF_TREE = 0, 1
ZERO, ONE = 0, 1  # the first of the rules' constants
UNKNOWN = -1
#: The steps of all rules; and where each of an operator's six begins, ends and has its result.
Rules = tuple[Ints2, Ints2]


@helper
def emit(tape: Ints2, code: int, a: int, b: int, c: int) -> int:
    """Appends an instruction. A tape that `is_full` overwrites its last one."""
    new = min(tape[-1, LENGTH], len(tape) - 2)
    tape[-1, LENGTH] = new + 1
    if code == MUL and a == b:
        code, b = SQUARE, ZERO
    uses, repeats = 0, 0
    for each in (a, b, c):
        repeats |= tape[each, REPEATS] | uses & tape[each, USES]
        uses |= tape[each, USES]
    tape[new, OPERATOR], tape[new, A], tape[new, B], tape[new, C] = code, a, b, c
    tape[new, NAME], tape[new, USES] = 0, uses
    tape[new, REPEATS] = tape[b, REPEATS] if code == MEET else repeats
    tape[new, PARTIALS] = tape[new, PARTIALS + 1] = tape[new, PARTIALS + 2] = UNKNOWN
    return new


@helper
def is_full(tape: Ints2) -> bool:
    """Whether instructions may have been lost."""
    return tape[-1, LENGTH] == len(tape) - 1


@helper
def rewind(tape: Ints2) -> None:
    """Forgets all derivatives."""
    tape[-1, LENGTH] = tape[-1, OF_TREE]
    for each in range(tape[-1, OF_TREE]):
        tape[each, PARTIALS] = tape[each, PARTIALS + 1] = tape[each, PARTIALS + 2] = UNKNOWN


@helper
def constant(tape: Ints2, values: Floats2, low: float, high: float) -> int:
    """Appends one. `values` has each register's bounds on a box, and then at a point."""
    new = emit(tape, CONSTANT, ZERO, ZERO, ZERO)
    values[new, 0], values[new, 1], values[new, 2], values[new, 3] = low, high, low, high
    return new


@helper
def load(
    tape: Ints2,
    values: Floats2,
    numbers: Floats2,
    tree: tuple[Ints, Floats, Floats, Ints],
    arities: Ints,
    variables: Ints,
    stack: Ints,
) -> tuple[int, int]:
    """Starts a tape with the rules' `numbers` and a tree: codes, constants' bounds, and slots.

    It gives the root, and how many registers of `variables` it has listed.
    """
    codes, lows, highs, slots = tree
    tape[-1, LENGTH] = tape[ZERO, USES] = tape[ZERO, REPEATS] = 0
    for each in range(len(numbers)):
        constant(tape, values, numbers[each, 0], numbers[each, 1])
    height = count = 0
    for node in range(len(codes)):
        code = codes[node]
        if code in (PAD, WHEN):  # whose arguments wait for the other branch
            continue
        if code < FIRST_OPERATOR:
            new = constant(tape, values, lows[node], highs[node])
            tape[new, NAME] = slots[node]
        elif code >= FIRST_VARIABLE:
            place = 0
            while place < count and tape[variables[place], NAME] != code - FIRST_VARIABLE:
                place += 1
            if place == count:
                new = variables[count] = emit(tape, PAD, ZERO, ZERO, ZERO)
                tape[new, NAME], tape[new, USES] = code - FIRST_VARIABLE, 1 << min(count, 62)
                count += 1
            new = variables[place]
        else:
            arity = 3 if code == IF else arities[code]
            height -= arity
            b, c = stack[height + 1] * (arity > 1), stack[height + 2] * (arity > 2)
            new = emit(tape, code, stack[height], b, c)
        stack[height] = new
        height += 1
    tape[-1, OF_TREE] = tape[-1, LENGTH]
    return stack[0], count


@helper
def needed(tape: Ints2, mark: int, found: Ints) -> int:
    """Lists and counts the registers that have `mark`, and the unmarked ones that they need."""
    for each in range(tape[-1, LENGTH] - 1, -1, -1):
        if tape[each, MARK] == mark:
            for argument in range(A, C + 1):
                if tape[tape[each, argument], MARK] == 0:
                    tape[tape[each, argument], MARK] = mark
    count = 0
    for each in range(tape[-1, LENGTH]):
        found[count] = each
        count += tape[each, MARK] == mark
    return count


@helper
def needed_for(tape: Ints2, root: int, found: Ints) -> int:
    """`needed` by `root`, which are marked 1."""
    for each in range(tape[-1, LENGTH]):
        tape[each, MARK] = each == root
    return needed(tape, 1, found)


@helper
def _operand(tape: Ints2, register: int, first: int, operand: int) -> int:
    """A rule's constant, if even; its step, if odd; or, from -1 down, `register` or an argument."""
    if operand < 0:
        return register if operand == -1 else tape[register, -1 - operand]
    return min(first + operand // 2, len(tape) - 2) if operand % 2 else operand // 2


@helper
def _applied(tape: Ints2, rules: Rules, register: int, rule: int) -> int:
    """The result of one of the rules of the register's operator; UNKNOWN if it has none."""
    steps, spans = rules
    place, first = 6 * tape[register, OPERATOR] + rule, tape[-1, LENGTH]
    if spans[place, 0] == UNKNOWN:
        return UNKNOWN
    for step in range(spans[place, 0], spans[place, 1]):
        a = _operand(tape, register, first, steps[step, A])
        b = _operand(tape, register, first, steps[step, B])
        emit(tape, steps[step, OPERATOR], a, b, _operand(tape, register, first, steps[step, C]))
    return _operand(tape, register, first, spans[place, 2])


@helper
def _plus_product(tape: Ints2, total: int, a: int, b: int) -> int:
    if a == ZERO or b == ZERO:
        return total
    term = b if a == ONE else a if b == ONE else emit(tape, MUL, a, b, ZERO)
    return term if total == ZERO else emit(tape, ADD, total, term, ZERO)


@helper
def differentiate(
    tape: Ints2, rules: Rules, registers: Ints, by: tuple[int, int], slopes: Ints
) -> None:
    """Fills `slopes` with the derivative of each of `registers` `by` a leaf's operator and name."""
    for each in registers:
        is_it = tape[each, OPERATOR] == by[0] and tape[each, NAME] == by[1]
        slopes[each] = ONE if is_it else ZERO
        for place in range(3 * (tape[each, OPERATOR] >= FIRST_OPERATOR)):
            inner = slopes[tape[each, A + place]]
            if inner != ZERO:
                if tape[each, PARTIALS + place] == UNKNOWN:
                    tape[each, PARTIALS + place] = _applied(tape, rules, each, place)
                partial = tape[each, PARTIALS + place]
                slopes[each] = _plus_product(tape, slopes[each], partial, inner)


@helper
def differentiate_closely(
    tape: Ints2,
    rules: Rules,
    registers: Ints,
    column: int,
    keeps_sign: bool,
    slopes: Ints,
    logs: Ints,
) -> None:
    """As `differentiate`, but a product f also gets f*(log f)', whose bounds are often far closer.

    `logs` are the derivatives of the logarithms; by that of the column, if it `keeps_sign`. For
    c*x/(k + x) that is 1 - 1/(1 + k/x), whose sign is plain on any box.
    """
    scale = ONE
    for index, each in enumerate(registers):
        differentiate(tape, rules, registers[index : index + 1], (PAD, column), slopes)
        code, a, b = tape[each, OPERATOR], tape[each, A], tape[each, B]
        if slopes[each] == ZERO:
            continue
        log = UNKNOWN
        if code == PAD and keeps_sign:
            scale, log = each, ONE
        elif code == EXP:
            log = _plus_product(tape, ZERO, slopes[a], scale)
        elif code != PAD:
            log = ZERO
            for place in range(3):
                inner = tape[each, A + place]
                if log != UNKNOWN and slopes[inner] != ZERO:
                    power = _applied(tape, rules, each, 3 + place)
                    log = (
                        power if power == UNKNOWN else _plus_product(tape, log, power, logs[inner])
                    )
        if log == UNKNOWN:
            log = emit(tape, DIV, _plus_product(tape, ZERO, slopes[each], scale), each, ZERO)
        logs[each] = log
        if slopes[a] != ZERO and slopes[b] != ZERO and (code in (MUL, DIV, MEET)):
            other = emit(tape, DIV, emit(tape, MUL, each, log, ZERO), scale, ZERO)
            slopes[each] = emit(
                tape, MEET, slopes[each], slopes[b] if code == MEET else other, ZERO
            )


@helper
def read(values: Floats2, register: int, at: int) -> Interval:
    """Its bounds on the box, `at` 0, or at the point, `at` 2."""
    return values[register, at], values[register, at + 1]


@helper
def run(tape: Ints2, values: Floats2, registers: Ints, at: int) -> None:
    """Bounds each of `registers`. A derivative may be unbounded, but no part of the tree may."""
    for each in registers:
        if tape[each, OPERATOR] >= FIRST_OPERATOR:
            a, b = read(values, tape[each, A], at), read(values, tape[each, B], at)
            low, high = bounds(tape[each, OPERATOR], a, b, read(values, tape[each, C], at))
            unbounded = low == -math.inf or high == math.inf
            if low >= LARGEST or high <= -LARGEST or (unbounded and each < tape[-1, OF_TREE]):
                low, high = UNDEFINED
            values[each, at], values[each, at + 1] = low, high
