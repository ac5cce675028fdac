"""A formula as a postfix sequence of nodes, and the one fold that every traversal uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

from torchgp.errors import FormulaError
from torchgp.language.operators import Operator

T = TypeVar("T")


@dataclass(frozen=True)
class Variable:
    """A column of the data, by position."""

    index: int


Node = Operator | Variable | float


def fold(
    nodes: Iterable[Node],
    constant: Callable[[float], T],
    variable: Callable[[int], T],
    operator: Callable[..., T],
) -> T:
    """Reduces a tree from its leaves up; `operator` gets the record and its arguments' results."""
    result, *others = fold_each(nodes, constant, variable, operator)
    if others:
        raise FormulaError("this is a team of formulas; take one of its `members`")
    return result


def fold_each(
    nodes: Iterable[Node],
    constant: Callable[[float], T],
    variable: Callable[[int], T],
    operator: Callable[..., T],
) -> list[T]:
    """`fold` for each of several trees that lie end to end."""
    stack: list[T] = []
    for node in nodes:
        if isinstance(node, Operator):
            first = len(stack) - node.arity
            stack[first:] = [operator(node, *stack[first:])]
        elif isinstance(node, Variable):
            stack.append(variable(node.index))
        else:
            stack.append(constant(node))
    return stack


def split(nodes: tuple[Node, ...]) -> list[tuple[Node, ...]]:
    """The trees that lie end to end in `nodes`."""
    sizes = fold_each(nodes, lambda _: 1, lambda _: 1, lambda _, *sizes: 1 + sum(sizes))
    return [nodes[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
