"""Proves conditions on a box by branch and bound (Hansen and Walster's, for global optimisation).

A condition says that sign*(g - limit) is never negative, where g is a tree or its first or second
derivative by a column. With a sign of zero it says only that the tree is finite.
"""

import math

import numpy as np

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, PAD, SUB
from torchgp.engine.kernels.common import Floats, Floats2, Floats3, Ints, Ints2, compiled, helper
from torchgp.engine.kernels.intervals import IF, add, meet, multiply
from torchgp.engine.kernels.tapes import (
    LENGTH,
    MARK,
    NAME,
    OPERATOR,
    REPEATS,
    USES,
    WORDS,
    ZERO,
    A,
    C,
    Rules,
    constant,
    differentiate,
    differentiate_closely,
    emit,
    is_full,
    load,
    needed,
    needed_for,
    read,
    rewind,
    run,
)

PROVED, UNDECIDED, BROKEN = range(3)
BOX, POINT = 0, 2
REGISTERS_PER_NODE = 500
DEEPEST = 100  # boxes that wait


@helper
def _excess(
    tape: Ints2, values: Floats2, rules: Rules, root: int, condition: Floats, work: Ints2
) -> int:
    """The register that must not be negative."""
    order, column, sign, limit = condition[0], int(condition[1]), condition[2], condition[3]
    rewind(tape)
    for _ in range(int(order)):
        own = work[0, : needed_for(tape, root, work[0])]
        differentiate_closely(tape, rules, own, column, condition[4] > 0, work[1], work[2])
        root = work[1, root]
    if sign == 0:
        return root
    bound = constant(tape, values, limit, limit)
    return emit(tape, SUB, root, bound, ZERO) if sign > 0 else emit(tape, SUB, bound, root, ZERO)


@helper
def _middle(low: float, high: float) -> float:
    """Geometric where the sign is kept, since inputs often span decades."""
    geometric = math.copysign(math.sqrt(abs(low)) * math.sqrt(abs(high)), low)
    return min(max(geometric if low * high > 0 else low / 2 + high / 2, low), high)


@helper
def _worsen(tape: Ints2, values: Floats2, own: Ints, variables: Ints, box: Floats2) -> float:
    """Moves the point to those faces of `box` where the last of `own` is lower; and gives that."""
    worst = values[own[-1], POINT + 1]
    for place, each in enumerate(variables):
        best = values[each, POINT]
        for end in range(2 * (tape[each, MARK] == 1)):
            values[each, POINT] = values[each, POINT + 1] = box[place, end]
            run(tape, values, own, POINT)
            if values[own[-1], POINT + 1] < worst:
                worst, best = values[own[-1], POINT + 1], box[place, end]
        values[each, POINT] = values[each, POINT + 1] = best
    return worst


@helper
def _tighten(tape: Ints2, values: Floats2, own: Ints, variables: Ints, gradient: Ints2) -> None:
    """Bounds each register again, and by the mean value theorem where a variable repeats in it."""
    for index, each in enumerate(own):
        if tape[each, REPEATS] == 0:
            continue
        run(tape, values, own[index : index + 1], BOX)
        total = read(values, each, POINT)
        for place, variable in enumerate(variables):
            if gradient[place, each] != ZERO and values[variable, 0] < values[variable, 1]:
                slope, centre = read(values, gradient[place, each], BOX), values[variable, POINT]
                step = add(read(values, variable, BOX), (-centre, -centre))
                total = slope if math.isnan(slope[0]) else add(total, multiply(slope, step))
                if math.isnan(total[0]):
                    break
        if math.isfinite(values[each, 1] - values[each, 0]):
            values[each, 0], values[each, 1] = meet(read(values, each, BOX), total)


@helper
def _culprit(tape: Ints2, values: Floats2, register: int) -> int:
    """The innermost register that leaves this one without bounds, or a conditional on the way."""
    argument = A
    while argument <= C and tape[register, OPERATOR] != IF:
        inner = tape[register, argument]
        is_undefined = math.isnan(values[inner, BOX]) and inner != register
        register, argument = (inner, A) if is_undefined else (register, argument + 1)
    return register


