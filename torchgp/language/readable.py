"""Formulas as a person would write them. Every value stays the same, to the last bit."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator

_NEG = OPERATORS["neg"]
_OPPOSITE = {"add": OPERATORS["sub"], "sub": OPERATORS["add"]}
#: The nodes that a name for a repeated part must save the reader, beyond its own mentions.
LEAST_SAVING = 3
SMALLEST_PART = 4  # nodes; 2*x reads as quickly as a name does


def plain_signs(nodes: Iterable[Node]) -> tuple[Node, ...]:
    """With `a + 2*b` for `a - b*(-2)` and the like: a product's sign stands before it, once."""
    written: list[Node] = []
    negated: set[int] = set()  # places in `written`
    leads: list[int] = []  # of each subtree, the place of its first factor
    for node in nodes:
        lead = len(written)
        if isinstance(node, float) and node < 0:
            negated.add(lead)
            node = -node
        elif isinstance(node, Operator) and node.name == "neg":
            negated ^= {leads[-1]}
            continue
        elif isinstance(node, Operator):
            first = len(leads) - node.arity
            arguments, leads[first:] = leads[first:], []
            if node.name in ("mul", "div"):
                lead = arguments[0]
                negated ^= set(arguments) if arguments[1] in negated else set()
            elif node.name in _OPPOSITE and arguments[1] in negated:
                negated.remove(arguments[1])
                node = _OPPOSITE[node.name]
        written.append(node)
        leads.append(lead)
    signed: list[Node] = []
    for place, node in enumerate(written):
        if place not in negated:
            signed.append(node)
        else:
            signed += [-node] if isinstance(node, float) else [node, _NEG]
    return tuple(signed)


def repeated_part(nodes: Sequence[Node]) -> list[slice]:
    """The places of the part that is most worth a name of its own, if any is."""
    kinds: dict[tuple[object, ...], int] = {}  # equal subtrees are of one kind
    places: dict[int, list[slice]] = {}
    stack: list[tuple[int, int, bool]] = []  # a subtree's kind, its start, and whether it varies
    for end, node in enumerate(nodes, 1):
        first = len(stack) - (node.arity if isinstance(node, Operator) else 0)
        arguments = stack[first:]
        kind = kinds.setdefault((node, *(each[0] for each in arguments)), len(kinds))
        start = arguments[0][1] if arguments else end - 1
        varies = isinstance(node, Variable) or any(each[2] for each in arguments)
        stack[first:] = [(kind, start, varies)]
        if varies and end - start >= SMALLEST_PART:
            places.setdefault(kind, []).append(slice(start, end))
    savings = Counter(
        {k: (len(at) - 1) * (at[0].stop - at[0].start) - len(at) for k, at in places.items()}
    )
    return next((places[k] for k, saving in savings.most_common(1) if saving >= LEAST_SAVING), [])
