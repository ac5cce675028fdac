"""One record for each operator. Evaluation, kernels, printing and search all follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torchgp.errors import FormulaError, unknown


@dataclass(frozen=True)
class Operator:
    """An operator of the language.

    Its functions use arithmetic and the methods of `torch.Tensor`. NumPy, SymPy and the kernels'
    code generators each supply an object with those methods, so one definition serves them all.
    """

    name: str
    arity: int
    function: Callable[..., Any] = field(compare=False, repr=False)
    #: (result, *arguments) -> the partial derivative by each argument. An operator without one
    #: is traced into built-ins.
    derivative: Callable[..., tuple[Any, ...]] | None = field(
        default=None, compare=False, repr=False
    )
    #: Of a unary operator: the argument that gives a result, on the principal branch.
    inverse: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)
    #: Written between or before its arguments, instead of as `name(a)`.
    symbol: str | None = field(default=None, repr=False)
    #: Written as `a**exponent`.
    exponent: int | None = field(default=None, repr=False)
    #: How surprising it is in a formula, in nats beyond a sum's or a product's. Rare operators are
    #: drawn less often and lengthen a formula's description.
    rarity: float = field(default=0.0, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        if OPERATORS.get(self.name) is self:
            return operator_named, (self.name,)
        return Operator, tuple(vars(self).values())


def _power_derivative(v: Any, a: Any, b: Any) -> tuple[Any, Any]:
    # At a base of 0 the power is flat in its exponent. A negative base has a power only at whole
    # exponents, which the slope of 0 keeps whole.
    return b * a ** (b - 1), (v * a.log()).where(a > 0, 0.0)


def _choice_derivative(v: Any, a: Any, b: Any) -> tuple[Any, Any]:
    first = (v * 0 + 1).where(v == a, 0.0)
    return first, 1 - first


_RECORDS = (
    Operator("add", 2, lambda a, b: a + b, lambda v, a, b: (1, 1), symbol="+"),
    Operator("sub", 2, lambda a, b: a - b, lambda v, a, b: (1, -1), symbol="-"),
    Operator("mul", 2, lambda a, b: a * b, lambda v, a, b: (b, a), symbol="*"),
    Operator("div", 2, lambda a, b: a / b, lambda v, a, b: (1 / b, -v * (1 / b)), symbol="/"),
    Operator("pow", 2, lambda a, b: a**b, _power_derivative, symbol="**", rarity=1.5),
    Operator("neg", 1, lambda a: -a, lambda v, a: (-1,), symbol="-", rarity=1),
    Operator("inv", 1, lambda a: 1 / a, lambda v, a: (-v * v,), exponent=-1, rarity=1),
    Operator("abs", 1, lambda a: a.abs(), lambda v, a: (a.sign(),), rarity=3),
    Operator("square", 1, lambda a: a * a, lambda v, a: (2 * a,), exponent=2, rarity=0.5),
    Operator("cube", 1, lambda a: a * a * a, lambda v, a: (3 * a * a,), exponent=3, rarity=2),
    Operator("sqrt", 1, lambda a: a.sqrt(), lambda v, a: (0.5 / v,), lambda v: v * v, rarity=1),
    Operator(
        "cbrt",
        1,
        lambda a: a.sign() * a.abs() ** (1 / 3),
        lambda v, a: (1 / (3 * v * v),),
        lambda v: v * v * v,
        rarity=3,
    ),
    Operator("exp", 1, lambda a: a.exp(), lambda v, a: (v,), lambda v: v.log(), rarity=0.5),
    Operator("log", 1, lambda a: a.log(), lambda v, a: (1 / a,), lambda v: v.exp(), rarity=1),
    Operator("sin", 1, lambda a: a.sin(), lambda v, a: (a.cos(),), rarity=1.5),
    Operator("cos", 1, lambda a: a.cos(), lambda v, a: (-a.sin(),), rarity=1.5),
    Operator("tan", 1, lambda a: a.tan(), lambda v, a: (1 + v * v,), lambda v: v.atan(), rarity=4),
    Operator(
        "asin",
        1,
        lambda a: a.asin(),
        lambda v, a: (1 / (1 - a * a).sqrt(),),
        lambda v: v.sin(),
        rarity=4,
    ),
    Operator(
        "acos",
        1,
        lambda a: a.acos(),
        lambda v, a: (-1 / (1 - a * a).sqrt(),),
        lambda v: v.cos(),
        rarity=4,
    ),
    Operator(
        "atan", 1, lambda a: a.atan(), lambda v, a: (1 / (1 + a * a),), lambda v: v.tan(), rarity=4
    ),
    Operator("sinh", 1, lambda a: a.sinh(), lambda v, a: (a.cosh(),), rarity=4),
    Operator("cosh", 1, lambda a: a.cosh(), lambda v, a: (a.sinh(),), rarity=4),
    Operator(
        "tanh",
        1,
        lambda a: a.tanh(),
        lambda v, a: (1 - v * v,),
        lambda v: ((1 + v) / (1 - v)).log() / 2,
        rarity=2.5,
    ),
    Operator(
        "erf",
        1,
        lambda a: a.erf(),
        lambda v, a: ((-a * a).exp() * (2 / math.sqrt(math.pi)),),
        rarity=4,
    ),
    Operator("min", 2, lambda a, b: a.minimum(b), _choice_derivative, rarity=3),
    Operator("max", 2, lambda a, b: a.maximum(b), _choice_derivative, rarity=3),
)

#: The built-in operators, by name.
OPERATORS: dict[str, Operator] = {record.name: record for record in _RECORDS}


def operator_named(name: str) -> Operator:
    if name not in OPERATORS:
        raise FormulaError(unknown("operator", name, OPERATORS))
    return OPERATORS[name]