@helper
def _to_split(
    tape: Ints2, values: Floats2, root: int, variables: Ints, slopes: Ints, domain: Floats2
) -> int:
    """The place of the variable that does most to widen the root's bounds; -1 if none can."""
    culprit = _culprit(tape, values, root) if math.isnan(values[root, BOX]) else root
    suspects = tape[culprit, USES if tape[culprit, OPERATOR] == IF else REPEATS]
    best, chosen = (-1.0, 0.0), -1
    for place, each in enumerate(variables):
        (low, high), slope = read(values, each, BOX), read(values, slopes[place], BOX)
        if low < _middle(low, high) < high and tape[each, USES] & tape[culprit, USES]:
            smear = (slope[1] - slope[0]) * (high - low) if culprit == root else math.inf
            smear = math.inf if math.isnan(smear) else smear
            scale = domain[place, 1] - domain[place, 0]
            scale = min(scale, abs(low + high)) if low * high > 0 else scale
            merit = smear if tape[each, USES] & suspects else -1.0, (high - low) / scale
            if merit > best:
                best, chosen = merit, place
    return chosen


@helper
def _decide(
    tape: Ints2,
    values: Floats2,
    rules: Rules,
    goal: tuple[int, float, int],
    variables: Ints,
    boxes: Floats3,
    work: Ints2,
) -> int:
    """Whether a register stays above a floor on the first of `boxes`, by so many at most.

    Where it is broken, the variables are left at a point that shows it.
    """
    (root, floor, budget), domain, gradient = goal, boxes[0], work[3:]
    own, further, height = work[0, : needed_for(tape, root, work[0])], work[1, :0], 1
    for place in range(len(variables)):
        boxes[1, place, 0], boxes[1, place, 1] = domain[place, 0], domain[place, 1]
    for turn in range(budget):
        box = boxes[height]
        for place, each in enumerate(variables):
            values[each, 0], values[each, 1] = box[place, 0], box[place, 1]
            values[each, POINT] = values[each, POINT + 1] = _middle(box[place, 0], box[place, 1])
        run(tape, values, own, BOX)
        if not values[root, BOX] >= floor:
            culprit = _culprit(tape, values, root)
            if floor < 0 and tape[culprit, REPEATS] == 0 and tape[culprit, OPERATOR] != IF:
                return BROKEN  # bounds are exact where no variable repeats
            run(tape, values, own, POINT)
            if budget == 1:  # the first look, which comes before any proof
                is_broken = floor == 0 and _worsen(tape, values, own, variables, domain) < 0
                return BROKEN if is_broken else UNDECIDED
            if turn == 0:
                first = tape[-1, LENGTH]
                for place, each in enumerate(variables):
                    differentiate(tape, rules, own, (PAD, tape[each, NAME]), gradient[place])
                if is_full(tape):
                    return UNDECIDED
                for each in range(first, tape[-1, LENGTH]):
                    tape[each, MARK] = 2
                for place, variable in enumerate(variables):
                    values[variable, POINT] = _middle(box[place, 0], box[place, 1])
                    values[variable, POINT + 1] = values[variable, POINT]
                    for each in own:
                        tape[gradient[place, each], MARK] = tape[gradient[place, each], MARK] or 2
                further = work[1, : needed(tape, 2, work[1])]
                run(tape, values, own, POINT)
            if not values[root, POINT] >= floor:
                is_broken = floor < 0 or _worsen(tape, values, own, variables, domain) < 0
                return BROKEN if is_broken else UNDECIDED
            run(tape, values, further, BOX)
            _tighten(tape, values, own, variables, gradient)
        if values[root, BOX] >= floor:
            height -= 1
            if height == 0:
                return PROVED
            continue

        # Where the root is monotone in a variable, its least value is on a face.
        slopes, shrunk = work[2], False
        for place in range(len(variables)):
            slopes[place] = gradient[place, root]
            (low, high), is_wide = read(values, slopes[place], BOX), box[place, 0] < box[place, 1]
            is_bounded = math.isfinite(values[root, 1] - values[root, 0])
            if is_wide and is_bounded and slopes[place] != ZERO and (low >= 0 or high <= 0):
                box[place, 0] = box[place, 1] = box[place, 0 if low >= 0 else 1]
                shrunk = True
        if shrunk:
            continue
        chosen = _to_split(tape, values, root, variables, slopes, domain)
        height += 1
        if chosen < 0 or height == len(boxes):
            return UNDECIDED
        for place in range(len(variables)):
            boxes[height, place, 0], boxes[height, place, 1] = box[place, 0], box[place, 1]
        low, high = box[chosen, 0], box[chosen, 1]
        # The half in which the root seems to be lower comes first.
        side = int(values[slopes[chosen], 0] + values[slopes[chosen], 1] > 0)
        cut = 0.0 if low < 0 < high else _middle(low, high)
        boxes[height, chosen, side] = box[chosen, 1 - side] = cut
    return UNDECIDED


@helper
def _note_point(tape: Ints2, values: Floats2, variables: Ints, codes: Ints, point: Floats) -> None:
    for each in variables:
        for node in range(len(codes)):
            if codes[node] == FIRST_VARIABLE + tape[each, NAME]:
                point[node] = values[each, POINT]


