"""From the point at which a fit ended to its errors, its scores and its warnings."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import torch

from torchgp.io.model import Model
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Result
from torchgp.language.nodes import Node, Variable
from torchgp.language.noise import Noise
from torchgp.language.operators import OPERATORS
from torchgp.problems.regression import Regression
from torchgp.problems.scorer import share_saved
from torchgp.tuning.covariance import Array, estimate, independent, unit_factor
from torchgp.tuning.gauss_newton import ULPS, Linearisation, on_bound
from torchgp.tuning.naming import Unknowns, listed
from torchgp.tuning.noise import LearntNoise
from torchgp.tuning.solving import Solver
from torchgp.tuning.surface import LossSurface
from torchgp.tuning.tuned import Tuned
from torchgp.tuning.uncertainty import by_constant

INVOLVED = 1e-6  # the least share of a redundant column that makes another its partner
ENTANGLED = 0.999  # a correlation that is worth a warning, where an error exceeds its constant


def assess(
    solver: Solver,
    found: Linearisation,
    problem: Regression,
    weight: float,
    settings: dict[str, Any],
    learnt: LearntNoise | None = None,
) -> Tuned:
    """`weight` is the mean of the weights as the user gave them."""
    unknowns, surface = solver.unknowns, solver.surface
    gross = np.zeros(len(problem), bool) if learnt is None else learnt.gross
    rows = int((~gross).sum())
    names, point, converged = unknowns.free, found.point.tolist(), solver.converged(found)
    bound = np.flatnonzero(on_bound(surface, found.point)).tolist()
    inside = [index for index in range(len(names)) if index not in bound]
    jacobian, loss = surface.jacobian(found.point), found.loss / rows
    noise = max(loss, found.rounding / ULPS**2 / rows)  # an exact fit still has its rounding
    known = estimate(jacobian, surface.inspected, inside, rows, problem.precision, noise)
    known = known if converged else known._replace(covariance=None)
    noises: tuple[Noise, ...] = ()
    if learnt is not None:
        noises = (learnt.noise(1 - known.freedom / rows),)
        known = known._replace(noise=noises[0].scale ** 2)

    steps = {parameter for _, parameter in surface.thresholds} & set(found.idle)
    sets = _indistinguishable(unit_factor(jacobian[1:])[0], [i for i in inside if i not in steps])
    covariance = np.zeros((len(names),) * 2) if known.covariance is None else known.covariance
    apart = [
        i for i in known.free if known.covariance is not None and not any(i in s for s in sets)
    ]
    errors = {i: math.sqrt(covariance[i, i]) for i in apart}
    spread = [i for i in apart if errors[i]]
    correlations = {
        names[i]: {
            names[j]: 1.0
            if i == j
            else float(np.clip(covariance[i, j] / errors[i] / errors[j], -1, 1))
            for j in spread
        }
        for i in spread
    }

    notes = [] if converged else [_not_converged(settings)]
    notes += [_inseparable([names[i] for i in each]) for each in sets]
    notes += [f'"{names[i]}" is on its bound, {point[i]:g}, so it has no error' for i in bound]
    notes += [
        f'"{names[i]}" and "{names[j]}" can hardly be told apart: their correlation is {r:.6f}'
        for i, j in combinations(spread, 2)
        if abs(r := correlations[names[i]][names[j]]) > ENTANGLED
        and all(errors[k] > abs(point[k]) for k in (i, j))
    ]
    if converged and known.covariance is None:
        notes.append("there are no standard errors: the rows are too few to show the noise")

    squares, variance = _mean_squares(surface, found, problem, ~gross)
    rss = squares * rows * (problem.precision or weight)
    member = Member(
        unknowns.form.at(point),
        loss,
        float(share_saved(torch.tensor(squares, dtype=torch.float64), variance)),
        reduced_chi2=None if problem.precision is None else rss / max(known.freedom, 1),
        uncertainty=by_constant(known, unknowns.form),
    )
    reason = "converged" if converged else "not converged"
    result = Result((_signed(member),), 0, 0, settings["starts"], settings["seed"], reason)
    result = replace(
        result, noise=noises, outliers=problem.numbered(np.flatnonzero(gross).tolist())
    )
    values = unknowns.fixed | dict(zip(names, point, strict=True))
    return Tuned(
        form=_with_names(unknowns),
        constants={name: values[name] for name in unknowns.named.names},
        standard_errors=dict.fromkeys(unknowns.named.names) | {names[i]: errors[i] for i in apart},
        correlations=correlations,
        rss=rss,
        converged=converged,
        fixed=tuple(name for name in unknowns.named.names if name in unknowns.fixed),
        on_bound=tuple(names[i] for i in bound),
        indistinguishable=tuple(tuple(names[i] for i in each) for each in sets),
        warnings=tuple(notes),
        rows=rows,
        freedom=known.freedom,
        starts=settings["starts"],
        model=Model(result, problem.outputs[0], settings, problem.variables, problem.outputs),
    )


def _signed(member: Member) -> Member:
    """Where -b stood, the formula gets one negative number and not `-(0.3)`."""
    nodes, signs = list[Node](), list[int]()
    for node in member.expression.nodes:
        if node is OPERATORS["neg"] and isinstance(nodes[-1], float):
            nodes[-1], signs[-1] = -nodes[-1], -signs[-1]
        else:
            nodes.append(node)
            signs += [1] * isinstance(node, float)
    formula, known = replace(member.expression, nodes=tuple(nodes)), member.uncertainty
    if known is not None:
        signs += [1] * (len(formula.constants) - len(signs))
        covariance = np.outer(signs, signs) * known.covariance
        known = replace(known, covariance=tuple(map(tuple, covariance.tolist())))
    return replace(member, expression=formula, uncertainty=known)


def _mean_squares(
    surface: LossSurface, found: Linearisation, problem: Regression, kept: np.ndarray
) -> tuple[float, float]:
    """Of the residuals, and of the target about its mean, on the `kept` rows."""
    y = problem.y.double()
    weights = torch.ones_like(y) if problem.weights is None else problem.weights
    residuals = y - surface.values(found.point, surface.data).to(y)
    if not kept.all():
        y, weights, residuals = (each[torch.from_numpy(kept)] for each in (y, weights, residuals))
    deviations = y - y[0] - (weights * (y - y[0])).sum() / weights.sum()
    return float((weights * residuals**2).mean()), float((weights * deviations**2).mean())


def _indistinguishable(factor: Array, among: list[int]) -> list[list[int]]:
    free, sets = independent(factor, among), list[set[int]]()
    for index in (each for each in among if each not in free):
        shares = np.linalg.lstsq(factor[:, free], factor[:, index], rcond=None)[0]
        own = {index, *(i for i, share in zip(free, shares, strict=True) if abs(share) > INVOLVED)}
        linked = [each for each in sets if each & own]
        sets = [each for each in sets if not each & own] + [own.union(*linked)]
    return sorted(map(sorted, sets))


def _inseparable(names: list[str]) -> str:
    if len(names) == 1:
        return f"{listed(names)} has no effect on these rows, so its value says nothing"
    return (
        f"{listed(names)} cannot be told apart: the data determines only a combination of them. "
        "Fix one, or check that none is a misspelt column"
    )


def _not_converged(settings: dict[str, Any]) -> str:
    return (
        "the fit has not converged, so these constants are not the best and have no errors; try "
        f"another start, more starts, bounds, or more than {settings['iterations']:,} iterations"
    )


def _with_names(unknowns: Unknowns) -> str:
    formula, names = unknowns.named.expression, unknowns.named.names
    slots = tuple(0 if name is None else 1 + names.index(name) for name in unknowns.named.labels)
    before = len(formula.variables) - 1
    slotted = unknowns.form._replace(slots=slots).inlined()
    nodes = tuple(Variable(before + slot) if slot else node for node, slot in slotted)
    return str(Expression(nodes, (*formula.variables, *names)))
