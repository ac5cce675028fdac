"""Which names of a formula are columns and which are constants, and what is known of each."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from torchgp.errors import FormulaError, SettingsError, unknown
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS, Operator
from torchgp.tuning.covariance import Array
from torchgp.tuning.forms import Form

MAX_CONSTANTS = 100
_ALIKE = 0.75  # difflib's ratio, from which a name is taken for a slip of the pen

Limits = tuple[float | None, float | None]


@dataclass(frozen=True)
class Named:
    """A formula whose constants have names."""

    expression: Expression
    labels: tuple[str | None, ...]  # by `Expression.constants`; None for a plain number
    own: dict[str, float] = field(default_factory=dict)  # the values of an earlier fit

    @property
    def names(self) -> list[str]:
        """Each constant's, once."""
        return [name for name in dict.fromkeys(self.labels) if name is not None]


@dataclass(frozen=True)
class Unknowns:
    """Which of a formula's constants are fitted, from where and within what bounds."""

    named: Named
    fixed: dict[str, float]
    free: list[str]
    form: Form  # whose parameters are `free`
    start: Array  # (parameters,), NaN where none is given
    low: Array
    high: Array

    @property
    def refit(self) -> bool:
        """Whether the formula came with values for its constants."""
        return bool(self.named.own)


def name_text(
    text: str,
    columns: Sequence[str],
    declared: Collection[str],
    reserved: Mapping[str, str],
    operators: Sequence[Operator],
) -> Named:
    """Any name that is no column is a constant. `reserved` gives the role of the other columns."""
    names = Expression.parse(text, None, operators).variables
    for name in names:
        if name in reserved and name not in columns:
            raise FormulaError(f'"{name}" is {reserved[name]}, so the formula cannot use it')
    constants = [name for name in names if name not in columns]
    formula = Expression.parse(text, (*columns, *constants), operators)
    _check_constants(text, constants, [name for name in constants if name not in declared], formula)
    nodes, labels = list(formula.nodes), list[str | None]()
    for place, node in enumerate(nodes):
        if isinstance(node, float):
            labels.append(None)
        elif isinstance(node, Variable) and node.index >= len(columns):
            nodes[place] = 1.0
            labels.append(formula.variables[node.index])
    formula = Expression(tuple(nodes), tuple(columns), formula.functions)
    return Named(formula, (*labels, *[None] * (len(formula.constants) - len(labels))))


def _check_constants(text: str, constants: list[str], bare: list[str], formula: Expression) -> None:
    """Looks for mistakes among the `bare` names, of which the user has said nothing."""
    columns = formula.variables[: len(formula.variables) - len(constants)]
    unused = [name for index, name in enumerate(columns) if index not in formula.used_columns]
    folded = {name.casefold(): name for name in unused}
    for name in bare:
        remedy = f'If "{name}" is a constant, give it a start or bounds'
        if "=" in name:
            raise FormulaError(f"{unknown('column', name, columns)}. A text column needs --encode")
        cutoff = _ALIKE if len(name) > 2 else 1
        if close := get_close_matches(name.casefold(), folded, 1, cutoff):
            raise FormulaError(f"{unknown('column', name, [folded[close[0]]])} {remedy}")
        if name in OPERATORS:
            raise FormulaError(f'"{name}" is a function; write {name}(...). {remedy}')
        if name == "e" and re.search(r"\be\s*(\*\*|\^)", text):
            raise FormulaError(f'"e" is not Euler\'s number; write exp(...). {remedy}')
    if len(unused) == len(columns):
        raise FormulaError(
            f"the formula uses no column: none is called {listed(bare or constants, 'or')}. "
            f"The columns are {listed(columns)}"
            if constants and columns
            else "the formula uses no column"
        )
    if not constants:
        raise FormulaError(
            "the formula has no constant to fit: numbers stay as they are and each of its names "
            "is a column. Write a new name, such as a, in the place of each unknown"
        )


def name_numbers(formula: Expression, columns: Sequence[str]) -> Named:
    """The numbers of a fitted formula become c1, c2 and so on, from left to right."""
    places, own = {name: index for index, name in enumerate(columns)}, formula.variables
    for name in (own[index] for index in formula.used_columns):
        if name not in places:
            raise FormulaError(
                f"the table lacks an input of the formula: {unknown('column', name, columns)}"
            )
    if not formula.constants or not formula.used_columns:
        lacks = "uses no column" if formula.constants else "has no constant to fit"
        raise FormulaError(f"the formula {formula} {lacks}; choose another size")
    nodes = (
        Variable(places[own[n.index]]) if isinstance(n, Variable) else n for n in formula.nodes
    )
    prefix = "c"
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in columns):
        prefix += "_"
    values = {f"{prefix}{place}": value for place, value in enumerate(formula.constants, 1)}
    return Named(Expression(tuple(nodes), tuple(columns), formula.functions), tuple(values), values)


