"""A formula as a postfix sequence of nodes, and the one fold that every traversal uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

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
    stack: list[T] = []
    for node in nodes:
        if isinstance(node, Operator):
            stack[-node.arity :] = [operator(node, *stack[-node.arity :])]
        elif isinstance(node, Variable):
            stack.append(variable(node.index))
        else:
            stack.append(constant(node))
    (result,) = stack
    return result
