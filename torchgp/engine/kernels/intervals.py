"""Interval arithmetic: bounds on each primitive's value, given bounds on its arguments.

Arithmetic is rounded outwards, and only where it is inexact, so that 1 - x is zero at x = 1. The
C library's functions are trusted to within `LIBRARY_ERROR`. NaN says that there may be no value.
"""

import math
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float64
from numba.extending import intrinsic

from torchgp.engine.codes import ADD, CODE, DIV, FIRST_DEFINED, MUL, POW, SUB
from torchgp.engine.kernels.common import helper

Interval = tuple[float, float]

NEG, INV, ABS, SQUARE, CUBE = (CODE[n] for n in ("neg", "inv", "abs", "square", "cube"))
SQRT, CBRT, EXP, LOG, ERF = (CODE[n] for n in ("sqrt", "cbrt", "exp", "log", "erf"))
SIN, COS, TAN, ASIN, ACOS = (CODE[n] for n in ("sin", "cos", "tan", "asin", "acos"))
ATAN, SINH, COSH, TANH = (CODE[n] for n in ("atan", "sinh", "cosh", "tanh"))
MIN, MAX, LT, LE, GT, GE, EQ = (CODE[n] for n in ("min", "max", "lt", "le", "gt", "ge", "eq"))
AND, OR, NOT, WHEN, IF = (CODE[n] for n in ("and", "or", "not", "_when", "_else"))
#: JUMP(a, b) is the slope of a truth value a: zero where that is settled, and else of any size,
#: upwards if b is not negative. MEET(a, b) is a number that was computed in two ways.
JUMP, MEET = FIRST_DEFINED, FIRST_DEFINED + 1

ULP, LARGEST = sys.float_info.epsilon, sys.float_info.max
LIBRARY_ERROR = 64 * ULP
TINY = 1e-280  # below it, the error of a product may underflow
UNDEFINED, EVERYTHING = (math.nan, math.nan), (-math.inf, math.inf)
FALSE, TRUE, EITHER = (0.0, 0.0), (1.0, 1.0), (0.0, 1.0)


@intrinsic
def _fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a*b + c with one rounding, which tells the sign of a product's error."""
    return float64(float64, float64, float64), lambda _, builder, __, given: builder.fma(*given)


