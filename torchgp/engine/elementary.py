"""The functions of the operator records, from the few that each code generator must supply.

They are within a few ulps of the C library's for every argument, zeros, infinities and NaN
included, except that a power's error grows with the logarithm of its result.
"""

import math
from collections.abc import Callable
from typing import Any

from torchgp.language.operators import BOOLEAN, Operator

MANTISSA = {32: 23, 64: 52}  # bits, by the width of a float


class Elementary:
    """A mixin for vectors of floats that emit code as one computes with them.

    They supply arithmetic, comparisons, `width`, `like`, `where`, `where_needed`, `abs`, `floor`,
    `copysign`, `fma`, `sqrt`, `exp`, `log`, `sin`, `cos` and `erf`.
    """

    def replace(self: Any, mask: Any, other: Any) -> Any:
        """`other` where `mask` holds."""
        return self.like(other).where(mask, self)

    def series(self: Any, coefficient: Callable[[int], float], bound: float) -> Any:
        """The sum of coefficient(k) * self**k, with as many terms as matter up to `bound`."""
        terms, negligible = 1, abs(coefficient(0)) * 2.0 ** -(MANTISSA[self.width] + 2)
        while abs(coefficient(terms)) * bound**terms > negligible:
            terms += 1
        total = self.like(coefficient(terms - 1))
        for k in reversed(range(terms - 1)):
            total = total.fma(self, coefficient(k))
        return total

    def sign(self: Any) -> Any:
        """1, -1 or 0."""
        return self.like(0.0).replace(self > 0, 1.0).replace(self < 0, -1.0)

    def minimum(self: Any, other: Any) -> Any:
        """NaN if either is."""
        return self.where((self < other) | (self != self), other)

    def maximum(self: Any, other: Any) -> Any:
        """NaN if either is."""
        return self.where((self > other) | (self != self), other)

    def __pow__(self: Any, other: Any) -> Any:
        exponent, size = self.like(other), self.abs()
        result = (exponent * size.log()).exp().replace((size == 1) | (exponent == 0), 1.0)

        def of_negative_base() -> Any:
            half, whole = exponent * 0.5, exponent.floor() == exponent
            signed = result.replace(whole & (half.floor() != half), -result)
            return signed.where(whole | (size == math.inf) | (size == 0), math.nan)

        return result.where_needed(self.like(1.0).copysign(self) < 0, of_negative_base)

    def tan(self: Any) -> Any:
        """The sine over the cosine."""
        return self.sin() / self.cos()

    def atan(self: Any) -> Any:
        """A series about 0, pi/4 or pi/2, whichever is nearest."""
        size = self.abs()
        steep, middling = size > math.tan(3 * math.pi / 8), size > math.tan(math.pi / 8)
        above = size.replace(middling, size - 1).replace(steep, -1.0)
        ratio = above / self.like(1.0).replace(middling, size + 1).replace(steep, size)
        base = self.like(0.0).replace(middling, math.pi / 4).replace(steep, math.pi / 2)
        series = (ratio * ratio).series(lambda k: (-1) ** k / (2 * k + 1), 0.172)
        return ratio.fma(series, base).copysign(self)

    def asin(self: Any) -> Any:
        """By the arctangent, in a form that is accurate near 1."""
        return (self / ((1 - self) * (1 + self)).sqrt()).atan()

    def acos(self: Any) -> Any:
        """By the arctangent of the half angle."""
        return 2 * ((1 - self) / (1 + self)).sqrt().atan()

    def expm1(self: Any) -> Any:
        """exp(self) - 1, for an argument from 0 up; it stops growing where tanh is 1."""
        small = self * self.series(lambda k: 1 / math.factorial(k + 1), 0.5)
        return small.where(self < 0.5, self.replace(self > 40, 40.0).exp() - 1)

    def tanh(self: Any) -> Any:
        """By `expm1`, which keeps it accurate near 0."""
        grown = (2 * self.abs()).expm1()
        return (grown / (grown + 2)).copysign(self)

    def cosh(self: Any) -> Any:
        """Finite wherever the true value is."""
        root = (0.5 * self.abs()).exp()  # exp itself overflows a little before cosh does
        return 0.5 * root * root + 0.5 / (root * root)

    def sinh(self: Any) -> Any:
        """By `expm1`, which keeps it accurate near 0."""
        grown = self.abs().expm1()
        small = 0.5 * (grown + grown / (grown + 1))
        return small.replace(self.abs() > 30, self.cosh()).copysign(self)


def value(op: Operator, a: Any, b: Any) -> Any:
    """The operator's result, with a truth value as 1 or 0. A unary one ignores `b`."""
    result = op.function(*(a, b)[: op.arity])
    return a.like(1.0).where(result, 0.0) if op.gives == BOOLEAN else result


def adjoints(op: Operator, a: Any, b: Any, result: Any, above: Any) -> list[Any]:
    """The derivative by each argument, given that by the `result`; zero where it is not finite."""
    assert op.derivative is not None
    products = [above * partial for partial in op.derivative(result, *(a, b)[: op.arity])]
    return [product.where(product.abs() < math.inf, 0.0) for product in products]