def plan(
    named: Named,
    init: Mapping[str, float],
    bounds: Mapping[str, Limits],
    fix: Mapping[str, float | None],
) -> Unknowns:
    """A constant of `fix` without a value keeps its start."""
    names = named.names
    refuse_team(named.expression)
    if len(names) > MAX_CONSTANTS:
        raise FormulaError(f"the formula has {len(names)} constants; {MAX_CONSTANTS} is the most")
    for option, given in (("init", init), ("bounds", bounds), ("fix", fix)):
        for name in given:
            if name in named.expression.variables:
                raise SettingsError(f'{option}: "{name}" is a column; rename the constant')
            if name not in names:
                raise SettingsError(f"{option}: {unknown('constant', str(name), names)}")
    if not named.own:
        _check_products(named, init, {*init, *bounds, *fix})
    starts = {name: _number(value, "init", name) for name, value in init.items()}
    fixed = {}
    for name, value in fix.items():
        value = (named.own | starts).get(name) if value is None else value
        if value is None:
            raise SettingsError(f'fix: "{name}" has no value; give one, as in {name}=1')
        fixed[name] = _number(value, "fix", name)
        if starts.get(name, fixed[name]) != fixed[name]:
            raise SettingsError(f'"{name}" has one value in init and another in fix; drop one')
    limits = {name: _limits(bounds.get(name, (None, None)), name) for name in names}
    for name, value in (starts | fixed).items():
        if not limits[name][0] <= value <= limits[name][1]:
            raise SettingsError(
                f"the {'fixed value' if name in fixed else 'start'} {name}={value:g} is outside "
                f"its bounds, {limits[name][0]:g} to {limits[name][1]:g}"
            )
    if not (free := [name for name in names if name not in fixed]):
        raise SettingsError("every constant is fixed, so there is nothing to fit")
    pairs = zip(named.labels, named.expression.constants, strict=True)
    formula = named.expression.with_constants(fixed.get(n or "", value) for n, value in pairs)
    slots = tuple(free.index(name) + 1 if name in free else 0 for name in named.labels)
    low, high = np.array([limits[name] for name in free]).T
    start = np.array([(named.own | starts).get(name, math.nan) for name in free]).clip(low, high)
    return Unknowns(named, fixed, free, Form(formula, slots), start, low, high)


def refuse_team(formula: Expression) -> None:
    """Raises an error unless it is one formula."""
    if len(formula.members) > 1:
        raise FormulaError("tune fits one formula, not a team; fit each member on its own")


def _check_products(named: Named, started: Collection[str], declared: Collection[str]) -> None:
    """In `b*time`, where b has a start and time is no column, time was meant to be one."""
    labels = iter(named.labels)

    def constant(_: float) -> list[str]:
        return [name] if (name := next(labels)) and named.labels.count(name) == 1 else []

    def applied(op: Operator | None, *factors: list[str] | None) -> list[str] | None:
        """The constants of a product that holds nothing else."""
        if op is not None and op.name in ("mul", "div", "neg"):
            return None if None in factors else [name for each in factors for name in each or ()]
        for names in filter(None, factors):
            bare, known = (
                [n for n in names if n not in declared],
                [n for n in names if n in started],
            )
            if bare and known:
                raise FormulaError(
                    f'unknown name "{bare[0]}": it is no column, and as a constant it cannot be '
                    f'told apart from "{known[0]}". Correct it, or give it a start too'
                )
        return None

    applied(None, named.expression.fold(constant, lambda _: None, applied))


def _number(value: Any, option: str, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise SettingsError(f'{option}: "{name}" needs a finite number, not {value!r}')
    return number


def _limits(given: Any, name: str) -> tuple[float, float]:
    try:
        low, high = given
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise SettingsError(f'bounds: "{name}" needs a pair (low, high), not {given!r}') from None
    if not low < high:
        raise SettingsError(
            f'bounds: the lower bound of "{name}", {low:g}, must be below the upper, {high:g}'
            + "; fix holds a constant at one value" * (low == high)
        )
    return low, high


def listed(names: Iterable[str], word: str = "and") -> str:
    """The names, as a message lists them."""
    *first, last = (f'"{name}"' for name in names)
    if len(first) > 30:
        return ", ".join(first[:30]) + ", ..."
    return f"{', '.join(first)} {word} {last}" if first else last
