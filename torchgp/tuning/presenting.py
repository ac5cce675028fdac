"""From an assessed fit to what `tune` hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.io.model import Model
from torchgp.language.front import Member, Result
from torchgp.language.named_constants import label
from torchgp.language.nodes import Node, Variable
from torchgp.language.noise import Noise
from torchgp.language.operators import OPERATORS
from torchgp.language.transform import Transform
from torchgp.problems.regression import Regression
from torchgp.problems.scorer import share_saved
from torchgp.tuning.covariance import Array, Estimate
from torchgp.tuning.forms import Form
from torchgp.tuning.naming import Unknowns
from torchgp.tuning.noise import LearntNoise
from torchgp.tuning.tuned import GroupConstants, Tuned
from torchgp.tuning.uncertainty import as_tuples, by_constant


class Task(NamedTuple):
    """What was asked of `tune`, besides the formula."""

    problem: Regression  # whose target is the left side
    weight: float  # the mean of the weights as the user gave them
    settings: dict[str, Any]
    transform: Transform | None = None
    group: str | None = None
    other_values: tuple[str, ...] = ()  # as in `Model`
    encoded: tuple[str, ...] = ()


class OwnConstants(NamedTuple):
    """Those that each group has."""

    names: list[str]
    values: Array  # (groups, own)
    errors: Array  # (groups, own), NaN where there is none
    has_band: np.ndarray  # (groups,)
    covariance: Array  # (groups, own, shared + own)


@dataclass(frozen=True)
class Assessment:
    """What the data says of the constants that were fitted to all rows, and of each group's."""

    names: list[str]
    point: list[float]
    errors: Array  # NaN where there is none
    known: Estimate
    correlations: dict[str, dict[str, float]]
    bound: list[int]
    sets: list[list[int]]  # of which only a combination is determined
    converged: bool
    notes: list[str]
    loss: float  # the mean
    predictions: Tensor = field(repr=False)
    own: OwnConstants | None = None


def presented(unknowns: Unknowns, fit: Assessment, task: Task, learnt: LearntNoise | None) -> Tuned:
    """The constants by name, the scores, and a model."""
    problem, settings, names, known = task.problem, task.settings, fit.names, fit.known
    gross = np.zeros(len(problem), bool) if learnt is None else learnt.gross
    rows = int((~gross).sum())
    noises: tuple[Noise, ...] = ()
    if learnt is not None:
        noises = (learnt.noise(1 - known.freedom / rows),)
        known = known._replace(noise=noises[0].scale ** 2)
    squares, variance = _mean_squares(fit.predictions, problem, ~gross)
    rss = squares * rows * (problem.precision or task.weight)
    member = replace(
        _member(unknowns, replace(fit, known=known), task),
        r2=float(share_saved(torch.tensor(squares, dtype=torch.float64), variance)),
        reduced_chi2=None if problem.precision is None else rss / max(known.freedom, 1),
        weighted=problem.weights is not None,
    )
    reason = "converged" if fit.converged else "not converged"
    result = Result((member,), 0, 0, settings["starts"], settings["seed"], reason)
    result = replace(
        result, noise=noises, outliers=problem.numbered(np.flatnonzero(gross).tolist())
    )
    model = Model(result, problem.outputs[0], settings, problem.variables, problem.outputs)
    values = unknowns.fixed | dict(zip(names, fit.point, strict=True))
    common = [name for name in unknowns.named.names if name in values]
    return Tuned(
        form=_with_names(unknowns),
        constants={name: values[name] for name in common},
        standard_errors=dict.fromkeys(common) | dict(zip(names, _or_none(fit.errors), strict=True)),
        correlations=fit.correlations,
        rss=rss,
        converged=fit.converged,
        fixed=tuple(name for name in common if name in unknowns.fixed),
        on_bound=tuple(names[i] for i in fit.bound),
        indistinguishable=tuple(tuple(names[i] for i in each) for each in fit.sets),
        warnings=tuple(fit.notes),
        rows=rows,
        freedom=known.freedom,
        starts=settings["starts"],
        model=replace(
            model, group=task.group, other_values=task.other_values, encoded=task.encoded
        ),
        groups={} if fit.own is None else _groups(problem.groups, fit.own),
    )


