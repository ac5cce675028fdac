"""The operators that kernels run: those of one or two arguments, and three for the link step."""

import math
from typing import Any

from torchgp.language.operators import ANY, BOOLEAN, OPERATORS, BuiltIn, Operator

IF = OPERATORS["if"]
_UNTAKEN = -1.25 * 2.0**126  # both precisions hold it exactly, and no formula meets it by chance
_LARGEST_TIE = 1e5


def _when_derivative(v: Any, condition: Any, a: Any) -> tuple[Any, Any]:
    return 0, (condition * 0 + 1).where(condition != 0, 0.0)


def _else_derivative(v: Any, a: Any, b: Any) -> tuple[Any, Any]:
    taken = (v * 0 + 1).where(a != _UNTAKEN, 0.0)
    return taken, 1 - taken


def _log_sum(a: Any, b: Any) -> Any:
    most, excess = a.maximum(b), (1 + (-(a - b).abs()).exp()).log()
    # Beside a huge score the excess would be rounded away, and a tie would pass for a lead.
    return (most + excess).where((most.abs() < _LARGEST_TIE) | (excess == 0), math.nan)


#: if(c, a, b) is ELSE(WHEN(c, a), b). Each selects, so an untaken branch's NaN goes no further.
WHEN = BuiltIn(
    "_when", 2, lambda c, a: a.where(c != 0, _UNTAKEN), _when_derivative, takes=(BOOLEAN, ANY)
)
ELSE = BuiltIn("_else", 2, lambda a, b: a.where(a != _UNTAKEN, b), _else_derivative)
#: log(exp(a) + exp(b)) without overflow, for a softmax.
LOG_SUM = BuiltIn("_log_sum", 2, _log_sum, lambda v, a, b: ((a - v).exp(), (b - v).exp()))

PRIMITIVES: dict[str, Operator] = {
    op.name: op for op in (*OPERATORS.values(), WHEN, ELSE, LOG_SUM) if op is not IF
}
