"""Formulas whose constants are parameters, which may be shared, as the back ends run them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.data import HOST
from torchgp.engine.linking import Linked, link
from torchgp.engine.population import Population
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator

_Slotted = list[tuple[Node, int]]


class Form(NamedTuple):
    """A formula, with the parameter that each of its constants is."""

    expression: Expression
    #: By `Expression.constants`: 1 + the index of the constant's parameter, or 0 if it is held.
    slots: tuple[int, ...]

    def at(self, parameters: Sequence[float]) -> Expression:
        """The formula with these values for its parameters."""
        pairs = zip(self.slots, self.expression.constants, strict=True)
        return self.expression.with_constants(parameters[s - 1] if s else c for s, c in pairs)

    def with_variables(self, names: Mapping[int, str], offsets: bool = False) -> "Form":
        """With new variables of these `names` in the place of some parameters, by their index.

        With `offsets`, each such parameter stays, and is added to its variable.
        """
        if not names:
            return self
        variables, slotted = self.expression.variables, _Slotted()
        places = {1 + index: place for place, index in enumerate(names, len(variables))}
        for node, slot in self.inlined():
            if slot in places:
                added: _Slotted = [(0.0, slot), (OPERATORS["add"], 0)]
                slotted += [(Variable(places[slot]), 0), *added * offsets]
            else:
                slotted.append((node, slot))
        formula = Expression(tuple(node for node, _ in slotted), (*variables, *names.values()))
        return Form(formula, tuple(slot for node, slot in slotted if isinstance(node, float)))

    def inlined(self) -> _Slotted:
        """The nodes with their slots. Each call of one of the formula's functions is its body."""
        slots, formula = iter(self.slots), self.expression
        own = list(islice(slots, sum(isinstance(node, float) for node in formula.nodes)))
        inner = {op: list(islice(slots, len(_body(op).constants))) for op in formula.functions}

        def through(tree: Expression, slots: Iterator[int], given: Sequence[_Slotted]) -> _Slotted:
            return tree.fold(lambda value: [(value, next(slots))], given.__getitem__, called)

        def called(op: Operator, *arguments: _Slotted) -> _Slotted:
            if op in inner:
                return through(_body(op), iter(inner[op]), arguments)
            return [*(pair for each in arguments for pair in each), (op, 0)]

        columns = range(max(formula.used_columns, default=-1) + 1)
        return through(formula, iter(own), [[(Variable(index), 0)] for index in columns])


def _body(op: Operator) -> Expression:
    assert op.body is not None
    return op.body


def whole_exponents(expression: Expression) -> list[bool]:
    """By `Expression.constants`."""
    return [
        node.is_integer() and tree.nodes[place + 1 : place + 2] == (OPERATORS["pow"],)
        for tree in (expression, *map(_body, expression.functions))
        for place, node in enumerate(tree.nodes)
        if isinstance(node, float)
    ]


def programs_of(forms: Sequence[Form]) -> tuple[Population, Tensor]:
    """One program for each form, and the slots (programs, nodes) of its nodes."""
    variables = forms[0].expression.variables
    nodes, slots = zip(*(zip(*form.inlined(), strict=True) for form in forms), strict=True)
    formulas = [Expression(each, variables) for each in nodes]
    programs = Population.of_formulas(formulas, variables, HOST)
    padded = [[*each, *[0] * (programs.width - len(each))] for each in slots]
    return programs, torch.tensor(padded, device=HOST)


def linked(programs: Population, slots: Tensor) -> Linked:
    """Links `programs`, in which constants that have one slot are one parameter."""
    apart = link(programs, slots > 0)
    marked = (slots > 0).cumsum(1) * (slots > 0)
    shared = pad(torch.zeros_like(slots), (1, 0)).scatter(1, marked, slots)
    parameters = programs.constants.new_zeros(len(programs), 1 + int(slots.max()))
    parameters = parameters.scatter(1, slots, programs.constants)[:, 1:]
    return Linked(apart.trees, shared.gather(1, apart.slots), parameters)
