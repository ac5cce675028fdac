"""A normal form in which like terms and like factors are merged.

A sum is a sorted tuple of (monomial, coefficient), and a monomial one of (atom, exponent). An atom
is a variable, a sum in brackets, or a call. All are plain tuples, so they hash and sort.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from torchgp.language.arrays import Values
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS, Operator

POSITIVE, SIGNED, BRACKET, CALL = range(4)  # an atom's first item; the first two are variables

Atom = tuple[Any, ...]
Monomial = tuple[tuple[Atom, float], ...]
Sum = tuple[tuple[Monomial, float], ...]

#: The rewrites of a formula, and the steps of a polish, leave most of it as it was.
remembered = lru_cache(4096)

_ROOTS = {"sqrt": 0.5}
_PARITY = dict.fromkeys(("sin", "tan", "asin", "atan", "sinh", "tanh", "erf", "cbrt"), -1)
_PARITY |= dict.fromkeys(("cos", "cosh", "abs"), 1)
_LARGEST_EXPONENTIAL = 30.0  # exp(x + c) is exp(c)*exp(x) only where that cannot overflow
_LARGEST_PHASE = 1e6  # beyond it, taking out whole turns would lose digits


def normal_form(expression: Expression, positive: Collection[int]) -> Sum:
    """`positive` lists the columns that are never negative."""
    return expression.fold(
        number, lambda i: single((POSITIVE if i in positive else SIGNED, i)), _operate
    )


def number(value: float) -> Sum:
    return (((), value),) if value else ()


def single(atom: Atom, exponent: float = 1.0) -> Sum:
    return ((((atom, exponent),), 1.0),)


def value_of(s: Sum) -> float | None:
    """The number that `s` is, if it is one."""
    return 0.0 if not s else s[0][1] if len(s) == 1 and not s[0][0] else None


def _merged(pairs: Iterable[tuple[Any, float]]) -> Any:
    totals: dict[Any, float] = defaultdict(float)
    for key, amount in pairs:
        totals[key] += amount
    return tuple(sorted(item for item in totals.items() if item[1]))


def add(*sums: Sum) -> Sum:
    return _merged(term for each in sums for term in each)


def scale(s: Sum, factor: float) -> Sum:
    return tuple((monomial, c * factor) for monomial, c in s) if factor else ()


def _as_term(s: Sum) -> tuple[Monomial, float]:
    return s[0] if len(s) == 1 else ((((BRACKET, s), 1.0),), 1.0) if s else ((), 0.0)


@remembered
def multiply(*sums: Sum) -> Sum:
    terms = [_as_term(each) for each in sums]
    coefficient = math.prod(c for _, c in terms)
    if abs(abs(coefficient) - 1) < 3e-16:  # a number times its reciprocal
        coefficient = math.copysign(1, coefficient)
    factors = _merged(factor for monomial, _ in terms for factor in monomial)
    exponentials = [(atom, e) for atom, e in factors if atom[:2] == (CALL, "exp")]
    if len(exponentials) > 1 or (exponentials and exponentials[0][1] != 1):
        rest = tuple(factor for factor in factors if factor not in exponentials)
        merged = call("exp", add(*(scale(atom[2], e) for atom, e in exponentials)))
        return multiply(((rest, coefficient),), merged)
    if len(factors) == 1 and factors[0][0][0] == BRACKET and factors[0][1] == 1:
        return scale(factors[0][0][1], coefficient)
    return ((factors, coefficient),) if coefficient else ()


@remembered
def distribute(left: Sum, right: Sum) -> Sum:
    return add(*(multiply((a,), (b,)) for a in left for b in right))


@remembered
def power(s: Sum, exponent: float) -> Sum:
    monomial, coefficient = _as_term(s)
    whole = exponent == round(exponent)
    signed = [e for atom, e in monomial if not _is_positive(atom) and e == round(e)]
    doubtful = [e for e in signed if e % 2 or e * exponent % 2]  # a power that stays even is safe
    # One factor of unknown sign, at an odd power, has the sign of the whole.
    if not whole and (coefficient < 0 or len(doubtful) > 1 or any(e % 2 == 0 for e in doubtful)):
        return single((BRACKET, s), exponent)
    raised = tuple((atom, e * exponent) for atom, e in monomial)
    return multiply(((raised, math.pow(coefficient, exponent)),))


def _is_positive(atom: Atom) -> bool:
    if atom[0] == BRACKET:
        return all(c > 0 and all(_is_positive(a) or e % 2 == 0 for a, e in m) for m, c in atom[1])
    return atom[0] == POSITIVE or (atom[0] == CALL and atom[1] in ("exp", "abs", "cosh"))


def call(name: str, *arguments: Sum) -> Sum:
    values = [value_of(each) for each in arguments]
    if name not in OPERATORS:  # a user's operator, of which nothing is known
        return single((CALL, name, *arguments))
    if None not in values:
        with np.errstate(all="ignore"):
            return number(
                float(OPERATORS[name].function(*(np.array([v]).view(Values) for v in values))[0])
            )
    s = arguments[0]
    offset = dict(s).get((), 0.0)
    if name == "pow" and (exponent := values[1]) is not None:
        return power(s, exponent)
    if name == "pow" and (base := values[0]) is not None and base > 0:
        return call("exp", scale(arguments[1], math.log(base)))
    if name == "abs" and _is_positive((BRACKET, s)):
        return s
    if name == "exp" and 0 < abs(offset) < _LARGEST_EXPONENTIAL:
        return scale(call(name, s[1:]), math.exp(offset))
    if name in ("sin", "cos") and 2 * math.tau < abs(offset) < _LARGEST_PHASE:
        return call(name, add(s[1:], number(math.remainder(offset, math.tau))))
    if name in _PARITY and all(c < 0 for monomial, c in s if monomial):
        return scale(call(name, scale(s, -1)), _PARITY[name])
    if len(s) == 1 and len(s[0][0]) == 1:
        ((((inner, exponent),), coefficient),) = s
        if name == "exp" and inner[:2] == (CALL, "log") and exponent == 1:
            return power(inner[2], coefficient)
        if name == "log" and inner[:2] == (CALL, "exp") and coefficient > 0:
            return add(scale(inner[2], exponent), number(math.log(coefficient)))
    return single((CALL, name, *arguments))


def _operate(op: Operator, *arguments: Sum) -> Sum:
    if not arguments:
        return call(op.name)
    first, last = arguments[0], arguments[-1]
    if (exponent := op.exponent or _ROOTS.get(op.name)) is not None:
        return power(first, exponent)
    match op.name:
        case "add":
            return add(first, last)
        case "sub":
            return add(first, scale(last, -1))
        case "neg":
            return scale(first, -1)
        case "mul":
            return multiply(first, last)
        case "div":
            return multiply(first, power(last, -1))
    return call(op.name, *arguments)
