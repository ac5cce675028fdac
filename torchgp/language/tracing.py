"""Finds what a torch function means in built-ins, by calling it on symbols."""

import math
from collections.abc import Callable
from typing import Any

from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS

#: The tensor methods and torch functions that built-in operators spell differently.
_SPELLINGS = {
    **{"minimum": "min", "maximum": "max", "reciprocal": "inv", "negative": "neg"},
    **{"arcsin": "asin", "arccos": "acos", "arctan": "atan", "true_divide": "div"},
    **{"logical_and": "and", "logical_or": "or", "logical_not": "not"},
}
_MOST_NODES = 1000


def _node(name: str, *arguments: Any) -> "_Symbol":
    parts = [a.nodes if isinstance(a, _Symbol) else (_number(a),) for a in arguments]
    if len(parts) != OPERATORS[name].arity or sum(map(len, parts)) > _MOST_NODES:
        raise TypeError(f"{name} cannot be traced")
    return _Symbol((*sum(parts, ()), OPERATORS[name]))


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise TypeError("a formula has finite constants only")
    return float(value)


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda *arguments: _node(name, *arguments[:: -1 if reflected else 1])


class _Symbol:
    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.nodes = nodes

    def __getattr__(self, method: str) -> Callable[..., "_Symbol"]:
        if (name := _SPELLINGS.get(method, method)) not in OPERATORS:
            raise AttributeError(method)
        return lambda *others: _node(name, self, *others)

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, arguments: tuple[Any, ...] = (), options: Any = None
    ) -> Any:
        name = function.__name__.removeprefix("special_")
        if name == "where":
            return _node("if", *arguments)
        first = arguments[0] if isinstance(arguments[0], cls) else cls((_number(arguments[0]),))
        return getattr(first, name)(*arguments[1:], **(options or {}))

    def __bool__(self) -> bool:
        raise TypeError("a branch depends on an argument")

    def __pow__(self, exponent: Any) -> "_Symbol":
        named = (op.name for op in OPERATORS.values() if op.exponent is not None)
        for name in () if isinstance(exponent, _Symbol) else named:
            if OPERATORS[name].exponent == exponent:
                return _node(name, self)
        return _node("pow", self, exponent)

    def where(self, mask: Any, other: Any) -> "_Symbol":
        return _node("if", mask, self, other)

    def clamp(self, min: Any = None, max: Any = None) -> "_Symbol":
        raised = self if min is None else _node("max", self, min)
        return raised if max is None else _node("min", raised, max)

    def relu(self) -> "_Symbol":
        return self.clamp(0)

    def sigmoid(self) -> "_Symbol":
        return 1 / (1 + (-self).exp())

    def log10(self) -> "_Symbol":
        return self.log() / math.log(10)

    def log2(self) -> "_Symbol":
        return self.log() / math.log(2)

    def double(self) -> "_Symbol":
        return self

    float, clip, pow = double, clamp, __pow__
    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("sub"), _method("sub", True)
    __mul__, __rmul__ = _method("mul"), _method("mul", True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", True)
    __rpow__, __neg__, __abs__ = _method("pow", True), _method("neg"), _method("abs")
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __and__, __or__, __invert__ = _method("and"), _method("or"), _method("not")
    __eq__ = _method("eq")

    def __ne__(self, other: Any) -> Any:
        return ~_node("eq", self, other)


def traced(function: Callable[..., Any], arity: int) -> Expression | None:
    """`function` as a formula of its arguments, if it is one."""
    try:
        result = function(*(_Symbol((Variable(i),)) for i in range(arity)))
        nodes = result.nodes if isinstance(result, _Symbol) else (_number(result),)
    except Exception:  # whatever a function does with a symbol; a real fault recurs on tensors
        return None
    return Expression(nodes, argument_names(arity))


def argument_names(arity: int) -> tuple[str, ...]:
    return tuple("abcdefgh"[:arity] if arity <= 8 else (f"a{i}" for i in range(arity)))
