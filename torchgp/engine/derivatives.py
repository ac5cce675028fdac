"""The operator records' derivatives, as the tables from which `kernels/tapes.py` differentiates."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.engine.codes import CODE, FIRST_DEFINED
from torchgp.engine.primitives import PRIMITIVES
from torchgp.language.declaring import placeholder
from torchgp.language.expression import Expression
from torchgp.language.operators import Operator
from torchgp.language.tracing import traced

#: A conditional takes three arguments here. `kernels/intervals.py` explains the other two.
_CODES = CODE | {"if": CODE["_else"], "jump": FIRST_DEFINED, "meet": FIRST_DEFINED + 1}
#: A record's derivative holds beside a jump or a kink, and a proof must hold across it. These are
#: by each of the arguments a, b and c, and v is the value.
_ACROSS_JUMPS = {
    "abs": "if(a > 0, 1, -1)",
    "min": "a < b; b < a",
    "max": "a > b; b > a",
    **dict.fromkeys(("lt", "le"), "-jump(v, 1); jump(v, 1)"),
    **dict.fromkeys(("gt", "ge"), "jump(v, 1); -jump(v, 1)"),
    "eq": "jump(v, -1); jump(v, -1)",
    **dict.fromkeys(("and", "or"), "jump(v, a); jump(v, b)"),
    "not": "-jump(v, a)",
    "if": "jump(not a, a)*(b - c); if(a, 1, 0); not a",
    "jump": "jump(a, -1); 0",
    "meet": "1; 0",
}
#: The derivative of the logarithm of the value by that of each argument, where it is simple.
_POWERS = {"mul": "1; 1", "div": "1; -1", "pow": "b", "neg": "1", "sqrt": "0.5"}
_POWERS["add"] = "meet(a/v, 1/(1 + b/a)); meet(b/v, 1/(1 + a/b))"
_POWERS["sub"] = "meet(a/v, 1/(1 - b/a)); meet(-b/v, 1/(1 - a/b))"
_POWERS |= {name: str(op.exponent) for name, op in PRIMITIVES.items() if op.exponent}


def _parsed(text: str) -> tuple[Expression, ...]:
    own = placeholder("jump", 2), placeholder("meet", 2)
    return Expression.parse(text, tuple("vabc"), own).members


def _partials(name: str) -> list[Expression | None]:
    if name in _ACROSS_JUMPS:
        return list(_parsed(_ACROSS_JUMPS[name]))
    op = PRIMITIVES[name]
    derivative: Any = op.derivative
    return [traced(lambda *v, i=i: derivative(*v)[i], 1 + op.arity) for i in range(op.arity)]


@cache
def derivative_tables() -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """The bounds of the rules' constants, and the kernels' `Rules`."""
    numbers, steps = [0.0, 1.0], list[tuple[int, ...]]()
    spans = np.full((1 + max(_CODES.values()), 6, 3), -1)

    def constant(value: float) -> int:
        numbers.extend([value] * (value not in numbers))
        return 2 * numbers.index(value)

    def step(op: Operator, *operands: int) -> int:
        steps.append((_CODES[op.name], *operands, 0, 0)[:4])
        return 2 * (len(steps) - first) - 1

    for name in (name for name in _CODES if name[0] != "_"):
        powers = _parsed(_POWERS[name]) if name in _POWERS else ()
        for place, rule in (*enumerate(_partials(name)), *enumerate(powers, 3)):
            assert rule is not None
            first = len(steps)
            result = rule.fold(constant, lambda index: -1 - index, step)
            spans[_CODES[name], place] = first, len(steps), result
    # A number such as 2/sqrt(pi) has been rounded.
    errors = [0.0 if (2 * each).is_integer() else 4 * math.ulp(each) for each in numbers]
    ends = np.column_stack([np.subtract(numbers, errors), np.add(numbers, errors)])
    return ends, np.array(steps), spans.reshape(-1, 3)
