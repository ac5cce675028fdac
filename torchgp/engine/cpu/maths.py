"""exp, log, sin and cos of whole vectors: a range reduction, then a Taylor polynomial."""

import math
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from torchgp.engine.cpu import lanes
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
    """Vectors with the functions that LLVM would compute lane by lane."""

    @property
    def format(self) -> _Format:
        """The layout of these floats."""
        return _FORMATS[self.width]

    @property
    def _half(self) -> int:
        """Half of the significant bits."""
        return (self.format.mantissa + 1) // 2

    def _reduce(self, period: Fraction, parts: int) -> tuple[Integers, Self]:
        """The nearest whole multiple of `period`, and what is left over."""
        magic = self.like(1.5 * 2.0**self.format.mantissa)  # adding it rounds to a whole number
        shifted = self.fma(float(1 / period), magic)
        multiple, rest = shifted - magic, self
        # Without FMA a product is rounded, unless each factor has half of the bits at most.
        short = 0 if lanes.HAS_FMA else 2 * parts - 2
        for place in range(short + 1 if short else parts):
            part = float(self.format.kind(float(period)))
            if place < short:
                fraction, power = math.frexp(part)
                part = math.ldexp(round(math.ldexp(fraction, self._half)), power - self._half)
            rest, period = multiple.fma(-part, rest), period - Fraction(part)
        return shifted.bits() - magic.bits(), rest

    def _two_to(self, power: Integers) -> Self:
        return self.from_bits((power + self.format.bias) << self.format.mantissa)

    def exp(self) -> Self:
        """A power of two times a series in what is left."""
        limit = (self.format.bias + self.format.mantissa + 3) * math.log(2)
        clamped = self.replace(self > limit, limit)
        power, rest = clamped.replace(clamped < -limit, -limit)._reduce(_LOG_2, 2)
        excess = rest * rest.series(lambda k: 1 / math.factorial(k + 1), 0.35)
        half = power >> 1  # in two factors, the result can overflow or become subnormal
        first = self._two_to(half)
        return excess.fma(first, first) * self._two_to(power - half)

    def log(self) -> Self:
        """The exponent's share, plus a series in the mantissa."""
        _, mantissa, bias, _ = self.format
        subnormal = self < 2.0 ** (1 - bias)
        bits = self.replace(subnormal, self * 2.0**mantissa).bits()
        power = (bits - self.like(math.sqrt(0.5)).bits()) >> mantissa
        near_one = self.from_bits(bits - (power << mantissa))
        magic = self.like(1.5 * 2.0**mantissa)
        exponent = self.from_bits(magic.bits() + power) - magic.replace(subnormal, magic + mantissa)
        ratio = (near_one - 1) / (near_one + 1)
        series = (ratio * ratio).series(lambda k: 2 / (2 * k + 1), 0.03)
        result = exponent.fma(math.log(2), ratio * series).where(self < math.inf, self)
        return result.replace(self == 0, -math.inf).replace(self < 0, math.nan)

    def _sine(self, quarter_turns: int) -> Self:
        quadrant, rest = self._reduce(_HALF_PI, 3)
        quadrant, square = quadrant + quarter_turns, rest * rest
        sine = rest * square.series(lambda k: (-1) ** k / math.factorial(2 * k + 1), 0.63)
        cosine = square.series(lambda k: (-1) ** k / math.factorial(2 * k), 0.63)
        size = cosine.where(quadrant.is_odd(), sine)
        result = self.from_bits(size.bits() ^ ((quadrant & 2) << (self.width - 2)))

        def of_huge_angle() -> Any:
            if self.width == 32:
                return self.widened()._sine(quarter_turns).narrowed()
            return self.libm("cos" if quarter_turns else "sin")

        reducible = self.format.reducible if lanes.HAS_FMA else 2.0**self._half
        return result.where_needed(self.abs() > reducible, of_huge_angle)

    def sin(self) -> Self:
        """Of an angle in radians."""
        return self._sine(0)

    def cos(self) -> Self:
        """The sine, a quarter of a turn on."""
        return self._sine(1)

    def erf(self) -> Self:
        """The C library's, lane by lane."""
        return self.libm("erf")
