"""A member's constants by the names that the user gave them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from torchgp.language.bands import standard_errors
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS
from torchgp.language.printing import quote


def label(name: str | None, negated: bool = False) -> str | None:
    """An entry of `Member.names`."""
    return None if name is None else "-" * negated + quote(name)


def labelled(member: Member) -> Iterator[tuple[str | None, int]]:
    """By `Expression.constants`: the name, if any, and -1 where the number is its negative."""
    for text in member.names or [None] * len(member.expression.constants):
        if text is None:
            yield None, 1
        else:
            yield Expression.parse(text).variables[0], -1 if text.startswith("-") else 1


def named_constants(member: Member) -> dict[str, tuple[float, float | None]]:
    """The value and standard error of each that has a name and is not a group's own."""
    known = zip(labelled(member), member.expression.constants, standard_errors(member), strict=True)
    return {name: (sign * value, error) for (name, sign), value, error in known if name is not None}


def named_form(member: Member) -> Expression:
    """The formula with those names, as further variables, in the place of their numbers."""
    formula, labels, nodes = member.expression, labelled(member), list[Node]()
    variables = (*formula.variables, *named_constants(member))
    for node in formula.nodes:
        name, sign = next(labels) if isinstance(node, float) else (None, 1)
        nodes.append(node if name is None else Variable(variables.index(name)))
        nodes += [OPERATORS["neg"]] * (sign < 0)
    return replace(formula, nodes=tuple(nodes), variables=variables)


def of_one_group(member: Member, group: str, variables: tuple[str, ...]) -> Member:
    """A plain member over `variables`, whose numbers are the shared constants and the group's."""
    formula, known, values = member.expression, member.uncertainty, (member.groups or {})[group]
    count, first = len(formula.constants), len(variables)
    numbers, places, nodes = iter(range(count)), list[int](), list[Node]()
    for node in formula.nodes:
        if isinstance(node, Variable) and node.index >= first:
            places.append(count + node.index - first)
            node = values[node.index - first]
        elif isinstance(node, float):
            places.append(next(numbers))
        nodes.append(node)
    places += numbers
    names = (*(member.names or [None] * count), *map(label, formula.variables[first:]))
    if known is not None and group in (known.groups or {}):
        own = np.array((known.groups or {})[group]).reshape(len(values), count + len(values))
        shared = np.hstack([np.array(known.covariance).reshape(count, count), own[:, :count].T])
        whole = np.vstack([shared, own])[np.ix_(places, places)]
        known = replace(known, covariance=tuple(map(tuple, whole.tolist())), groups=None)
    else:
        known = None
    return replace(
        member,
        expression=replace(formula, nodes=tuple(nodes), variables=variables),
        groups=None,
        uncertainty=known,
        names=tuple(names[place] for place in places),
    )
