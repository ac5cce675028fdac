"""The formula that is to be tuned: text, or the result of an earlier fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from torchgp.errors import FormulaError
from torchgp.io.model import Fitted
from torchgp.language.expression import Expression
from torchgp.language.losses import AUTO, LOSSES
from torchgp.language.nodes import Variable
from torchgp.language.operators import Operator
from torchgp.tuning.naming import Named, name_numbers, name_text, refuse_team

_EQUATION = re.compile(r"([^=<>]*)=(?!=)")
_LOSS_SETTINGS = ("loss", "huber_delta", "quantile")


@dataclass(frozen=True)
class Source:
    """What `tune` was given to fit: text, a formula or a model."""

    formula: str | Expression
    operators: Sequence[Operator] = ()
    target: str | None = None
    loss: dict[str, Any] = field(default_factory=dict)  # the settings of a model's own

    @classmethod
    def of(cls, given: Any, operators: Sequence[Operator] = ()) -> "Source":
        """From any of those."""
        if isinstance(given, Expression):
            return cls(given)
        if isinstance(given, Fitted):
            return cls._of_model(given)
        if not isinstance(given, str):
            raise FormulaError(f"the formula must be text or a model, not {type(given).__name__}")
        equation = _EQUATION.match(given)
        if equation is None or re.search(r"\swhere\s", equation[1]) or equation[1].count('"') % 2:
            return cls(given, operators)
        left = Expression.parse(equation[1])
        if left.nodes != (Variable(0),):
            raise FormulaError(
                f'only the target\'s name may stand before "="; make {left} a column of its own'
            )
        # Blanks keep the positions that a message gives.
        return cls(" " * equation.end() + given[equation.end() :], operators, left.variables[0])

    @classmethod
    def _of_model(cls, fitted: Fitted) -> "Source":
        model = fitted._model()
        if model.task != "regression":
            raise FormulaError(f"tune refits a regression, but this model's task is {model.task}")
        refuse_team(model.expression_)
        member, count = model.result.best, len(model.variables)
        # The new table is one more group, which starts from the median of the others.
        middle = [median(each) for each in zip(*(member.groups or {}).values(), strict=True)]
        nodes = tuple(
            middle[node.index - count]
            if isinstance(node, Variable) and node.index >= count
            else node
            for node in member.expression.nodes
        )
        formula = replace(member.expression, nodes=nodes, variables=model.variables)
        loss = {name: model.settings[name] for name in _LOSS_SETTINGS if name in model.settings}
        return cls(formula, (), model.target, loss)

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
            return name_numbers(self.formula, columns)
        return name_text(self.formula, columns, declared, reserved, self.operators)

    def columns(
        self, columns: Sequence[str], declared: Collection[str], reserved: Mapping[str, str]
    ) -> list[str]:
        """Those that the formula uses."""
        free = [name for name in columns if name not in reserved]
        return [free[i] for i in self.named(free, declared, reserved).expression.used_columns]
