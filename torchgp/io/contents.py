"""What a model is made of, and what must hold between its parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from torchgp.language.front import Member, Result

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
    if (known := member.uncertainty) is not None:
        count = len(formula.constants)
        if {len(known.covariance), *map(len, known.covariance)} != {count}:
            yield f"its covariance must be {count} by {count}"
        elif not np.isfinite(known.covariance).all():
            yield "its covariance is not finite"
        elif any(row[place] < 0 for place, row in enumerate(known.covariance)) or known.noise < 0:
            yield "it has a variance below zero"
