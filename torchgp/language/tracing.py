"""Finds what an operator means in built-ins, by calling its function on symbols."""

from collections.abc import Callable
from functools import cache
from typing import Any

from torchgp.errors import FormulaError
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator

_METHODS = {"minimum": "min", "maximum": "max"}


def _method(name: str, reflected: bool = False) -> Callable[..., "_Symbol"]:
    def call(*arguments: Any) -> "_Symbol":
        parts = [a.nodes if isinstance(a, _Symbol) else (float(a),) for a in arguments]
        return _Symbol((*sum(parts[::-1] if reflected else parts, ()), OPERATORS[name]))

    return call


class _Symbol:
    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.nodes = nodes

    def __getattr__(self, method: str) -> Callable[..., "_Symbol"]:
        if (name := _METHODS.get(method, method)) not in OPERATORS:
            raise AttributeError(method)
        return lambda *others: _method(name)(self, *others)

    def __bool__(self) -> bool:
        raise TypeError("a branch depends on an argument")

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("sub"), _method("sub", True)
    __mul__, __rmul__ = _method("mul"), _method("mul", True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", True)
    __pow__, __rpow__ = _method("pow"), _method("pow", True)
    __neg__, __abs__ = _method("neg"), _method("abs")


def definition(op: Operator) -> Expression:
    """`op` as a formula of its arguments."""
    return _trace(op.name, op.arity, op.function)


@cache
def _trace(name: str, arity: int, function: Callable[..., Any]) -> Expression:
    try:
        nodes = function(*(_Symbol((Variable(i),)) for i in range(arity))).nodes
    except (AttributeError, TypeError) as error:
        raise FormulaError(
            f'the operator "{name}" cannot be written in built-in operators: {error}'
        ) from error
    return Expression(nodes, tuple(f"a{i}" for i in range(arity)))
