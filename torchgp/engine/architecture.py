"""What an individual is made of: one tree, or several that lie end to end in its row.

Team members, classes, a template's blanks and defined functions are all such parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from torchgp.errors import SettingsError
from torchgp.language.declaring import defined, placeholder
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable, fold, split
from torchgp.language.operators import OPERATORS, REAL, Operator
from torchgp.language.tracing import argument_names

MAX_PARTS = 64


@dataclass(frozen=True)
class Part:
    """One tree of an individual."""

    call: Operator  # how an output, or a later part, refers to it
    #: The variables that stand for a function's arguments, in order. None if it is no function,
    #: and may use every column; empty if it is a mere constant.
    arguments: tuple[int, ...] | None = None
    #: Whether its variables are the table's columns, so that the data can guide it.
    on_columns: bool = True


@dataclass(frozen=True)
class Architecture:
    """The parts of an individual, and how its outputs are made of them."""

    parts: tuple[Part, ...]
    outputs: tuple[tuple[Node, ...], ...]  # each is a tree that calls the parts
    #: The first so many parts are subroutines, which every later part may call.
    subroutines: int = 0

    def __post_init__(self) -> None:
        if len(self.parts) > MAX_PARTS:
            raise SettingsError(
                f"an individual may have {MAX_PARTS} formulas at most (targets, classes, "
                f"functions and a template's blanks), not {len(self.parts)}"
            )

    @classmethod
    def team(
        cls, members: int = 1, kind: str = REAL, functions: Sequence[int] = ()
    ) -> "Architecture":
        """`members` formulas that give `kind`, and a subroutine of each arity in `functions`."""
        shared = _subroutines(functions, kind, ())
        own = [Part(placeholder(f"_member{i}", 0, kind)) for i in range(members)]
        return cls((*shared, *own), tuple((part.call,) for part in own), len(shared))

    @classmethod
    def template(
        cls, formula: Expression, blanks: Sequence[Operator], functions: Sequence[int] = ()
    ) -> "Architecture":
        """The `blanks` of `formula`, which may call a subroutine of each arity in `functions`."""
        calls: dict[Operator, set[tuple[int | None, ...]]] = {op: set() for op in blanks}

        def note(op: Operator, *columns: int | None) -> None:
            calls.get(op, set()).add(columns)

        for member in formula.members:
            member.fold(lambda _: None, lambda index: index, note)
        parts = []
        for op, (first, *others) in calls.items():
            columns = tuple(dict.fromkeys(each for each in first if each is not None))
            plain = not others and len(columns) == op.arity
            parts.append(Part(op, columns if plain else tuple(range(op.arity)), plain))
        shared = _subroutines(functions, REAL, [op.name for op in blanks])
        return cls((*shared, *parts), tuple(each.nodes for each in formula.members), len(shared))

    @cached_property
    def is_plain(self) -> bool:
        """Whether an individual is one tree, which is its output."""
        return len(self.parts) == 1 and not self.is_template

    @cached_property
    def is_template(self) -> bool:
        """Whether every part is a blank with arguments of its own."""
        return all(part.arguments is not None for part in self.parts)

    @property
    def on_columns(self) -> bool:
        """Whether every part's variables are the table's columns."""
        return all(part.on_columns for part in self.parts)

    @cached_property
    def frame_size(self) -> int:
        """The nodes that a presented formula has besides those of its parts."""
        nodes = [node for output in self.outputs for node in output] if self.is_template else []
        constants = [part.call for part in self.parts if part.arguments == ()]
        return len(nodes) - sum(nodes.count(each) == 1 for each in constants)

    def inlined(self, individual: Expression) -> Expression:
        """The formula with every call of a part replaced by that part."""
        pairs = zip(self.parts, split(individual.nodes), strict=True)
        known: dict[Operator, tuple[tuple[int, ...], tuple[Node, ...]]] = {}

        def call(op: Operator, *arguments: tuple[Node, ...]) -> tuple[Node, ...]:
            if op not in known:
                return (*(node for each in arguments for node in each), op)
            columns, nodes = known[op]
            given = dict[Node, tuple[Node, ...]](
                zip(map(Variable, columns), arguments, strict=True)
            )
            return tuple(each for node in nodes for each in given.get(node, (node,)))

        def written(nodes: Sequence[Node]) -> tuple[Node, ...]:
            return fold(nodes, lambda c: (c,), lambda i: (Variable(i),), call)

        for part, own in pairs:  # a part calls only those before it
            known[part.call] = part.arguments or (), written(own)
        return Expression(tuple(n for o in self.outputs for n in written(o)), individual.variables)

    def present(self, individual: Expression) -> Expression:
        """The formula that users see, whose functions are those that it calls."""
        if self.is_plain:
            return individual
        frame = [node for output in self.outputs for node in output]
        meaning: dict[Node, tuple[Node, ...]] = {}
        functions = []

        def filled(nodes: Sequence[Node]) -> tuple[Node, ...]:
            return tuple(each for node in nodes for each in meaning.get(node, (node,)))

        for part, nodes in zip(self.parts, split(individual.nodes), strict=True):
            # A constant that occurs twice keeps its name, which shows that it is one constant.
            if part.arguments is None or (not part.arguments and frame.count(part.call) == 1):
                meaning[part.call] = filled(nodes)
                continue
            names = argument_names(part.call.arity)
            if part.on_columns:
                names = tuple(individual.variables[column] for column in part.arguments)
            places = {Variable(c): Variable(i) for i, c in enumerate(part.arguments)}
            body = tuple(places.get(n, n) if isinstance(n, Variable) else n for n in filled(nodes))
            functions.append(defined(part.call.name, Expression(body, names)))
            meaning[part.call] = (functions[-1],)
        formula = Expression(_without_negated_numbers(filled(frame)), individual.variables)
        for op in reversed(functions):
            callers = (formula, *(each.body for each in formula.functions if each.body))
            if any(op in each.nodes for each in callers):
                formula = replace(formula, functions=(op, *formula.functions))
        return formula


def _subroutines(arities: Sequence[int], kind: str, taken: Sequence[str]) -> list[Part]:
    names = (f"f{i}" for i in count(1) if f"f{i}" not in taken)
    return [
        Part(placeholder(next(names), arity, kind), tuple(range(arity)), on_columns=False)
        for arity in arities
    ]


def _without_negated_numbers(nodes: Sequence[Node]) -> tuple[Node, ...]:
    kept: list[Node] = []
    for node in nodes:
        if node is OPERATORS["neg"] and isinstance(last := kept[-1], float):
            kept[-1] = -last
        else:
            kept.append(node)
    return tuple(kept)
