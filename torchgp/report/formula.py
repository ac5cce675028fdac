"""Everything that the page shows of one member of the front."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from markupsafe import Markup

from torchgp.display.text import shortened
from torchgp.export.mathml import MathML
from torchgp.export.printer import Text
from torchgp.io.model import Model
from torchgp.language.expression import Expression
from torchgp.report.fit import every_view
from torchgp.report.listings import Listing, bounded, first_of
from torchgp.report.panels import Panel, View, number
from torchgp.report.rows import Rows
from torchgp.report.scores import table_scores, training_scores
from torchgp.report.search import DIGITS
from torchgp.report.tree import MAX_NODES, tree_panel

MAX_TARGETS = 24
_MAX_GROUPS, _BRIEF = 500, 1000


@dataclass(frozen=True)
class Formula:
    role: str  # pick, tie, guess, or empty
    scores: dict[str, str]
    brief: str
    text: str  # exact
    typeset: Markup | None
    fitted_as: str  # with the user's own left side and names, if there are any
    constants: list[Listing]
    views: list[View]
    tree: Panel | None

    @property
    def summary(self) -> str:
        return " · ".join(f"{name} {text}" for name, text in self.scores.items())


def formula_of(model: Model, rows: Rows | None, role: str) -> Formula:
    """Of the member that `model` uses."""
    member, expression = model.result.best, model.expression_
    is_drawn, scores = expression.size <= MAX_NODES, training_scores(member, model.measured)
    return Formula(
        role=role,
        scores=scores | table_scores(model, rows) if rows and rows.table else scores,
        brief=shortened(expression.format(member.digits(DIGITS), abbreviate=True), _BRIEF),
        text=bounded(expression.format()),
        typeset=Markup(_Equations(model).element()) if is_drawn else None,
        fitted_as=bounded(model.equation()) if member.transform or any(member.names) else "",
        constants=list(filter(None, [_standard_errors(model), _group_constants(model)])),
        views=list(islice(every_view(model, rows), MAX_TARGETS)) if rows else [],
        tree=tree_panel(expression, model.outputs) if is_drawn else None,
    )


def meaning(model: Model) -> str:
    """What the formula's value is, where it is not simply the target."""
    if len(model.classes) == 2:
        first, second = model.classes
        return f"The log odds that {model.target} is “{second}” and not “{first}”."
    if model.classes:
        return "Each class has a score. The highest wins, and a softmax gives the probabilities."
    if model.system:
        return f"A prime is a derivative by {model.system.time}. The scores are the solution's."
    return "" if model.group is None else f"Each value of “{model.group}” has constants of its own."


class _Equations(MathML):
    """Writes each member of a model's formula after the name of what it gives."""

    def __init__(self, model: Model) -> None:
        digits = model.result.best.digits(DIGITS)
        super().__init__(model.expression_, digits, abbreviate=True, beside=model.outputs)
        self.heads = [f"score({name})" if model.classes else name for name in model.outputs]
        if len(model.classes) == 2:
            self.heads = ["log odds"]

    def members(self, formula: Expression, names: Sequence[str] | None = None) -> list[Text]:
        texts = super().members(formula, names)
        if formula is not self.expression:  # the body of a function
            return texts
        return [
            Text(self.name(shortened(head, _BRIEF)) + self.symbol("=") + each.text)
            for head, each in zip(self.heads, texts, strict=True)
        ]


def _group_constants(model: Model) -> Listing | None:
    groups = model.group_constants()
    if not (names := list(next(iter(groups.values()), ()))):
        return None
    least, errors = model.result.best.least_digits, model.group_standard_errors()

    def cell(value: float, error: float | None) -> str:
        digits = max(_digits(value, error), least)
        return number(value, digits) + (f" ± {error:.2g}" if error else "")

    rows = [
        [shortened(group, _BRIEF), *(cell(own[n], errors.get(group, {}).get(n)) for n in names)]
        for group, own in list(groups.items())[:_MAX_GROUPS]
    ]
    note = first_of(len(rows), len(groups), "groups")
    return Listing([str(model.group), *names], rows, ["text"], note)


def _standard_errors(model: Model) -> Listing | None:
    """Of the constants that the user named, or else of the formula's numbers."""
    named = model.named_constants()
    pairs = [*named.values()] or [
        *zip(model.expression_.constants, model.standard_errors(), strict=True)
    ]
    if not named and not any(error for _, error in pairs):
        return None
    rows = [
        [number(value, _digits(value, error)), f"± {error:.2g}" if error else "not estimated"]
        for value, error in pairs
    ]
    header, note = ["constant", "standard error"], "The errors hold if this formula is right."
    if not named:
        return Listing(header, rows, [], note)
    rows = [[name, *row] for name, row in zip(named, rows, strict=True)]
    return Listing(["constant", "value", "standard error"], rows, ["text"], note)


def _digits(value: float, error: float | None) -> int:
    """Six, or enough to reach the second digit of the error."""
    return min(max(6, 2 + math.ceil(math.log10(abs(value) / error))), 17) if value and error else 6
