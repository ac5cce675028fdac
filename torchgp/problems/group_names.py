"""A grouped formula as users see it, with a name for each constant that differs by group."""

from itertools import accumulate, count, starmap

from torchgp.engine.architecture import Architecture
from torchgp.language.expression import Expression
from torchgp.language.named_constants import label
from torchgp.language.nodes import Node, Variable, split
from torchgp.language.operators import OPERATORS


def with_names(
    architecture: Architecture, individual: Expression, tuned: list[bool]
) -> tuple[Expression, list[int], tuple[str | None, ...]]:
    """With a new variable for each tuned constant that has an effect; which those are; and
    `Member.names`. A template's constants keep their names.

    Functions are written out, since a body can refer to nothing but its arguments.
    """
    parts, variables = split(individual.nodes), individual.variables
    starts = accumulate(map(len, parts), initial=0)
    given = {
        start: part.call.name
        for part, nodes, start in zip(architecture.parts, parts, starts, strict=False)
        if part.arguments == () and len(nodes) == 1
    }
    # Until then, the new variables are negative, so that none is taken for an argument.
    marked = (Variable(~i) if isinstance(n, float) else n for i, n in enumerate(individual.nodes))
    inlined = architecture.inlined(Expression(tuple(marked), variables)).nodes
    places = sorted({~n.index for n in inlined if isinstance(n, Variable) and n.index < 0})
    own = [place for place in places if tuned[place]]
    free = (f"c{i}" for i in count(1) if f"c{i}" not in (*variables, *given.values()))
    nodes, labels = list[Node](), list[tuple[str | None, bool]]()
    for node in inlined:
        place = ~node.index if isinstance(node, Variable) else -1
        if place in own:
            nodes.append(Variable(len(variables) + own.index(place)))
        elif node is OPERATORS["neg"] and isinstance(nodes[-1], float):
            nodes[-1], labels[-1] = -nodes[-1], (labels[-1][0], not labels[-1][1])
        else:
            nodes.append(node if place < 0 else individual.nodes[place])
            labels += [(given.get(place), False)] * isinstance(nodes[-1], float)
    formula = Expression(tuple(nodes), (*variables, *(given.get(p) or next(free) for p in own)))
    names = tuple(starmap(label, labels))
    return formula, [sum(tuned[:place]) for place in own], names * any(names)
