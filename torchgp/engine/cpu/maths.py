"""Elementary functions of whole vectors: a range reduction, then a Taylor polynomial.

They are within a few ulps of the C library's for every argument, zeros, infinities and NaN
included, except that a power's error grows with the logarithm of its result.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from torchgp.engine.cpu.lanes import Integers, Lanes

_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")
_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")


class _Format(NamedTuple):
    kind: type[np.floating]
    mantissa: int  # bits
    bias: int
    reducible: float  # the largest angle that three parts of pi/2 reduce well


_FORMATS = {32: _Format(np.float32, 23, 127, 1e5), 64: _Format(np.float64, 52, 1023, 1e13)}


class Maths(Lanes):
    @property
    def format(self) -> _Format:
        return _FORMATS[self.width]

    def _series(self, coefficient: Callable[[int], float], bound: float) -> Self:
        """The sum of coefficient(k) * self**k, with as many terms as matter up to `bound`."""
        terms = 1
        while (
            abs(coefficient(terms) / coefficient(0)) * bound**terms > 2.0**-self.format.mantissa / 4
        ):
            terms += 1
        total = self.like(coefficient(terms - 1))
        for k in reversed(range(terms - 1)):
            total = total.fma(self, coefficient(k))
        return total

    def _reduce(self, period: Fraction, parts: int) -> tuple[Integers, Self]:
        """The nearest whole multiple of `period`, and what is left over."""
        magic = self.like(1.5 * 2.0**self.format.mantissa)  # adding it rounds to a whole number
        shifted = self.fma(float(1 / period), magic)
        multiple, rest = shifted - magic, self
        for _ in range(parts):
            part = float(self.format.kind(float(period)))
            rest, period = multiple.fma(-part, rest), period - Fraction(part)
        return shifted.bits() - magic.bits(), rest

    def _two_to(self, power: Integers) -> Self:
        return self.from_bits((power + self.format.bias) << self.format.mantissa)

    def _exp_parts(self) -> tuple[Integers, Self]:
        """k and p, such that exp(self) = 2**k * (1 + p)."""
        power, rest = self._reduce(_LOG_2, 2)
        return power, rest * rest._series(lambda k: 1 / math.factorial(k + 1), 0.35)

    def exp(self) -> Self:
        limit = (self.format.bias + self.format.mantissa + 3) * math.log(2)
        clamped = self.replace(self > limit, limit)
        power, excess = clamped.replace(clamped < -limit, -limit)._exp_parts()
        half = power >> 1  # in two factors, the result can overflow or become subnormal
        first = self._two_to(half)
        return excess.fma(first, first) * self._two_to(power - half)

    def _expm1(self) -> Self:
        """exp(self) - 1, for an argument from 0 up; it stops growing where tanh is 1."""
        power, excess = self.replace(self > 40, 40.0)._exp_parts()
        scale = self._two_to(power)
        return excess.fma(scale, scale - 1)

    def log(self) -> Self:
        _, mantissa, bias, _ = self.format
        subnormal = self < 2.0 ** (1 - bias)
        bits = self.replace(subnormal, self * 2.0**mantissa).bits()
        power = (bits - self.like(math.sqrt(0.5)).bits()) >> mantissa
        near_one = self.from_bits(bits - (power << mantissa))
        magic = self.like(1.5 * 2.0**mantissa)
        exponent = self.from_bits(magic.bits() + power) - magic.replace(subnormal, magic + mantissa)
        ratio = (near_one - 1) / (near_one + 1)
        series = (ratio * ratio)._series(lambda k: 2 / (2 * k + 1), 0.03)
        result = exponent.fma(math.log(2), ratio * series).where(self < math.inf, self)
        return result.replace(self == 0, -math.inf).replace(self < 0, math.nan)

    def __pow__(self, other: Self | float) -> Self:
        exponent, size = self.like(other), self.abs()
        result = (exponent * size.log()).exp().replace((size == 1) | (exponent == 0), 1.0)

        def of_negative_base() -> Self:
            half = exponent * 0.5
            whole = exponent.intrinsic("floor") == exponent
            signed = result.replace(whole & (half.intrinsic("floor") != half), -result)
            return signed.where(whole | (size == math.inf) | (size == 0), math.nan)

        return result.where_needed(self.like(1.0).copysign(self) < 0, of_negative_base)

    def _sine(self, quarter_turns: int) -> Self:
        quadrant, rest = self._reduce(_HALF_PI, 3)
        quadrant, square = quadrant + quarter_turns, rest * rest
        sine = rest * square._series(lambda k: (-1) ** k / math.factorial(2 * k + 1), 0.63)
        cosine = square._series(lambda k: (-1) ** k / math.factorial(2 * k), 0.63)
        size = cosine.where(quadrant.is_odd(), sine)
        result = self.from_bits(size.bits() ^ ((quadrant & 2) << (self.width - 2)))

        def of_huge_angle() -> Self:
            if self.width == 32:
                return self.widened()._sine(quarter_turns).narrowed()
            return self.libm("cos" if quarter_turns else "sin")

        return result.where_needed(self.abs() > self.format.reducible, of_huge_angle)

    def sin(self) -> Self:
        return self._sine(0)

    def cos(self) -> Self:
        return self._sine(1)

    def tan(self) -> Self:
        return self.sin() / self.cos()

    def atan(self) -> Self:
        size = self.abs()
        steep, middling = size > math.tan(3 * math.pi / 8), size > math.tan(math.pi / 8)
        above = size.replace(middling, size - 1).replace(steep, -1.0)
        ratio = above / self.like(1.0).replace(middling, size + 1).replace(steep, size)
        base = self.like(0.0).replace(middling, math.pi / 4).replace(steep, math.pi / 2)
        series = (ratio * ratio)._series(lambda k: (-1) ** k / (2 * k + 1), 0.172)
        return ratio.fma(series, base).copysign(self)

    def asin(self) -> Self:
        return (self / ((1 - self) * (1 + self)).sqrt()).atan()

    def acos(self) -> Self:
        return 2 * ((1 - self) / (1 + self)).sqrt().atan()

    def tanh(self) -> Self:
        grown = (2 * self.abs())._expm1()
        return (grown / (grown + 2)).copysign(self)

    def cosh(self) -> Self:
        root = (0.5 * self.abs()).exp()  # exp itself overflows a little before cosh does
        return 0.5 * root * root + 0.5 / (root * root)

    def sinh(self) -> Self:
        grown = self.abs()._expm1()
        small = 0.5 * (grown + grown / (grown + 1))
        return small.replace(self.abs() > 30, self.cosh()).copysign(self)

    def erf(self) -> Self:
        return self.libm("erf")
