"""Equations as sums of terms: the terms that rate laws are commonly made of, and their prices."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, combinations_with_replacement, count, permutations
from typing import NamedTuple

import numpy as np
import torch

from torchgp.engine.codes import ADD, CONSTANT, FIXED, PAD, POW, WAVES
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.language.algebra import normal
from torchgp.language.algebra.normal import BRACKET, POSITIVE, SIGNED, Monomial, Sum
from torchgp.language.algebra.rewrites import expanded
from torchgp.language.algebra.writing import Writer
from torchgp.language.expression import Expression
from torchgp.language.noise import Floats

#: Prices in nats, besides what it takes to state the constants: of any term, and of the number 1.
TERM, NUMBER = 2.0, 0.6
#: Of each variable in a product, with half the logarithm of their number; of a higher power;
#: and of a degree that is past the third.
FACTOR, DEGREE, PAST_CUBIC = 0.6, 0.9, 1.5
#: Of dividing by a sum, and by anything else, which has a pole; of a root, and of any other power.
DIVISION, POLE, ROOT, POWER = 1.2, 4.0, 3.0, 4.5
#: Of a function, with its rarity, and of one within another; of a sum in brackets, or in one.
FUNCTION, NESTING, BRACKETS, SHIFT = 1.6, 2.5, 0.8, 3.0
#: Of a term that another equation has too, as a reaction's rate is in those of all its species.
SHARED = 1.2
#: Of a term that acts on an amount when there is none of it: a loss, or a nonlinear gain that no
#: other equation loses. Reactions and populations seldom have either.
OVERDRAFT = 1.5
#: Saved by each term of mass action in an equation that is all in proportion to its own amount, as
#: those of populations are; and the price, once, of a system that is no polynomial.
PER_CAPITA, OTHER_FUNCTIONS = 1.5, 2.0


class Term(NamedTuple):
    """A tree whose first node is its coefficient."""

    codes: tuple[int, ...]
    constants: tuple[float, ...]
    price: float
    factors: frozenset[int]  # the variables at whose zero it vanishes
    degree: int | None  # if it is a polynomial

    @property
    def kind(self) -> int:
        """A hash that is the same for terms that a fit would make the same."""
        # A fit finds any other constant from afar, but not a frequency.
        steps = 0 if set(WAVES).isdisjoint(self.codes) else 12
        inner = (
            c if c % 0.5 == 0 else (c > 0, round(steps * math.log(abs(c))))
            for c in self.constants[1:]
        )
        return hash((self.codes, *inner)) >> 8

    def times(self, coefficient: float) -> "Term":
        return self._replace(constants=(coefficient, *self.constants[1:]))


Sums = tuple[tuple[Term, ...], ...]  # the terms of each equation


def flattened(sums: Sums) -> tuple[list[int], list[float]]:
    """The codes and constants of a team."""
    codes, constants = list[int](), list[float]()
    for terms in sums:
        for place, term in enumerate(terms):
            codes += (*term.codes, ADD) if place else term.codes
            constants += (*term.constants, 0.0) if place else term.constants
        codes, constants = codes + [CONSTANT] * (not terms), constants + [0.0] * (not terms)
    return codes, constants


def refilled(sums: Sums, constants: Sequence[float]) -> Sums:
    """With the `constants` of their flattened team."""
    found, first = [], 0
    for terms in sums:
        own = []
        for place, term in enumerate(terms):
            values = tuple(constants[first : first + len(term.codes)])
            own.append(term._replace(constants=values))
            first += len(values) + (place > 0)
        found.append(tuple(own))
        first += not terms
    return tuple(found)


def stacked(rows: Sequence[tuple[Sequence[int], Sequence[float]]], grammar: Grammar) -> Population:
    """Programs from their nodes. Zeros, ones and whole or half exponents are fixed."""
    shape = len(rows), max(len(own) for own, _ in rows)
    codes, constants = np.full(shape, PAD), np.zeros(shape)
    for place, (own, values) in enumerate(rows):
        codes[place, : len(own)], constants[place, : len(own)] = own, values
    exact = np.isin(constants, (-1, 0, 1)) | (np.roll(codes, -1, 1) == POW) & (constants % 0.5 == 0)
    codes[(codes == CONSTANT) & exact] = FIXED
    return Population(torch.from_numpy(codes), torch.from_numpy(constants), grammar.vocabulary)


class Terms:
    """Makes terms in the operators of a `grammar`, for variables with the values `X`."""

    def __init__(self, grammar: Grammar, X: Floats, amounts: Sequence[bool]) -> None:
        """`amounts` marks the equations of quantities that are never negative."""
        self.grammar, self.X, self.amounts = grammar, X, amounts
        self.positive = np.flatnonzero(X.min(0) > -0.02 * X.max(0)).tolist()
        self._writer, self._factor = Writer(grammar.by_name), FACTOR + math.log(X.shape[1]) / 2

    def price(self, sums: Sums) -> float:
        """The nats that name a system's terms."""
        total, counts = 0.0, Counter((t.codes, t.constants[1:]) for terms in sums for t in terms)
        total += OTHER_FUNCTIONS * any(term.degree is None for terms in sums for term in terms)
        for place, terms in enumerate(sums):
            if self.amounts[place] and all(place in term.factors for term in terms):
                total -= PER_CAPITA * sum(term.degree in (1, 2) for term in terms)
            for term in terms:
                uses = counts[term.codes, term.constants[1:]] if term.factors else 1
                total += (term.price + SHARED * (uses - 1)) / uses
                if self.amounts[place] and place not in term.factors:
                    total += OVERDRAFT * (
                        term.constants[0] < 0 or (uses == 1 and len(term.codes) > 3)
                    )
        return total

    def of(self, monomial: Monomial, coefficient: float = 1.0) -> Term | None:
        """None if the operators cannot write it."""
        nodes = self._writer.sum(((monomial, math.e),))
        if nodes[0] != math.e or not self.grammar.allows(nodes):
            return None
        codes, constants = zip(*map(self.grammar.vocabulary.encode, nodes), strict=True)
        factors = frozenset(atom[1] for atom, power in monomial if atom[0] < BRACKET and power > 0)
        price = TERM + (self._price(monomial, 0) or NUMBER)
        is_polynomial = all(atom[0] < BRACKET and p > 0 and p % 1 == 0 for atom, p in monomial)
        degree = round(sum(power for _, power in monomial)) if is_polynomial else None
        price += PAST_CUBIC * ((degree or 0) > 3)
        return Term(codes, (coefficient, *constants[1:]), price, factors, degree)

    def _price(self, monomial: Monomial, depth: int) -> float:
        total = 0.0
        for atom, power in monomial:
            if atom[0] < BRACKET:
                own = self._factor
            else:
                inside = atom[1] if atom[0] == BRACKET else sum(atom[2:], ())
                own = sum(self._price(each, depth + 1) for each, _ in inside) + NESTING * depth
                own += (BRACKETS if atom[0] == BRACKET else SHIFT) * max(len(inside) - 1, 0)
                if atom[0] != BRACKET:
                    rarity = getattr(self.grammar.by_name.get(atom[1]), "rarity", 0.0)
                    own += FUNCTION + rarity * (atom[1] != "abs")  # as common here as drag is
            # A higher power is less common, but names no other variable.
            total += own + DEGREE * min(max(abs(power) - 1, 0), 5)
            total += (power < 0) * (DIVISION if atom[0] == BRACKET else POLE)
            total += 0 if power % 1 == 0 else ROOT if abs(power) == 0.5 else POWER
        return total

    def within(self, formula: Expression) -> Sums | None:
        """The terms of each member of a team, with products of sums multiplied out."""
        with suppress(ArithmeticError, ValueError):
            sums = (expanded(normal.normal_form(m, self.positive)) for m in formula.members)
            # No coefficient is 1, or equal to another, until the data has said so.
            nudges = count(1 + 1e-9, 1e-9)
            found = [[self.of(*_monic(m, c * next(nudges))) for m, c in each] for each in sums]
            if all(term and np.isfinite(term.constants).all() for each in found for term in each):
                return tuple(tuple(filter(None, each)) for each in found)
        return None

    def variants(self, term: Term) -> list[Term]:
        """The term times each variable, and over each."""
        nodes = tuple(map(self.grammar.vocabulary.decode, *term.times(1.0)[:2]))
        with suppress(ArithmeticError, ValueError):
            own = normal.normal_form(Expression(nodes, ()), self.positive)
            factors = (normal.power(x, p) for x in self._variables.values() for p in (1, -1))
            products = (normal.multiply(own, factor) for factor in factors)
            return list(filter(None, (self.of(each[0][0]) for each in products if len(each) == 1)))
        return []

    def library(self, waves: Iterable[tuple[int, float]], most: int) -> list[Term]:
        """The `most` cheapest common terms; with `waves`, each a variable and a frequency."""
        monomials = dict.fromkeys(each[0][0] for each in self._common(waves) if len(each) == 1)
        cheapest = sorted(monomials, key=lambda each: self._price(each, 0))[:most]
        return list(filter(None, map(self.of, cheapest)))

    @cached_property
    def _variables(self) -> dict[int, Sum]:
        varying = np.flatnonzero(np.ptp(self.X, axis=0) > 0).tolist()
        return {i: normal.single((POSITIVE if i in self.positive else SIGNED, i)) for i in varying}

    def _common(self, waves: Iterable[tuple[int, float]]) -> Iterator[Sum]:
        variables, times, call = list(self._variables.values()), normal.multiply, normal.call
        for degree in range(6 - sum(len(variables) > few for few in (1, 3, 12))):
            for factors in combinations_with_replacement(variables, degree):
                yield times(normal.number(1.0), *factors)
        angles = []
        for column, x in self._variables.items():
            for function in self._functions(column):
                yield function
                yield from (times(function, other) for other in variables)
            if 0.3 < np.ptp(self.X[:, column]) < 50:  # radians
                angles.append(x)
        trigonometric = [call(name, x) for x in angles for name in ("sin", "cos")]
        radii = [normal.power(x, -1) for i, x in self._variables.items() if self.X[:, i].min() > 0]
        for function in trigonometric:
            yield from (times(function, each) for each in [normal.number(1.0), *variables, *radii])
        yield from (times(*pair) for pair in combinations_with_replacement(trigonometric, 2))
        for a, b in combinations(angles, 2):
            yield from (call(name, normal.add(a, normal.scale(b, -1))) for name in ("sin", "cos"))
        for a, b in permutations(
            (self._variables[i] for i in self.positive if i in self._variables), 2
        ):
            yield times(a, b, normal.power(normal.add(a, b), -1))
        for column, frequency in waves:
            phase = normal.scale(self._variables[column], frequency)
            yield from (call(name, phase) for name in ("sin", "cos"))

    def _functions(self, column: int) -> Iterator[Sum]:
        """Of one variable. Those with a constant inside come with several values of it."""
        x, values = self._variables[column], self.X[:, column]
        size, power, call = float(np.abs(values).max()), normal.power, normal.call
        yield call("abs", x)
        if column in self.positive and values.min() > 0:
            yield from (call("log", x), *(power(x, p) for p in (-2, -1, 0.5, 0.31, 0.72, 1.41)))
        for rate in (0.6, 1.7, 4.5):
            yield from (call("exp", normal.scale(x, k * rate / size)) for k in (-1.1, 1))
        yield from (call("tanh", normal.scale(x, rate / size)) for rate in (1.9, 5.1))
        for order in (1, 2, 4) if column in self.positive else (2,):  # saturation, as Hill's
            for half in (0.02, 0.07, 0.18, 0.4, 0.8)[order // 2 :] + (1.7,) * (order == 1):
                below = normal.add(normal.number((half * size) ** order), power(x, order))
                yield from (
                    normal.multiply(power(x, n), power(below, -1))
                    for n in {0, 1 + (order == 4) * 3, order}
                )


def _monic(monomial: Monomial, coefficient: float) -> tuple[Monomial, float]:
    """With one constant fewer in each bracket, where the coefficient can stand for it."""
    factors = []
    for atom, power in monomial:
        if atom[0] == BRACKET and (power % 1 == 0 or atom[1][-1][1] > 0):
            lead = atom[1][-1][1]
            atom = BRACKET, tuple((inner, c / lead) for inner, c in atom[1])
            coefficient *= lead**power
        factors.append((atom, power))
    return tuple(factors), coefficient