@compiled
def prove(
    codes: Ints2,  # (trees, nodes), as are the next two
    lows: Floats2,  # each constant may be anywhere from here
    highs: Floats2,  # to here
    conditions: Floats2,  # (conditions, 5): order, column, sign, limit, if the column keeps a sign
    domain: Floats2,  # (columns, 2)
    budget: int,  # boxes for each condition
    goes_on: bool,  # after a condition that is broken
    arities: Ints,
    numbers: Floats2,
    steps: Ints2,
    spans: Ints2,
) -> tuple[Ints2, Floats3]:
    """The verdict (trees, conditions) on each; and where one is broken, the value that each
    variable's node (trees, conditions, nodes) has there. The first condition must be finiteness.
    """
    width, rules = codes.shape[1], (steps, spans)
    most, size = min(width, len(domain)), REGISTERS_PER_NODE * width + len(numbers)
    tape, values = np.empty((size, WORDS), np.int64), np.empty((size, 4))
    work, boxes = np.empty((3 + most, size), np.int64), np.empty((DEEPEST, most, 2))
    listed, stack = np.empty(most, np.int64), np.zeros(width + 2, np.int64)
    verdicts = np.full((len(codes), len(conditions)), UNDECIDED)
    points, slots = np.zeros((len(codes), len(conditions), width)), np.zeros(width, np.int64)
    for tree in range(len(codes)):
        nodes = codes[tree], lows[tree], highs[tree], slots
        root, count = load(tape, values, numbers, nodes, arities, listed, stack)
        variables = listed[:count]
        for place, each in enumerate(variables):
            column = tape[each, NAME]
            boxes[0, place, 0], boxes[0, place, 1] = domain[column, 0], domain[column, 1]
        # A first look at all conditions refutes most trees, before any proof has taken long.
        for attempt in range(len(conditions) * (1 + (budget > 1))):
            index, is_first = attempt % len(conditions), attempt < len(conditions)
            if verdicts[tree, index] == PROVED:
                continue
            if not is_first and verdicts[tree].max() == BROKEN:
                break
            excess = _excess(tape, values, rules, root, conditions[index], work)
            goal = excess, 0.0 if index else -math.inf, 1 if is_first else budget
            if not is_full(tape):
                verdicts[tree, index] = _decide(tape, values, rules, goal, variables, boxes, work)
            if verdicts[tree, index] == BROKEN:
                _note_point(tape, values, variables, codes[tree], points[tree, index])
                if not (goes_on and index):
                    break
            elif verdicts[tree, index] == UNDECIDED and not is_first:
                break
    return verdicts, points


@compiled
def linearise(
    codes: Ints2,  # (trees, nodes), as are the next three
    constants: Floats2,
    slots: Ints2,
    points: Floats2,  # the value of each variable's node
    conditions: Floats2,  # (trees, 5)
    parameters: int,
    arities: Ints,
    numbers: Floats2,
    steps: Ints2,
    spans: Ints2,
) -> Floats2:
    """(trees, 1 + parameters): what must not be negative, and its derivative by each parameter."""
    width, rules = codes.shape[1], (steps, spans)
    size = REGISTERS_PER_NODE * width + len(numbers)
    tape, values = np.empty((size, WORDS), np.int64), np.empty((size, 4))
    work, listed = np.empty((3, size), np.int64), np.empty(width, np.int64)
    stack, roots = np.zeros(width + 2, np.int64), np.empty(1 + parameters, np.int64)
    found = np.zeros((len(codes), 1 + parameters))
    for tree in range(len(codes)):
        nodes = codes[tree], constants[tree], constants[tree], slots[tree]
        root, count = load(tape, values, numbers, nodes, arities, listed, stack)
        for each in listed[:count]:
            for node in range(width):
                if codes[tree, node] == FIRST_VARIABLE + tape[each, NAME]:
                    values[each, POINT] = values[each, POINT + 1] = points[tree, node]
        roots[0] = _excess(tape, values, rules, root, conditions[tree], work)
        own = work[0, : needed_for(tape, roots[0], work[0])]
        for slot in range(1, 1 + parameters):
            differentiate(tape, rules, own, (CONSTANT, slot), work[1])
            roots[slot] = work[1, roots[0]]
        if is_full(tape):
            continue
        for each in range(tape[-1, LENGTH]):
            tape[each, MARK] = 0
        for each in roots:
            tape[each, MARK] = 1
        run(tape, values, work[0, : needed(tape, 1, work[0])], POINT)
        for slot, each in enumerate(roots):
            found[tree, slot] = values[each, POINT] / 2 + values[each, POINT + 1] / 2
    return found
