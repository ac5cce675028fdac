"""One immutable formula."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import DataError
from torchgp.language.arrays import as_numbers
from torchgp.language.evaluation import Evaluator
from torchgp.language.nodes import Node, Variable, fold, fold_each, split
from torchgp.language.operators import BuiltIn, Operator
from torchgp.language.printing import infix, quote
from torchgp.language.readable import plain_signs, repeated_part

T = TypeVar("T")

NOTEBOOK_DIGITS = 5
PART_NAMES, MOST_PARTS = "uvwzsq", 3


@dataclass(frozen=True)
class Expression:
    """A formula over named variables, or a team of several.

    Call it on data; `str()` parses back to an equal one.
    """

    nodes: tuple[Node, ...]  # postfix; a team's members lie end to end
    variables: tuple[str, ...]  # every column of the data, used or not
    #: Subroutines that are part of the formula: they count in its size, and print after "where".
    functions: tuple[Operator, ...] = ()

    @classmethod
    def parse(
        cls, text: str, variables: Sequence[str] | None = None, operators: Iterable[Operator] = ()
    ) -> "Expression":
        """Reads infix text. Without `variables`, they are its names in order of appearance."""
        from torchgp.language.parsing import parse

        return parse(text, variables, operators)

    @cached_property
    def members(self) -> tuple["Expression", ...]:
        """A team's formulas. Any other formula is its own one member."""
        trees = split(self.nodes)
        return (self,) if len(trees) == 1 else tuple(replace(self, nodes=each) for each in trees)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes) + sum(body.size for body in self._bodies)

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path from a root to a leaf."""
        return max(
            fold_each(self.nodes, lambda _: 1, lambda _: 1, lambda _, *d: 1 + max(d, default=0))
        )

    @property
    def constants(self) -> tuple[float, ...]:
        """The constants, from left to right as they print."""
        own = (node for node in self.nodes if isinstance(node, float))
        return (*own, *(value for body in self._bodies for value in body.constants))

    @property
    def used_columns(self) -> tuple[int, ...]:
        """The positions of the variables that occur in the formula, in ascending order."""
        return tuple(sorted({node.index for node in self.nodes if isinstance(node, Variable)}))

    @property
    def operators(self) -> tuple[Operator, ...]:
        """The user's operators and named constants in it, which `parse` needs to read it back."""
        nodes = (node for each in (self, *self._bodies) for node in each.nodes)
        used = {n.name: n for n in nodes if isinstance(n, Operator) and not isinstance(n, BuiltIn)}
        own = {op.name for op in self.functions}
        return tuple(op for name, op in used.items() if name not in own)

    @cached_property
    def steps(self) -> int:
        """The number of nodes that evaluating it visits, through the bodies of operators."""
        return sum(n.body.steps if isinstance(n, Operator) and n.body else 1 for n in self.nodes)

    @property
    def _bodies(self) -> list["Expression"]:
        return [op.body for op in self.functions if op.body is not None]

    def with_constants(self, constants: Iterable[float]) -> "Expression":
        """The same formula with other `constants`."""
        given, renewed = map(float, constants), dict[Node, Operator]()

        def refilled(nodes: Iterable[Node], values: Iterable[float]) -> tuple[Node, ...]:
            values = iter(values)
            return tuple(next(values) if isinstance(n, float) else renewed.get(n, n) for n in nodes)

        own = [next(given) for node in self.nodes if isinstance(node, float)]
        for op, body in zip(self.functions, self._bodies, strict=True):
            body = replace(body, nodes=refilled(body.nodes, given))
            renewed[op] = replace(op, function=body.compute, body=body)
        return Expression(refilled(self.nodes, own), self.variables, tuple(renewed.values()))

    def fold(
        self,
        constant: Callable[[float], T],
        variable: Callable[[int], T],
        operator: Callable[..., T],
    ) -> T:
        """Reduces the tree from the leaves up; `operator` gets a record and its arguments."""
        return fold(self.nodes, constant, variable, operator)

    def unfold(
        self,
        constant: Callable[[float], T],
        variable: Callable[[int], T],
        operator: Callable[..., T],
    ) -> T:
        """As `fold`, but through the bodies of operators, so `operator` meets none with one."""

        def through(op: Operator, *arguments: T) -> T:
            if op.body is None:
                return operator(op, *arguments)
            return op.body.fold(constant, arguments.__getitem__, through)

        return self.fold(constant, variable, through)

    def compute(self, *arguments: Any) -> Any:
        """The formula of one tensor for each variable."""
        if not arguments:
            return float(self(np.empty((1, 0)))[0])
        like = arguments[0]
        return self.unfold(
            like.new_tensor, arguments.__getitem__, lambda op, *a: op.function(*a).to(like.dtype)
        )

    def abbreviated(
        self, taken: Iterable[str] = ()
    ) -> tuple["Expression", dict[str, "Expression"]]:
        """The formula with a new variable for each long part that it repeats, and those parts.

        A part uses only those before it. No name of theirs is among the `taken`.
        """
        taken = {*taken, *self.variables, *(op.name for op in (*self.operators, *self.functions))}
        names = [name for name in PART_NAMES if name not in taken][:MOST_PARTS]
        nodes, width, count = list(plain_signs(self.nodes)), len(self.variables), 0
        while count < len(names) and (places := repeated_part(nodes)):
            part = nodes[places[0]]
            for place in reversed(places):
                nodes[place] = [Variable(width + count)]
            nodes, count = [*nodes, *part], count + 1  # as one more member, for what it repeats
        trees, names = split(tuple(nodes)), names[:count]
        pending, order = dict(enumerate(trees[len(trees) - count :], width)), list[int]()
        parts = dict(pending)
        while pending:
            ready = (i for i in pending if not any(Variable(j) in pending[i] for j in pending))
            order.append(next(ready))
            del pending[order[-1]]
        variables = (*self.variables, *(names[order.index(index)] for index in parts))
        own = tuple(node for tree in trees[: len(trees) - count] for node in tree)
        found = {variables[index]: Expression(parts[index], variables) for index in order}
        return Expression(own, variables, self.functions), found

    def format(self, digits: int | None = None, *, abbreviate: bool = False) -> str:
        """Text for people, with constants exact or rounded to `digits` significant digits.

        It writes `a + 2` for `a - -2`. To `abbreviate` is to end with `where u = ...`.
        """
        formula, parts = self.abbreviated() if abbreviate else (self, {})
        return formula._text(digits, plain_signs, parts)

    def _text(
        self,
        digits: int | None,
        rewrite: Callable[[Sequence[Node]], Sequence[Node]],
        parts: dict[str, "Expression"],
    ) -> str:
        named = {op.name for each in (self, *parts.values()) for op in each.operators}
        named |= {op.name for op in self.functions}
        heads = [*map(signature, self.functions), *parts]
        text, *bodies = (
            infix(rewrite(each.nodes), each.variables, digits, named)
            for each in (self, *self._bodies, *parts.values())
        )
        return text + " where " * bool(heads) + "; ".join(map("{} = {}".format, heads, bodies))

    def __str__(self) -> str:
        return self._text(None, tuple, {})

    def __repr__(self) -> str:
        return f"Expression({str(self)!r})"

    def __call__(self, X: ArrayLike) -> NDArray[np.float64]:
        """One float64 value for each row of `X`, (rows, variables); not finite where undefined.

        A team gives (rows, members).
        """
        table = np.asarray(X)
        if table.ndim != 2 or table.shape[1] != len(self.variables):
            raise DataError(
                f"expected data of shape (rows, {len(self.variables)}), got {table.shape}"
            )
        for column in () if table.dtype.kind in "fiub" else self.used_columns:
            as_numbers(table[:, column], self.variables[column])
        result = self._evaluator(table)
        return result[0] if len(result) == 1 else result.T

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.members)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.nodes, self.variables, self.functions)  # without what is cached

    def _repr_latex_(self) -> str:
        import torchgp  # whose exports lie above the language

        return f"${torchgp.to_latex(self, NOTEBOOK_DIGITS)}$"


def signature(op: Operator) -> str:
    """An operator's name, with its arguments if it has a body: `bump(a)`."""
    return (
        f"{op.name}({', '.join(map(quote, op.body.variables))})"
        if op.arity and op.body
        else op.name
    )


def definition(op: Operator, digits: int | None = None) -> str:
    """The text that `Operator.parse` reads, of an operator that has a body."""
    assert op.body is not None
    return f"{signature(op)} = {infix(op.body.nodes, op.body.variables, digits)}"
