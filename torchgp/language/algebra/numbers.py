"""Round numbers, and how many nats it takes to name each."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

_DECIMAL_NATS, _DIGIT_NATS = 4.0, math.log(10)
_MOST_DIGITS = 10
#: exp(k*x) is written as a power of one of these bases, where k is its logarithm.
BASES = {math.log(base): base for base in (2.0, 10.0)}
_BASE_NATS = 3.5


class Ratio(NamedTuple):
    """numerator / denominator * pi**pi_power."""

    numerator: int
    denominator: int
    pi_power: int

    @property
    def nats(self) -> float:
        sizes = math.log(max(self.numerator, 1) * self.denominator)
        return 1.2 + 1.5 * sizes + 0.5 * (self.denominator > 1) + 2.5 * abs(self.pi_power)

    @property
    def value(self) -> float:
        pi = math.pi ** abs(self.pi_power)
        if self.pi_power < 0:
            return self.numerator / (self.denominator * pi)
        return self.numerator * pi / self.denominator


@cache
def ratios() -> dict[float, Ratio]:
    """Whole numbers, simple fractions and their multiples of pi, by value, in ascending order."""
    pairs = [
        (p, q) for p in range(1, 65) for q in range(1, 65) if math.gcd(p, q) == 1 and p * q <= 64
    ]
    every = [Ratio(p, q, power) for p, q in pairs for power in range(-2, 3)]
    return dict(sorted((each.value, each) for each in [Ratio(0, 1, 0), *every]))


def ratio_near(value: float) -> Ratio | None:
    """The ratio that `value` is, but for the rounding of a few operations."""
    return _ratios_by_digits().get(f"{value:.13e}")


@cache
def _ratios_by_digits() -> dict[str, Ratio]:
    return {f"{value:.13e}": ratio for value, ratio in ratios().items()}


@cache
def named() -> dict[float, float]:
    """The nats of each positive number that has a short name."""
    return {value: r.nats for value, r in ratios().items()} | dict.fromkeys(BASES, _BASE_NATS)


def decimals(value: float) -> list[float]:
    """`value` to one significant digit, to two, and so on."""
    return [float(f"{value:.{digits}e}") for digits in range(_MOST_DIGITS)]


@lru_cache(maxsize=4096)
def nats(value: float) -> float:
    """Infinite for a number that is not round."""
    digits = len(f"{abs(value):.14e}".split("e")[0].replace(".", "").rstrip("0"))
    is_decimal = digits <= _MOST_DIGITS and float(f"{value:.14e}") == value
    length = _DECIMAL_NATS + _DIGIT_NATS * digits if is_decimal else math.inf
    return min(length, named().get(abs(value), math.inf))