def _or_none(errors: Array) -> Any:
    return as_tuples(np.where(np.isnan(errors), None, errors))  # type: ignore[call-overload]


def _groups(labels: Sequence[str], own: OwnConstants) -> dict[str, GroupConstants]:
    values, errors = (
        map(dict, map(zip, repeat(own.names), each))
        for each in (as_tuples(own.values), _or_none(own.errors))
    )
    rows = zip(labels, values, errors, strict=True)
    return {group: {"constants": v, "standard_errors": e} for group, v, e in rows}


def _member(unknowns: Unknowns, fit: Assessment, task: Task) -> Member:
    """The formula for the target. Where -b stood, it has one negative number and not `-(0.3)`."""
    named, own = unknowns.named, [] if fit.own is None else fit.own.names
    values = unknowns.fixed | dict(zip(fit.names, fit.point, strict=True))
    slots = tuple(0 if name is None else 1 + named.names.index(name) for name in named.labels)
    form = Form(named.expression, slots)
    form = form._replace(expression=form.at([values.get(name, 0.0) for name in named.names]))
    form = form.with_variables({named.names.index(name): name for name in own})

    nodes, slots_signed, given = list[Node](), list[int](), iter(form.slots)
    for node in form.expression.nodes:
        if node is OPERATORS["neg"] and isinstance(nodes[-1], float):
            nodes[-1], slots_signed[-1] = -nodes[-1], -slots_signed[-1]
        else:
            nodes.append(node)
            slots_signed += [next(given)] if isinstance(node, float) else []
    formula = replace(form.expression, nodes=tuple(nodes))
    if (transform := task.transform) is not None:
        formula = transform.solved(formula)
        slots_signed = [
            slot
            for node in transform.inverse.nodes
            for slot in (slots_signed if node == Variable(0) else [0] * isinstance(node, float))
        ]
    signed = [*slots_signed, *given]
    names = [named.names[abs(slot) - 1] if slot else None for slot in signed]
    fitted = [1 + fit.names.index(name) if name in fit.names else 0 for name in names]
    groups, banded, by_group = None, [], None
    if fit.own is not None:
        groups = dict(zip(task.problem.groups, as_tuples(fit.own.values), strict=True))
        banded = list(compress(task.problem.groups, fit.own.has_band))
        by_group = fit.own.covariance[fit.own.has_band]
    return Member(
        formula,
        fit.loss,
        0.0,
        groups=groups,
        uncertainty=by_constant(fit.known, np.sign(signed) * fitted, banded, by_group),
        names=tuple(label(name, slot < 0) for name, slot in zip(names, signed, strict=True)),
        transform=transform,
    )


def _mean_squares(values: Tensor, problem: Regression, kept: np.ndarray) -> tuple[float, float]:
    """Of the residuals, and of the target about its mean, on the `kept` rows."""
    y = problem.targets.double()
    weights = torch.ones_like(y) if problem.weights is None else problem.weights
    residuals = y - values.to(y)
    if not kept.all():
        y, weights, residuals = (each[torch.from_numpy(kept)] for each in (y, weights, residuals))
    deviations = y - y[0] - (weights * (y - y[0])).sum() / weights.sum()
    return float((weights * residuals**2).mean()), float((weights * deviations**2).mean())


def _with_names(unknowns: Unknowns) -> str:
    formula, names = unknowns.named.expression, unknowns.named.names
    slots = tuple(0 if name is None else 1 + names.index(name) for name in unknowns.named.labels)
    return str(Form(formula, slots).with_variables(dict(enumerate(names))).expression)
