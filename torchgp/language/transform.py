"""A left side that is a function of the target, such as log(y), and its inverse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.noise import Floats

HALVINGS = 60


@dataclass(frozen=True)
class Transform:
    """Both formulas have the same variables: the target, then the columns that they use.

    In `inverse`, the target's place holds the value of the left side.
    """

    left: Expression
    inverse: Expression

    def solved(self, right: Expression) -> Expression:
        """The formula for the target itself, given the `right` side."""
        places = [(Variable(right.variables.index(name)),) for name in self.left.variables[1:]]
        given: list[tuple[Node, ...]] = [right.nodes, *places]
        parts = (given[n.index] if isinstance(n, Variable) else (n,) for n in self.inverse.nodes)
        return replace(right, nodes=tuple(node for part in parts for node in part))

    def right_side(self, solved: Expression) -> Expression:
        """The inverse of `solved`."""
        nodes = self.inverse.nodes
        first, copies = nodes.index(Variable(0)), nodes.count(Variable(0))
        size = 1 + (len(solved.nodes) - len(nodes)) // copies
        return replace(solved, nodes=solved.nodes[first : first + size])

    def forward(self, target: Floats, columns: dict[str, Any]) -> Floats:
        """The left side's value on each row."""
        return _called(self.left, target, columns)

    def back(self, values: Floats, columns: dict[str, Any]) -> Floats:
        """The target at which the left side has these `values`."""
        return _called(self.inverse, values, columns)

    def reached(self, middle: Floats, end: Floats, columns: dict[str, Any]) -> Floats:
        """`back(end)`, or its limit where the way from `middle` leaves the left side's range, as
        it does for a root below zero, or passes a pole. NaN where `middle` is itself out of range.
        """
        start = self.back(middle, columns)
        direction = np.sign(self.back(middle + 1e-6 * (end - middle), columns) - start)

        def is_sound(values: Floats) -> np.ndarray:
            target = self.back(values, columns)
            missed = np.abs(self.forward(target, columns) - values)
            return (missed <= 1e-6 * np.abs(end - middle)) & ((target - start) * direction >= 0)

        near, far = np.where(is_sound(end) | np.isnan(end), end, middle), end
        for _ in range(HALVINGS * bool((np.abs(near - far) > 0).any())):
            sound = is_sound(half := (near + far) / 2)
            near, far = np.where(sound, half, near), np.where(sound, far, half)
        missed = np.abs(self.forward(start, columns) - middle)
        outside = np.isfinite(missed) & (missed > 1e-6 * (np.abs(middle) + np.abs(end - middle)))
        return np.where(outside, np.nan, self.back(near, columns))


def _called(formula: Expression, first: Floats, columns: dict[str, Any]) -> Floats:
    return formula(np.column_stack([first, *(columns[name] for name in formula.variables[1:])]))
