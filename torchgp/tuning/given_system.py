"""The differential equations that are to be tuned: text, or the result of an earlier fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from torchgp.errors import DataError, unknown
from torchgp.io.model import Model
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.system import PRIME, equations
from torchgp.tuning.sources import Source
from torchgp.tuning.uncertainty import exact_numbers


@dataclass(frozen=True)
class GivenSystem:
    """Equations as text, with any values that an earlier fit gave their constants."""

    sides: dict[str, tuple[int, str]]  # by quantity: the order, and the right side
    operators: Sequence[Operator] = ()
    model: Model | None = None
    own: Mapping[str, float] | None = None

    @classmethod
    def of(cls, given: Any, operators: Sequence[Operator] = ()) -> "GivenSystem | None":
        """None unless it is text such as `x' = -k*x`, or a model of such."""
        if isinstance(given, str):
            return cls(sides, operators) if (sides := equations(given)) else None
        model = given._model() if hasattr(given, "_model") else None
        if model is None or model.system is None:
            return None
        formula, own = model.expression_, {n: v for n, (v, _) in model.named_constants().items()}
        if own:
            return cls(equations(model.equation()), formula.operators, model, own)
        # Numbers of one size were one constant.
        fresh = (f"c{i}" for i in count(1) if f"c{i}" not in model.variables)
        names: dict[float, str] = {}
        exact, nodes = iter(exact_numbers(formula)), list[Any]()
        for node in formula.nodes:
            if isinstance(node, float) and not next(exact):
                names[abs(node)] = names.get(abs(node)) or next(fresh)
                place = len(model.variables) + list(names).index(abs(node))
                nodes += [Variable(place), *[OPERATORS["neg"]] * (node < 0)]
            else:
                nodes.append(node)
        form = Expression(tuple(nodes), (*model.variables, *names.values()))
        texts = zip(model.system.orders, map(str, form.members), strict=True)
        sides = dict(zip(model.system.quantities, texts, strict=True))
        return cls(
            sides, (*formula.operators, *formula.functions), model, {n: v for v, n in names.items()}
        )

    @property
    def source(self) -> Source:
        """For its loss: a model is refitted under its own."""
        return Source(
            "", loss={"loss": self.model.settings.get("loss", "squared")} if self.model else {}
        )

    @property
    def names(self) -> tuple[str, ...]:
        """All that the right sides use."""
        return Expression.parse(self.text(), None, self.operators).variables

    def text(self, *more: str) -> str:
        """The right sides, and `more` formulas, as a team."""
        team, where, functions = "; ".join(side for _, side in self.sides.values()).partition(
            " where "
        )
        return "; ".join([team, *more]) + where + functions

    def measured(self, columns: Sequence[str]) -> list[str]:
        """The quantities among `columns`."""
        folded = {each.casefold() for each in columns}
        for name in (name for name in self.sides if name not in columns):
            if name.casefold() in folded or set(self.sides).isdisjoint(columns):
                raise DataError(f"the table lacks a state: {unknown('column', name, columns)}")
        return [name for name in self.sides if name in columns]

    def inputs(self, columns: Sequence[str]) -> list[str]:
        """Those of `columns` that drive the system."""
        return [
            name for name in self.names if name in columns and name.rstrip(PRIME) not in self.sides
        ]


def start_name(state: str) -> str:
    """As a constant: the state's value at the first time."""
    return f"{state}(0)"
