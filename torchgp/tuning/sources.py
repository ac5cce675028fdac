"""The formula that is to be tuned: text, or the result of an earlier fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from statistics import median
from typing import Any

from torchgp.errors import FormulaError
from torchgp.io.model import Fitted, Model
from torchgp.io.predicting import substituted
from torchgp.language.expression import Expression
from torchgp.language.losses import AUTO, LOSSES
from torchgp.language.named_constants import named_constants, named_form
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import Operator
from torchgp.tuning.naming import Named, name_numbers, name_text, refuse_team
from torchgp.tuning.uncertainty import exact_numbers

_EQUATION = re.compile(r"""((?:[^=<>"'`]|"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)*+)=(?!=)""")
_LOSS_SETTINGS = ("loss", "huber_delta", "quantile")


@dataclass(frozen=True)
class Source:
    """What `tune` was given to fit: text, a formula or a model."""

    formula: str | Expression  # the right side
    operators: Sequence[Operator] = ()
    target: str | None = None
    loss: dict[str, Any] = field(default_factory=dict)  # the settings of a model's own
    left: Expression | None = None  # unless it is the target alone
    known_inputs: tuple[str, ...] = ()  # of a model
    encoded: tuple[str, ...] = ()
    #: For a model that is refitted by group: the name of each number, and those that it shared.
    labels: tuple[str | None, ...] = ()
    shared: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Any, operators: Sequence[Operator] = (), by_group: bool = False) -> "Source":
        """From any of those."""
        if isinstance(given, Expression):
            return cls(given)
        if isinstance(given, Fitted):
            return cls._of_model(given._model(), by_group)
        if not isinstance(given, str):
            raise FormulaError(f"the formula must be text or a model, not {type(given).__name__}")
        equation = _EQUATION.match(given)
        if equation is None or re.search(r"\swhere\s", equation[1]):
            return cls(given, operators)
        # Blanks keep the positions that a message gives.
        left, right = Expression.parse(equation[1]), " " * equation.end() + given[equation.end() :]
        if not left.variables or len(left.members) > 1:
            raise FormulaError('the target, or a function of it, must stand before "="')
        target = left.variables[0] if len(left.variables) == 1 else None
        return cls(right, operators, target, left=None if left.nodes == (Variable(0),) else left)

    @classmethod
    def _of_model(cls, model: Model, by_group: bool) -> "Source":
        if model.task != "regression":
            raise FormulaError(f"tune refits a regression, but this model's task is {model.task}")
        refuse_team(model.expression_)
        member, transform = model.result.best, model.result.best.transform
        # The new table is one more group, which starts from the median of the others.
        middle = [median(each) for each in zip(*(member.groups or {}).values(), strict=True)]
        own = member.expression.variables[len(model.variables) :]
        formula, named = member.expression, named_constants(member) if by_group else {}
        formula = named_form(member) if named else formula
        formula = formula if transform is None else transform.right_side(formula)
        values = [*middle, *(value for value, _ in named.values())]
        places = dict[int, Node](enumerate(values, len(model.variables)))
        loss = {name: model.settings[name] for name in _LOSS_SETTINGS if name in model.settings}
        source = cls(substituted(formula, places, model.variables), (), model.target, loss)
        source = replace(
            source,
            left=transform.left if transform else None,
            known_inputs=model.known_inputs,
            encoded=model.encoded,
        )
        if not (by_group and (own or named)) or formula.functions:
            return source
        # The numbers that a search fitted get names too.
        fresh = (f"c{i}" for i in count(1) if f"c{i}" not in formula.variables)
        exact, labels = iter(exact_numbers(formula)), list[str | None]()
        for node in formula.nodes:
            if isinstance(node, float):
                labels.append(None if next(exact) or "starts" in model.settings else next(fresh))
            elif isinstance(node, Variable) and node.index in places:
                labels.append(formula.variables[node.index])
        shared = [name for name in labels if name and name not in own and model.group is not None]
        return replace(source, labels=tuple(labels), shared=tuple(shared))

    def left_side(self, target: str, columns: Sequence[str]) -> Expression | None:
        """The left side over the `target` and other `columns`, unless it is the target alone."""
        if (left := self.left) is None or len(left.variables) == 1:
            return left and replace(left, variables=(target,))
        if target not in left.variables:
            raise FormulaError(
                f'the left side {left} lacks the target "{target}"; '
                "say which of its columns is the target (--target)"
            )
        if strange := [name for name in left.variables if name not in (target, *columns)]:
            raise FormulaError(
                f'"{strange[0]}" is no column, and a constant cannot be fitted on the left side; '
                "move it to the right, or write its value"
            )
        return left

    def loss_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """A model is refitted under its own loss, unless another is given."""
        if "loss" in given:
            return given
        if (name := str(self.loss.get("loss", "squared"))) not in (AUTO, *LOSSES):
            raise FormulaError(f'the model does not hold its loss "{name}"; give that, or another')
        return self.loss | given

    def named(
        self, columns: Sequence[str], declared: Collection[str], reserved: Mapping[str, str]
    ) -> Named:
        """The formula, with a name for each of its constants."""
        if isinstance(self.formula, Expression):
            named = name_numbers(self.formula, columns)
            values = zip(self.labels, self.formula.constants, strict=False)
            own = {name: value for name, value in values if name is not None}
            return Named(named.expression, self.labels, own) if own else named
        return name_text(self.formula, columns, declared, reserved, self.operators)

    def columns(
        self, columns: Sequence[str], declared: Collection[str], reserved: Mapping[str, str]
    ) -> list[str]:
        """Those that the formula uses."""
        free = [name for name in columns if name not in reserved]
        used = [free[i] for i in self.named(free, declared, reserved).expression.used_columns]
        left = () if self.left is None else self.left.variables
        return [name for name in free if name in used or name in left]
