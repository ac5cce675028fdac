"""The plainest way to write a formula."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from torchgp.language.algebra import numbers
from torchgp.language.algebra.normal import BRACKET, CALL, Sum, normal_form, remembered
from torchgp.language.algebra.rewrites import expanded, rewrites
from torchgp.language.algebra.writing import Writer
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import Operator

_MOST_REWRITES = 60  # that are tried in one step
#: A variable weighs more than a round number, so that it is taken out of brackets.
_VARIABLE = 1.25
#: Extra weights, in nodes.
_UNROUND, _DIVISION, _NESTED_FRACTION, _ALL_NEGATIVE = 1.5, 0.2, 3.0, 1.5
_OUT_OF_RANGE = (ArithmeticError, ValueError)


class Tidier:
    """It may use the `operators`, by name. The `positive` columns are never negative."""

    def __init__(self, operators: Mapping[str, Operator], positive: Collection[int]) -> None:
        self.operators, self.positive = operators, positive
        self._writers = Writer(operators), Writer(operators, spell_numbers=True)
        self._weight = remembered(self._new_weight)
        self._lightest = remembered(self._lightest_neighbour)

    def tidy(
        self, expression: Expression, steps: int = 0, spell_numbers: bool = False
    ) -> Expression:
        """The formula with like terms merged, after up to `steps` rewrites that shorten it.

        It is equal where the columns keep their signs, but may round or overflow differently.
        """
        if len(expression.members) > 1:
            members = (self.tidy(each, steps, spell_numbers) for each in expression.members)
            return replace(expression, nodes=tuple(n for each in members for n in each.nodes))
        with suppress(*_OUT_OF_RANGE):
            s = normal_form(expression, self.positive)
            starts = dict.fromkeys([s, expanded(s)] if steps else [s])
            s = min((self._descend(each, steps) for each in starts), key=self._weight)
            if math.isfinite(self._weight(s)):
                return Expression(self._writers[spell_numbers].sum(s), expression.variables)
        return expression

    def _descend(self, s: Sum, steps: int) -> Sum:
        for _ in range(steps):
            if (best := self._lightest(s)) == s:
                break
            s = best
        return s

    def _lightest_neighbour(self, s: Sum) -> Sum:
        return min([s, *self._neighbours(s)], key=self._weight)

    def _neighbours(self, s: Sum) -> Iterator[Sum]:
        with suppress(*_OUT_OF_RANGE):
            yield from islice(rewrites(s), _MOST_REWRITES)

    def _new_weight(self, s: Sum) -> float:
        """How hard the sum is to read, in nodes; infinite if it cannot be written."""
        return _awkwardness(s, False) + sum(map(self._node_weight, self._writers[0].sum(s)))

    def _node_weight(self, node: Node) -> float:
        if isinstance(node, Operator):
            return 1 + _DIVISION * (node.name == "div") if node.name in self.operators else math.inf
        if isinstance(node, Variable):
            return _VARIABLE
        return 1 + min(numbers.nats(node) / 10, _UNROUND) if math.isfinite(node) else math.inf


@remembered
def _awkwardness(s: Sum, in_denominator: bool) -> float:
    """The weight of fractions within denominators, and of brackets that hold only minus signs."""
    total = 0.0
    for monomial, _ in s:
        total += _NESTED_FRACTION * (in_denominator and any(e < 0 for _, e in monomial))
        for atom, exponent in monomial:
            if atom[0] == BRACKET:
                total += _ALL_NEGATIVE * all(c < 0 for _, c in atom[1])
                total += _awkwardness(atom[1], exponent == -1)
            elif atom[0] == CALL:
                total += sum(_awkwardness(each, False) for each in atom[2:])
    return total
