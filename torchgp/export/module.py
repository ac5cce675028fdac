"""A formula as a torch module."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchgp.errors import DataError
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable, fold_each
from torchgp.language.operators import OPERATORS, Operator

_IF, _POWER = OPERATORS["if"], OPERATORS["pow"]


class _Tuned(NamedTuple):
    place: int  # in `constants`
    is_frozen: bool


class _Step(NamedTuple):
    node: Operator | Variable | _Tuned | float
    arguments: tuple[int, ...] = ()  # earlier steps


def _compiled(expression: Expression) -> tuple[list[_Step], list[int]]:
    """The steps that compute the formula, through its functions, and each member's last one."""
    steps: list[_Step] = []
    places = count()

    def tuned(formula: Expression) -> list[_Tuned]:
        # A whole exponent gets no gradient: a negative base has no power at any exponent nearby.
        return [
            _Tuned(next(places), node.is_integer() and following == _POWER)
            for node, following in zip(formula.nodes, (*formula.nodes[1:], None), strict=True)
            if isinstance(node, float)
        ]

    def add(step: _Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def operator(op: Operator, *arguments: int) -> int:
        if op.body is None:
            return add(_Step(op, arguments))
        return walk(op.body, arguments, shared.get(op, op.body.constants))[0]

    def walk(
        formula: Expression, inputs: Sequence[int] | dict[int, int], own: Sequence[_Tuned | float]
    ) -> list[int]:
        constants = iter(own)
        return fold_each(
            formula.nodes, lambda _: add(_Step(next(constants))), inputs.__getitem__, operator
        )

    own = tuned(expression)
    shared = {op: tuned(op.body) for op in expression.functions if op.body}
    columns = {index: add(_Step(Variable(index))) for index in expression.used_columns}
    return steps, walk(expression, columns, own)


class FormulaModule(nn.Module):
    """Maps (..., variables) to (...), or for a team to (..., members).

    It computes in the dtype of `constants`, at first float64.
    """

    def __init__(self, expression: Expression) -> None:
        super().__init__()
        self.expression = expression
        self.constants = nn.Parameter(torch.tensor(expression.constants, dtype=torch.float64))
        self.steps, self.roots = _compiled(expression)

    def forward(self, X: Tensor) -> Tensor:
        if X.shape[-1] != (width := len(self.expression.variables)):
            raise DataError(f"expected data of shape (rows, {width}), got {tuple(X.shape)}")
        values = self._values(X, {})
        if any(step.node == _IF for step in self.steps):
            values = self._values(X, self._rows_that_count(values))
        members = [values[root].expand(X.shape[:-1]) for root in self.roots]
        result = members[0] if len(members) == 1 else torch.stack(members, -1)
        return result.to(X.dtype if X.is_floating_point() else result.dtype, copy=True)

    def _values(self, X: Tensor, counted: dict[int, Tensor]) -> list[Tensor]:
        values: list[Tensor] = []
        for place, (node, earlier) in enumerate(self.steps):
            if isinstance(node, Operator):
                arguments: Sequence[Tensor] = [values[each] for each in earlier]
                if place in counted:
                    # Autograd gives an untaken branch a gradient of 0, which a NaN there spoils.
                    arguments = [each.where(counted[place], each.detach()) for each in arguments]
                if node.opaque is not None:
                    arguments = torch.broadcast_tensors(*arguments)
                value = node.function(*arguments)
            elif isinstance(node, _Tuned):
                value = (self.constants.detach() if node.is_frozen else self.constants)[node.place]
            elif isinstance(node, Variable):
                value = X[..., node.index]
            else:
                value = self.constants.new_full((), node)
            values.append(value.to(self.constants.dtype))
        return values

    def _rows_that_count(self, values: list[Tensor]) -> dict[int, Tensor]:
        """For each step, a mask of the rows on which it reaches the result."""
        everywhere = self.constants.new_ones((), dtype=torch.bool)
        counted = dict.fromkeys(self.roots, everywhere)
        for place in reversed(range(len(self.steps))):
            node, earlier = self.steps[place]
            rows = counted.setdefault(place, ~everywhere)  # a function may ignore an argument
            masks = [rows] * len(earlier)
            if node == _IF:
                holds = values[earlier[0]] != 0
                masks[1:] = rows & holds, rows & ~holds
            for argument, mask in zip(earlier, masks, strict=True):
                counted[argument] = counted[argument] | mask if argument in counted else mask
        return counted

    def formula(self) -> Expression:
        """The formula with the constants as they are now."""
        return self.expression.with_constants(self.constants.tolist())

    def extra_repr(self) -> str:
        return self.expression.format(6)


def to_torch(expression: Expression) -> FormulaModule:
    """The formula as a module whose constants are parameters."""
    return FormulaModule(expression)
