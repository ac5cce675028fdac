"""One record for each operator. Evaluation, kernels, printing and search all follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torchgp.errors import FormulaError, unknown

if TYPE_CHECKING:
    from torchgp.language.expression import Expression

#: The built-in types. A boolean is 1 or 0. An operator that gives ANY gives whatever is asked of
#: it, and asks the same of the arguments that it takes as ANY.
REAL, BOOLEAN, ANY = "real", "boolean", "any"


@dataclass(frozen=True)
class Operator:
    """An operator of the language: `Operator("fma", 3, lambda a, b, c: a*b + c)`.

    Its functions use arithmetic and the methods of `torch.Tensor`. NumPy, SymPy and the kernels'
    code generators each supply an object with those methods, so one definition serves them all.
    """

    name: str
    arity: int
    function: Callable[..., Any] = field(compare=False, repr=False)
    #: Of a built-in: (result, *arguments) -> the partial derivative by each argument.
    derivative: Callable[..., tuple[Any, ...]] | None = field(
        default=None, compare=False, repr=False
    )
    #: Of a unary built-in: the argument that gives a result, on the principal branch.
    inverse: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)
    #: Of a built-in: written between or before its arguments, instead of as `name(a)`.
    symbol: str | None = field(default=None, repr=False)
    #: Of a built-in: written as `a**exponent`.
    exponent: int | None = field(default=None, repr=False)
    #: How surprising it is in a formula, in nats beyond a sum's or a product's. Rare operators are
    #: drawn less often and lengthen a formula's description.
    rarity: float = field(default=0.0, repr=False)
    #: The types of the arguments and the result. Left out, they follow from the body, or are real.
    takes: tuple[str, ...] = field(default=(), repr=False)
    gives: str = field(default="", repr=False)
    #: What it means in other operators, as a formula of its arguments, if `function` can be traced.
    body: "Expression | None" = field(default=None, repr=False)
    #: `function`, where torch must call it because it has no body.
    opaque: Callable[..., Any] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        from torchgp.language.declaring import completed

        vars(self).update(completed(self))

    @staticmethod
    def parse(text: str) -> "Operator":
        """From a definition such as `bump(a) = exp(-a*a)`, or `g = 9.81` for a named constant."""
        from torchgp.language.parsing import parse_definition

        return parse_definition(text)

    @staticmethod
    def constant(name: str, value: float, gives: str = REAL) -> "Operator":
        """A constant that prints by its name, and is never tuned."""
        return Operator(name, 0, lambda: value, gives=gives)

    @property
    def is_real(self) -> bool:
        return self.gives == REAL and all(each == REAL for each in self.takes)

    def __reduce__(self) -> tuple[Any, ...]:
        # A body stands for its function, which may be a lambda.
        function = self.function if self.body is None else self.body.compute
        notation = (None, None, None, None, self.rarity)
        return Operator, (
            self.name,
            self.arity,
            function,
            *notation,
            self.takes,
            self.gives,
            self.body,
        )


class BuiltIn(Operator):
    def __post_init__(self) -> None:
        vars(self).update(takes=self.takes or (REAL,) * self.arity, gives=self.gives or REAL)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_named, (self.name,)


def _power_derivative(v: Any, a: Any, b: Any) -> tuple[Any, Any]:
    # At a base of 0 the power is flat in its exponent. A negative base has a power only at whole
    # exponents, which the slope of 0 keeps whole.
    return b * a ** (b - 1), (v * a.log()).where(a > 0, 0.0)


def _choice_derivative(v: Any, a: Any, b: Any) -> tuple[Any, Any]:
    first = (v * 0 + 1).where(v == a, 0.0)
    return first, 1 - first


def _test(name: str, symbol: str, takes: tuple[str, ...], holds: Callable[..., Any]) -> BuiltIn:
    """`holds` gives a mask, which whoever evaluates the operator turns into ones and zeros."""

    def flat(_: Any, *arguments: Any) -> tuple[int, ...]:
        return (0,) * len(arguments)

    return BuiltIn(name, len(takes), holds, flat, symbol=symbol, takes=takes, gives=BOOLEAN)


_RECORDS = (
    BuiltIn("add", 2, lambda a, b: a + b, lambda v, a, b: (1, 1), symbol="+"),
    BuiltIn("sub", 2, lambda a, b: a - b, lambda v, a, b: (1, -1), symbol="-"),
    BuiltIn("mul", 2, lambda a, b: a * b, lambda v, a, b: (b, a), symbol="*"),
    BuiltIn("div", 2, lambda a, b: a / b, lambda v, a, b: (1 / b, -v * (1 / b)), symbol="/"),
    BuiltIn("pow", 2, lambda a, b: a**b, _power_derivative, symbol="**", rarity=1.5),
    BuiltIn("neg", 1, lambda a: -a, lambda v, a: (-1,), symbol="-", rarity=1),
    BuiltIn("inv", 1, lambda a: 1 / a, lambda v, a: (-v * v,), exponent=-1, rarity=1),
    BuiltIn("abs", 1, lambda a: a.abs(), lambda v, a: (a.sign(),), rarity=3),
    BuiltIn("square", 1, lambda a: a * a, lambda v, a: (2 * a,), exponent=2, rarity=0.5),
    BuiltIn("cube", 1, lambda a: a * a * a, lambda v, a: (3 * a * a,), exponent=3, rarity=2),
    BuiltIn("sqrt", 1, lambda a: a.sqrt(), lambda v, a: (0.5 / v,), lambda v: v * v, rarity=1),
    BuiltIn(
        "cbrt",
        1,
        lambda a: a.sign() * a.abs() ** (1 / 3),
        lambda v, a: (1 / (3 * v * v),),
        lambda v: v * v * v,
        rarity=3,
    ),
    BuiltIn("exp", 1, lambda a: a.exp(), lambda v, a: (v,), lambda v: v.log(), rarity=0.5),
    BuiltIn("log", 1, lambda a: a.log(), lambda v, a: (1 / a,), lambda v: v.exp(), rarity=1),
    BuiltIn("sin", 1, lambda a: a.sin(), lambda v, a: (a.cos(),), rarity=1.5),
    BuiltIn("cos", 1, lambda a: a.cos(), lambda v, a: (-a.sin(),), rarity=1.5),
    BuiltIn("tan", 1, lambda a: a.tan(), lambda v, a: (1 + v * v,), lambda v: v.atan(), rarity=4),
    BuiltIn(
        "asin",
        1,
        lambda a: a.asin(),
        lambda v, a: (1 / (1 - a * a).sqrt(),),
        lambda v: v.sin(),
        rarity=4,
    ),
    BuiltIn(
        "acos",
        1,
        lambda a: a.acos(),
        lambda v, a: (-1 / (1 - a * a).sqrt(),),
        lambda v: v.cos(),
        rarity=4,
    ),
    BuiltIn(
        "atan", 1, lambda a: a.atan(), lambda v, a: (1 / (1 + a * a),), lambda v: v.tan(), rarity=4
    ),
    BuiltIn("sinh", 1, lambda a: a.sinh(), lambda v, a: (a.cosh(),), rarity=4),
    BuiltIn("cosh", 1, lambda a: a.cosh(), lambda v, a: (a.sinh(),), rarity=4),
    BuiltIn(
        "tanh",
        1,
        lambda a: a.tanh(),
        lambda v, a: (1 - v * v,),
        lambda v: ((1 + v) / (1 - v)).log() / 2,
        rarity=2.5,
    ),
    BuiltIn(
        "erf",
        1,
        lambda a: a.erf(),
        lambda v, a: ((-a * a).exp() * (2 / math.sqrt(math.pi)),),
        rarity=4,
    ),
    BuiltIn("min", 2, lambda a, b: a.minimum(b), _choice_derivative, rarity=3),
    BuiltIn("max", 2, lambda a, b: a.maximum(b), _choice_derivative, rarity=3),
    _test("lt", "<", (REAL, REAL), lambda a, b: a < b),
    _test("le", "<=", (REAL, REAL), lambda a, b: a <= b),
    _test("gt", ">", (REAL, REAL), lambda a, b: a > b),
    _test("ge", ">=", (REAL, REAL), lambda a, b: a >= b),
    _test("eq", "==", (REAL, REAL), lambda a, b: a == b),
    _test("and", "and", (BOOLEAN, BOOLEAN), lambda a, b: (a != 0) & (b != 0)),
    _test("or", "or", (BOOLEAN, BOOLEAN), lambda a, b: (a != 0) | (b != 0)),
    _test("not", "not", (BOOLEAN,), lambda a: a == 0),
    BuiltIn("if", 3, lambda c, a, b: a.where(c != 0, b), takes=(BOOLEAN, ANY, ANY), gives=ANY),
)

#: The built-in operators, by name.
OPERATORS: dict[str, Operator] = {record.name: record for record in _RECORDS}


def operator_named(name: str) -> Operator:
    if name not in OPERATORS:
        raise FormulaError(unknown("operator", name, OPERATORS))
    return OPERATORS[name]
