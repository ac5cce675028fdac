"""What a model is made of, and what must hold between its parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from torchgp.language.expression import Expression
from torchgp.language.front import Member, Result, Uncertainty
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS
from torchgp.language.system import System
from torchgp.language.transform import Transform

Task = Literal["regression", "classification", "custom"]
Label = str | bool | int | float


@dataclass(frozen=True, repr=False)
class Contents:
    result: Result
    target: str  # a team's targets are joined by commas
    #: Plain data, never checked against `Settings`: a file outlives the settings of its release.
    settings: dict[str, Any]
    variables: tuple[str, ...]  # the table's inputs
    outputs: tuple[str, ...]  # what each member of the formula gives: a target, or a class
    task: Task = "regression"
    classes: tuple[Label, ...] = ()
    group: str | None = None  # the column that says which group's constants a row takes
    #: Values of encoded columns that are known, though no variable stands for them: "colour=red".
    other_values: tuple[str, ...] = ()
    encoded: tuple[str, ...] = ()  # the columns of text or dates of which variables were made
    system: System | None = None  # if the formulas are differential equations


def faults(contents: Contents) -> Iterator[str]:
    """The ways in which the parts disagree."""
    classes, outputs = contents.classes, contents.outputs
    if contents.result.pick >= len(contents.result.front):
        yield "its pick is not a member of its front"
    for kind, names in (
        ("variables", contents.variables),
        ("outputs", outputs),
        ("classes", classes),
    ):
        if len(set(names)) < len(names):
            yield f"two {kind} have one name"
    if contents.task != "classification":
        if classes:
            yield "it has classes, but is no classifier"
    elif len(classes) < 2 or len(outputs) != len(classes) - (len(classes) == 2):
        yield f"it has {len(outputs)} output(s) for {len(classes)} class(es)"
    if contents.group is not None and contents.task == "custom":
        yield "it has groups, but no table"
    if (system := contents.system) is not None:
        sound = len(system.orders) == len(system.quantities) and set(system.orders) <= {1, 2}
        if not sound or (system.variables, system.outputs) != (contents.variables, outputs):
            yield "its system is not that of its variables and outputs"
        starts = (start for member in contents.result.members for start in member.starts)
        if any(len(start.state) != len(system.states) for start in starts):
            yield "each start must have a value for each state"
    if len(contents.result.noise) not in (0, len(outputs)):
        yield f"it has the noise of {len(contents.result.noise)} of {len(outputs)} target(s)"
    if any(each.logarithmic and not each.floor for each in contents.result.noise):
        yield "its log-normal noise has no floor"
    for name in ("front", "ties", "guesses"):
        for place, member in enumerate(getattr(contents.result, name)):
            yield from (f"{name}.{place}: {fault}" for fault in _member_faults(member, contents))


def _member_faults(member: Member, contents: Contents) -> Iterator[str]:
    formula, groups = member.expression, member.groups
    own = formula.variables[len(contents.variables) :]
    if len(formula.members) != len(contents.outputs):
        yield f"it has {len(formula.members)} formula(s) for {len(contents.outputs)} output(s)"
    if contents.group is None:
        if own or groups is not None:
            yield "it has constants by group, but the model has no group column"
    elif not groups:
        yield "it has no groups"
    elif any(len(values) != len(own) for values in groups.values()):
        yield f"each group must have {len(own)} constant(s)"
    elif own and len(set(formula.variables)) < len(formula.variables):
        yield "a group's constant has the name of another, or of a variable"
    if member.uncertainty is not None:
        yield from _uncertainty_faults(member.uncertainty, member, len(own))
    if len(member.names) not in (0, len(formula.constants)) or not all(
        text is None or _is_name(Expression.parse(text)) for text in member.names
    ):
        yield "its names must be one name, or its negative, or null for each constant"
    if (transform := member.transform) is not None and not _is_solved(formula, transform):
        yield "its formula is not the inverse of its left side"


def _uncertainty_faults(known: Uncertainty, member: Member, own: int) -> Iterator[str]:
    count, blocks = len(member.expression.constants), list((known.groups or {}).values())
    if {len(known.covariance), *map(len, known.covariance)} != {count}:
        yield f"its covariance must be {count} by {count}"
    elif {(len(block), len(row)) for block in blocks for row in block} - {(own, count + own)} or (
        own and not all(blocks)
    ):
        yield f"each group's covariance must be {own} by {count + own}"
    elif not (np.isfinite(known.covariance).all() and np.isfinite(blocks).all()):
        yield "its covariance is not finite"
    elif any(row[place] < 0 for place, row in enumerate(known.covariance)) or known.noise < 0:
        yield "it has a variance below zero"
    elif len(known.noises) not in (0, len(member.expression.members)):
        yield "it must have the noise of every target, or of none"


def _is_name(text: Expression) -> bool:
    return text.nodes in ((Variable(0),), (Variable(0), OPERATORS["neg"]))


def _is_solved(formula: Expression, transform: Transform) -> bool:
    if Variable(0) not in transform.inverse.nodes or len(formula.members) > 1:
        return False
    known = set(transform.left.variables[1:]) <= set(formula.variables)
    return known and transform.solved(transform.right_side(formula)) == formula
