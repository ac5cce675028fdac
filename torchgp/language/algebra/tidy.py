"""The plainest way to write a formula."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from torchgp.language.algebra import numbers
from torchgp.language.algebra.normal import Sum, normal_form
from torchgp.language.algebra.rewrites import expanded, rewrites
from torchgp.language.algebra.writing import Writer
from torchgp.language.expression import Expression
from torchgp.language.operators import Operator

_MOST_REWRITES = 60  # that are tried in one step
_CONSTANT_NODES = 1.5  # a constant that is not round weighs this much more than a variable
_OUT_OF_RANGE = (ArithmeticError, ValueError)


@dataclass(frozen=True)
class Tidier:
    operators: Collection[str]
    positive: Collection[int]  # the columns that are never negative

    def tidy(
        self, expression: Expression, steps: int = 0, spell_numbers: bool = False
    ) -> Expression:
        """The formula with like terms merged, after up to `steps` rewrites that shorten it.

        It is equal where the columns keep their signs, but may round or overflow differently.
        """
        with suppress(*_OUT_OF_RANGE):
            s = normal_form(expression, self.positive)
            starts = dict.fromkeys([s, expanded(s)] if steps else [s])
            s = min((self._descend(each, steps) for each in starts), key=self._weight)
            if math.isfinite(self._weight(s)):
                return Expression(
                    Writer(self.operators, spell_numbers).sum(s), expression.variables
                )
        return expression

    def _descend(self, s: Sum, steps: int) -> Sum:
        for _ in range(steps):
            best = min(dict.fromkeys([s, *self._neighbours(s)]), key=self._weight)
            if best == s:
                break
            s = best
        return s

    def _neighbours(self, s: Sum) -> Iterator[Sum]:
        with suppress(*_OUT_OF_RANGE):
            yield from islice(rewrites(s), _MOST_REWRITES)

    def _weight(self, s: Sum) -> float:
        total = 0.0
        for node in Writer(self.operators).sum(s):
            if isinstance(node, Operator):
                total += 1 + 0.2 * (node.name == "div") if node.name in self.operators else math.inf
            elif isinstance(node, float):
                total += (
                    1 + min(numbers.nats(node) / 10, _CONSTANT_NODES)
                    if math.isfinite(node)
                    else math.inf
                )
            else:
                total += 1
        return total