@intrinsic
def _either(typing: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` if `test` else `b`, with no branch: which way a result was rounded cannot be foreseen."""

    def generate(_: Any, builder: Any, __: Any, given: Any) -> Any:
        test, a, b = given
        mask = builder.sext(test, kind := ir.IntType(64))
        a, b = builder.bitcast(a, kind), builder.bitcast(b, kind)
        return builder.bitcast(
            builder.xor(b, builder.and_(mask, builder.xor(a, b))), ir.DoubleType()
        )

    return float64(boolean, float64, float64), generate


@helper
def _below(x: float, error: float, is_positive: bool) -> float:
    lower = LARGEST if x == math.inf else x - (abs(x) * error + TINY)
    return _either(is_positive, max(lower, 0.0), lower)


@helper
def _sum_down(a: float, b: float) -> float:
    total = a + b
    error = (a - (total - (total - a))) + (b - (total - a))  # Knuth's two-sum
    return _either(error >= 0, total, _below(total, ULP, total > 0))


@helper
def _product_down(a: float, b: float) -> float:
    if a == 0 or b == 0:
        return 0.0
    is_below = (abs(a * b) > TINY) & (_fma(a, b, -(a * b)) >= 0)
    return _either(is_below, a * b, _below(a * b, ULP, (a > 0) == (b > 0)))


@helper
def _quotient_down(a: float, b: float) -> float:
    """For a `b` that is not negative."""
    if a == 0:
        return 0.0
    quotient = a / abs(b)
    is_below = (min(abs(quotient), abs(a)) > TINY) & (_fma(-quotient, b, a) >= 0)
    return _either(is_below, quotient, _below(quotient, ULP, a > 0))


@helper
def _widened(low: float, high: float) -> Interval:
    """Of the library's results, whose signs are right."""
    return _below(low, LIBRARY_ERROR, low >= 0), -_below(-high, LIBRARY_ERROR, high <= 0)


@helper
def _negated(a: Interval) -> Interval:
    return -a[1], -a[0]


@helper
def _size(a: Interval) -> Interval:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


@helper
def meet(a: Interval, b: Interval) -> Interval:
    """What both say. An end of `b` that is NaN says nothing."""
    return b[0] if b[0] > a[0] else a[0], b[1] if b[1] < a[1] else a[1]


@helper
def add(a: Interval, b: Interval) -> Interval:
    """The sum."""
    return _sum_down(a[0], b[0]), -_sum_down(-a[1], -b[1])


@helper
def multiply(a: Interval, b: Interval) -> Interval:
    """The product. Zero times an unbounded number is zero."""
    flips = (a[1] <= 0) != (b[1] <= 0)
    a, b = _negated(a) if a[1] <= 0 else a, _negated(b) if b[1] <= 0 else b
    low, high = _product_down(a[0], b[0]), -_product_down(-a[1], b[1])
    if a[0] < 0 or b[0] < 0:
        low = min(_product_down(a[0], b[1]), _product_down(a[1], b[0]))
        high = max(high, -_product_down(-a[0], b[0]))
    return (-high, -low) if flips else (low, high)


@helper
def _divide(a: Interval, b: Interval) -> Interval:
    if b[0] <= 0 <= b[1] and (b[0] == b[1] or a == FALSE):
        return UNDEFINED
    if b[0] < 0 < b[1]:
        return EVERYTHING
    if b[0] < 0:
        a, b = _negated(a), _negated(b)
    low = _quotient_down(a[0], b[1] if a[0] >= 0 else b[0])
    return low, -_quotient_down(-a[1], b[0] if a[1] >= 0 else b[1])


@helper
def _raised(base: float, exponent: float) -> Interval:
    value = (base + 0.0) ** exponent
    if base == 0 or base == 1 or exponent == 0 or exponent == 1:
        return min(value, LARGEST), value
    return _widened(value, max(value, TINY))


@helper
def _power(a: Interval, b: Interval) -> Interval:
    if b[0] == b[1] == np.floor(b[0]):
        odd, times = b[0] % 2 == 1, abs(b[0])
        a = a if odd else _size(a)
        low, high = _raised(abs(a[0]), times), _raised(abs(a[1]), times)
        power = low[0] if a[0] >= 0 else -low[1], high[1] if a[1] >= 0 else -high[0]
        return power if b[0] >= 0 else _divide(TRUE, power)
    if a[0] < 0:
        return UNDEFINED
    least, most = math.inf, 0.0
    for base in range(1 + (a[0] < a[1])):
        for exponent in range(1 + (b[0] < b[1])):
            power = _raised(a[base], b[exponent])
            least, most = min(least, power[0]), max(most, power[1])
    return least, most


@helper
def _passes(a: Interval, angle: float, period: float) -> bool:
    """Whether `a` may hold the angle, give or take whole periods."""
    first, last = (a[0] - angle) / period, (a[1] - angle) / period
    slack = LIBRARY_ERROR * (1 + abs(first) + abs(last))
    return not np.ceil(first - slack) > last + slack


@helper
def _wave(a: Interval, crest: float, first: float, last: float) -> Interval:
    low, high = meet((-1.0, 1.0), _widened(min(first, last), max(first, last)))
    rises, falls = _passes(a, crest, math.tau), _passes(a, crest + math.pi, math.tau)
    return -1.0 if falls else low, 1.0 if rises else high


@helper
def _function(code: int, a: Interval) -> Interval:
    """Of one argument, by the library."""
    low, high = _size(a) if code == COSH else a
    if code == EXP:
        found = _widened(math.exp(low), max(math.exp(high), TINY))
        return meet(found, (1.0 if low >= 0 else 0.0, 1.0 if high <= 0 else math.inf))
    if code == LOG and low >= 0:
        return _widened(np.log(low), np.log(high))
    if code == SQRT and low >= 0:
        first, last = math.sqrt(low), math.sqrt(high)
        wide = _widened(first, last)
        is_below = low > TINY and _fma(first, first, -low) <= 0
        is_above = high > TINY and _fma(last, last, -high) >= 0
        return first if is_below else wide[0], last if is_above else wide[1]
    if code == CBRT:
        return _widened(np.cbrt(low), np.cbrt(high))
    if code == SIN:
        return _wave(a, math.pi / 2, np.sin(low), np.sin(high))
    if code == COS:
        return _wave(a, 0.0, np.cos(low), np.cos(high))
    if code == TAN and not _passes(a, math.pi / 2, math.pi):
        return _widened(np.tan(low), np.tan(high))
    if code == ASIN and low >= -1 and high <= 1:
        return _widened(np.arcsin(low), np.arcsin(high))
    if code == ACOS and low >= -1 and high <= 1:
        return _widened(np.arccos(high), np.arccos(low))
    if code == ATAN:
        return _widened(np.arctan(low), np.arctan(high))
    if code == SINH:
        return _widened(np.sinh(low), np.sinh(high))
    if code == COSH:
        return meet((1.0, math.inf), _widened(np.cosh(low), np.cosh(high)))
    if code == TANH:
        return meet((-1.0, 1.0), _widened(np.tanh(low), np.tanh(high)))
    if code == ERF:
        return meet((-1.0, 1.0), _widened(math.erf(low), math.erf(high)))
    return UNDEFINED


@helper
def _truth(a: Interval) -> Interval:
    return FALSE if a == FALSE else TRUE if a[0] > 0 or a[1] < 0 else EITHER


@helper
def _less(a: Interval, b: Interval) -> Interval:
    """A tie is left open, so that a kink on the face of a box is in that box."""
    return TRUE if a[1] < b[0] else FALSE if a[0] > b[1] else EITHER


@helper
def bounds(code: int, a: Interval, b: Interval, c: Interval) -> Interval:
    """Of the operator `code`. The arguments that it does not take are any numbers."""
    if code == MEET:
        return b if math.isnan(a[0]) else meet(a, b)
    if code == IF and not math.isnan(a[0]) and _truth(a) != EITHER:
        return c if a == FALSE else b
    if math.isnan(a[0]) or math.isnan(b[0]) or math.isnan(c[0]):
        return UNDEFINED
    if code in (ADD, SUB):
        return add(a, b if code == ADD else _negated(b))
    if code == MUL:
        return multiply(a, b)
    if code == DIV:
        return _divide(a, b)
    if code == NEG:
        return _negated(a)
    if code == SQUARE:
        return multiply(_size(a), _size(a))
    if code in (POW, CUBE):
        return _power(a, b if code == POW else (3.0, 3.0))
    if code == INV:
        return _divide(TRUE, a)
    if code == ABS:
        return _size(a)
    if code < MIN:
        return _function(code, a)
    if code in (MIN, AND):
        a, b = (a, b) if code == MIN else (_truth(a), _truth(b))
        return min(a[0], b[0]), min(a[1], b[1])
    if code in (MAX, OR):
        a, b = (a, b) if code == MAX else (_truth(a), _truth(b))
        return max(a[0], b[0]), max(a[1], b[1])
    if code in (LT, LE):
        return _less(a, b)
    if code in (GT, GE):
        return _less(b, a)
    if code == EQ:
        return EITHER if _less(a, b) == EITHER else FALSE
    if code == NOT:
        return 1 - _truth(a)[1], 1 - _truth(a)[0]
    if code == IF:
        return min(b[0], c[0]), max(b[1], c[1])
    if code == JUMP:
        return FALSE if a[0] == a[1] else (0.0, math.inf) if b[0] >= 0 else EVERYTHING
    return UNDEFINED
