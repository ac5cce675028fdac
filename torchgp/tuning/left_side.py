"""A left side such as log(y): its inverse, and the values that the right side is fitted to."""

from typing import Any

import numpy as np

from torchgp.errors import DataError, FormulaError
from torchgp.io.predicting import substituted
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable, split
from torchgp.language.noise import Floats
from torchgp.language.operators import Operator
from torchgp.language.tracing import traced
from torchgp.language.transform import Transform

TARGET = Variable(0)
#: For each argument that may hold the target: its value, from the result z and the other one, a.
_INVERSES = {
    **{"add": ("z - a", "z - a"), "sub": ("z + a", "a - z"), "pow": ("z**(1/a)", "log(z)/log(a)")},
    **{"mul": ("z/a", "z/a"), "div": ("z*a", "a/z"), "neg": ("-z",), "inv": ("1/z",)},
    **{"square": ("sqrt(z)",), "cube": ("cbrt(z)",), "sin": ("asin(z)",), "cos": ("acos(z)",)},
}
_SOLVABLE = ("add", "sub", "mul", "div", "neg", "inv", "log")  # by SymPy, and quickly
MOST_NODES = 40


def transform_of(left: Expression, target: str) -> Transform:
    """`left` undone from the outside in. Its other variables are columns."""
    names = (target, *(name for name in left.variables if name != target))
    left = Expression.parse(str(left), names, left.operators)
    nodes: tuple[Node, ...] = left.nodes
    inverse: tuple[Node, ...] = (TARGET,)
    while nodes != (TARGET,):
        op, arguments = nodes[-1], split(nodes[:-1])
        assert isinstance(op, Operator)
        holding = [place for place, each in enumerate(arguments) if TARGET in each]
        if len(holding) > 1:
            undone, nodes = _solved(Expression(nodes, names)), (TARGET,)
            given = [inverse, *((Variable(i),) for i in range(1, len(names)))]
        else:
            undone = _undone(op, holding[0])
            given, nodes = [inverse, arguments[holding[0] - 1]], arguments[holding[0]]
        if undone is None or left.operators or left.size > MOST_NODES:
            raise FormulaError(
                f'the left side {left} cannot be solved for "{target}", so it gives no '
                "predictions; make it a column of its own"
            )
        parts = (given[n.index] if isinstance(n, Variable) else (n,) for n in undone.nodes)
        inverse = tuple(node for part in parts for node in part)
    return Transform(left, Expression(inverse, names))


def _undone(op: Operator, place: int) -> Expression | None:
    if op.name in _INVERSES:
        return Expression.parse(_INVERSES[op.name][place], ["z", "a"])
    return None if op.inverse is None else traced(op.inverse, 1)


def _solved(formula: Expression) -> Expression | None:
    """The inverse where the target occurs twice, as in y/(1 - y)."""
    import sympy  # slow to import

    from torchgp.export.symbolic import to_sympy

    names = [f"v{i}" for i in range(len(formula.variables))]
    ops = {node.name for node in formula.nodes if isinstance(node, Operator)}
    if not ops <= set(_SOLVABLE) or formula.nodes.count(TARGET) > 2 or formula.size > MOST_NODES:
        return None
    y, z = sympy.symbols("v0 z")
    left, result = sympy.logcombine(to_sympy(substituted(formula, {}, names)), force=True), y
    if isinstance(left, sympy.log):
        left, result = left.args[0], sympy.exp(y)
    if not left.is_rational_function(y) or len(found := sympy.solve(left - z, y)) != 1:
        return None
    other = sympy.cancel(found[0].subs(z, 1 / z))  # 1/(1 + 1/z) has the right side once
    solution = other.subs(z, 1 / z) if other.count(z) < found[0].count(z) else found[0]
    return Expression.parse(str(solution.subs(z, result)), names)


@np.errstate(all="ignore")
def transformed(
    transform: Transform, y: Floats, columns: dict[str, Any], sigma: Floats | None, used: Any
) -> tuple[Floats, Floats | None]:
    """The left side on each row, and its standard error. Only the `used` rows must have one."""
    values, left, name = transform.forward(y, columns), transform.left, transform.left.variables[0]
    again = transform.back(values, columns)
    for wrong, complaint in (
        (~np.isfinite(values), "has no value"),
        (~(np.abs(again - y) <= 1e-6 * np.abs(y) + 1e-9 * np.abs(y).max()), "cannot be undone"),
    ):
        if (wrong := wrong & used & np.isfinite(y)).any():
            raise DataError(
                f'the left side {left} {complaint} where "{name}" is {y[wrong.argmax()]:g}, and on '
                f"{int(wrong.sum()):,} row(s) in all; drop those, or choose another left side"
            )
    if sigma is None:
        return values, None
    step = np.minimum(1e-4 * sigma, np.where(y != 0, 1e-6 * np.abs(y), np.inf))
    above, below = (transform.forward(y + each, columns) for each in (step, -step))
    return values, np.where(sigma > 0, sigma * np.abs(above - below) / (2 * step), sigma)
