"""What a formula's shape says of its parameters: which are linear, and how large each is."""

import math
from typing import NamedTuple

import numpy as np

from torchgp.language.expression import Expression
from torchgp.language.nodes import fold, split
from torchgp.language.operators import BOOLEAN, Operator
from torchgp.tuning.covariance import Array
from torchgp.tuning.forms import Form

_KINKED = ("abs", "min", "max", "if")
_EXPONENTS = {"neg": 1, "abs": 1, "sqrt": 1 / 2, "cbrt": 1 / 3}
_WEAK = 0.01  # the weight of a guess at a size, beside what the dimensions demand


def linear_parameters(form: Form) -> list[int]:
    """Some parameters in all of which together the formula is linear."""
    slotted = form.inlined()

    def degree(chosen: list[int]) -> float:
        slots = (slot for node, slot in slotted if isinstance(node, float))
        nodes = (node for node, _ in slotted)
        return fold(nodes, lambda _: float(next(slots) - 1 in chosen), lambda _: 0.0, _degree)

    chosen: list[int] = []
    for index in range(max(form.slots)):
        if degree([*chosen, index]) <= 1:
            chosen.append(index)
    return chosen


def _degree(op: Operator, *degrees: float) -> float:
    if op.name == "mul":
        return sum(degrees)
    if (
        op.name in ("add", "sub", "neg")
        or (op.name == "div" and not degrees[1])
        or (op.name == "if" and not degrees[0])
    ):
        return max(degrees)
    return math.inf if any(degrees) else 0.0


def phases(form: Form) -> list[int]:
    """The parameters that occur once, as a term of a sine's or a cosine's argument."""
    slotted, found = form.inlined(), list[int]()
    slots = (slot for node, slot in slotted if isinstance(node, float))

    def applied(op: Operator, *terms: list[int]) -> list[int]:
        if op.name in ("sin", "cos"):
            found.extend(slot - 1 for slot in terms[0] if form.slots.count(slot) == 1 and slot)
        return [s for each in terms for s in each] if op.name in ("add", "sub", "neg") else []

    fold((node for node, _ in slotted), lambda _: [next(slots)], lambda _: [], applied)
    return found


def angles(form: Form) -> list[Form]:
    """The argument of each sine and cosine."""
    slotted, found = form.inlined(), []
    for end, (node, _) in enumerate(slotted):
        if isinstance(node, Operator) and node.name in ("sin", "cos"):
            nodes = split(tuple(node for node, _ in slotted[:end]))[-1]
            slots = (slot for n, slot in slotted[end - len(nodes) : end] if isinstance(n, float))
            found.append(Form(Expression(nodes, form.expression.variables), tuple(slots)))
    return found


def is_kinked(form: Form) -> bool:
    """Whether the formula's slope, or its value, can jump."""

    def applied(op: Operator, *below: bool) -> bool:
        return any(below) or op.name in _KINKED or op.gives == BOOLEAN or op.opaque is not None

    return form.expression.unfold(lambda _: False, lambda _: False, applied)


class _Size(NamedTuple):
    """The logarithm of a size, as the weights of those of the parameters, the columns and e."""

    weights: Array
    number: float | None = None  # the value, of a constant that is held


def size_rule(form: Form, count: int) -> Array:
    """(parameters, used columns + 2): from the logarithms of a row's inputs, its target and e, to
    those of parameters that suit the row.

    This is dimensional analysis: the terms of a sum are alike, and a function's argument is near 1.
    """
    slotted, used = form.inlined(), form.expression.used_columns
    axes = np.eye(count + len(used) + 2)
    one, demands = _Size(0 * axes[0]), list(_WEAK**2 * axes[:count])
    slots = (slot for node, slot in slotted if isinstance(node, float))

    def constant(value: float) -> _Size:
        if slot := next(slots):
            return _Size(axes[slot - 1])
        return _Size(math.log(abs(value) or 1) * axes[-1], value)

    def alike(left: _Size, right: _Size) -> _Size:
        if 0 not in (left.number, right.number):
            demands.append(left.weights - right.weights)
        return _Size(right.weights if left.number == 0 else left.weights)

    def applied(op: Operator, *sizes: _Size) -> _Size:
        if op.name in ("add", "sub", "min", "max", "if"):
            return alike(*sizes[-2:])
        if op.name in ("mul", "div"):
            return _Size(sizes[0].weights + sizes[1].weights * (1 if op.name == "mul" else -1))
        exponent = sizes[1].number if op.name == "pow" else _EXPONENTS.get(op.name, op.exponent)
        if exponent is not None:
            return _Size(exponent * sizes[0].weights)
        if op.name in ("pow", "log"):  # they take an argument of any size
            demands.extend([_WEAK * sizes[0].weights, *(each.weights for each in sizes[1:])])
        elif op.gives == BOOLEAN and op.arity == 2:
            alike(*sizes)
        else:
            demands.extend(each.weights for each in sizes)
        return one

    columns = {index: _Size(axes[count + place]) for place, index in enumerate(used)}
    nodes = (node for node, _ in slotted)
    demands.append(fold(nodes, constant, columns.__getitem__, applied).weights - axes[-2])
    system = np.nan_to_num(np.array(demands), nan=0, posinf=0, neginf=0)
    return np.linalg.lstsq(system[:, :count], -system[:, count:], rcond=None)[0]
