"""A formula in SymPy.

Nothing is evaluated on the way. SymPy's automatic simplification takes minutes on nested `Min` and
`Max`, merges constants, and changes where a formula is defined (`exp(log(x))` is not `x`).
"""

import math
from collections.abc import Callable
from functools import cmp_to_key
from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from torchgp.language.expression import Expression
from torchgp.language.operators import Operator

#: The tensor methods that SymPy spells differently.
_SPELLINGS = {"abs": "Abs", "minimum": "Min", "maximum": "Max"}
_LARGEST_INTEGER = 2**53  # every float beyond is whole, but says nothing of its last digits


def to_sympy(expression: Expression, digits: int | None = None) -> sympy.Expr:
    """The formula over plain symbols, with its functions written out. A team is a `Tuple`.

    Constants are exact, or rounded to `digits` digits.
    """
    members = [
        member.unfold(
            lambda value: _Term(_number(value, digits)),
            lambda index: _Term(sympy.Symbol(expression.variables[index])),
            _apply,
        ).expr
        for member in expression.members
    ]
    return members[0] if len(members) == 1 else sympy.Tuple(*members)


def _apply(op: Operator, *arguments: "_Term") -> "_Term":
    if op.opaque is not None:
        return _Term(sympy.Function(op.name)(*(each.expr for each in arguments)))
    return op.function(*arguments) if op.exponent is None else arguments[0] ** op.exponent


def _number(value: float, digits: int | None) -> sympy.Expr:
    if abs(value) == math.pi:
        return sympy.pi if value > 0 else -sympy.pi
    if digits is not None:
        value = float(f"{value:.{digits}g}")
    if value.is_integer() and abs(value) < _LARGEST_INTEGER:
        return sympy.Integer(int(value))
    # SymPy prints a Float, also for `lambdify`, to its precision, and its usual 15 digits may
    # be too few to name the value.
    return sympy.Float(value, 15 if float(f"{value:.15g}") == value else 17)


def _operand(value: "_Term | float") -> sympy.Expr:
    if isinstance(value, _Term):
        return value.expr
    # A bare number is part of an operator's definition, such as a cube root's third.
    fraction = sympy.Rational(value).limit_denominator(100)
    return fraction if float(fraction) == value else _number(value, None)


def _joined(kind: Any, *operands: sympy.Expr) -> "_Term":
    """A flat sum or product in SymPy's own order, so that it equals the same one typed in."""
    parts = [part for each in operands for part in kind.make_args(each) if part != kind.identity]
    parts.sort(key=cmp_to_key(sympy.Basic.compare))
    parts.sort(key=lambda part: not part.is_Number)
    return _Term(kind(*parts, evaluate=False))


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    # SymPy's printer recurses for ever on an unevaluated (-1)**-2.
    trivial = base in (1, -1) and exponent.is_Integer
    return base if exponent == 1 else sympy.Pow(base, exponent, evaluate=trivial)


def _reciprocal(factor: sympy.Expr) -> sympy.Expr:
    # SymPy prints an unevaluated fraction within a denominator without its brackets.
    if factor.is_Pow and factor.exp.is_Number:
        return _power(factor.base, -factor.exp)
    return _power(factor, sympy.S.NegativeOne)


def _relation(kind: Any) -> Callable[..., Any]:
    return lambda term, other: _Test(kind(term.expr, _operand(other), evaluate=False))


class _Term:
    """A SymPy expression with the arithmetic and tensor methods that operator records call."""

    def __init__(self, expr: sympy.Expr) -> None:
        self.expr = expr

    def __getattr__(self, name: str) -> Callable[..., "_Term"]:
        function = getattr(sympy, _SPELLINGS.get(name, name))
        return lambda *others: _Term(function(self.expr, *map(_operand, others), evaluate=False))

    def __add__(self, other: "_Term | float") -> "_Term":
        return _joined(sympy.Add, self.expr, _operand(other))

    def __mul__(self, other: "_Term | float") -> "_Term":
        return _joined(sympy.Mul, self.expr, _operand(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "_Term":
        first, *rest = sympy.Mul.make_args(self.expr)
        return _joined(sympy.Mul, -first, *rest) if first.is_Number else self * -1

    def __sub__(self, other: "_Term | float") -> "_Term":
        return self + -other

    def __rsub__(self, other: float) -> "_Term":
        return -self + other

    def __pow__(self, other: "_Term | float") -> "_Term":
        if (exponent := _operand(other)) == -1:
            return _joined(sympy.Mul, *map(_reciprocal, sympy.Mul.make_args(self.expr)))
        return _Term(_power(self.expr, exponent))

    def __rpow__(self, other: float) -> "_Term":
        return _Term(_operand(other)) ** self

    def __truediv__(self, other: "_Term | float") -> "_Term":
        return self * _Term(_operand(other)) ** -1

    def __rtruediv__(self, other: float) -> "_Term":
        return self**-1 * other

    def where(self, mask: "_Test", other: "_Term | float") -> "_Term":
        return _Term(_choice(mask.holds, self.expr, _operand(other)))

    __lt__, __le__, __gt__, __ge__ = map(_relation, (sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge))
    __eq__, __ne__ = _relation(sympy.Eq), _relation(sympy.Ne)


def _choice(holds: Any, first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    # A pair built in the usual way rewrites a condition that holds another choice.
    pairs = ((first, holds), (second, sympy.true))
    return sympy.Piecewise(*(sympy.Tuple.__new__(ExprCondPair, *p) for p in pairs), evaluate=False)


class _Test(_Term):
    """A condition, which is 1 or 0 where a number is needed."""

    def __init__(self, holds: Any) -> None:
        super().__init__(_choice(holds, sympy.S.One, sympy.S.Zero))
        self.holds = holds

    def __and__(self, other: "_Test") -> "_Test":
        return _Test(sympy.And(self.holds, other.holds, evaluate=False))

    def __or__(self, other: "_Test") -> "_Test":
        return _Test(sympy.Or(self.holds, other.holds, evaluate=False))

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, _Term) or other != 0:
            return super().__eq__(other)
        return _Test(sympy.Not(self.holds, evaluate=False))

    def __ne__(self, other: Any) -> Any:
        return super().__ne__(other) if isinstance(other, _Term) or other != 0 else self
