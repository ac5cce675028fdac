"""From the point at which a fit ended to its errors and its warnings."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch

from torchgp.tuning.covariance import INVOLVED, Array, estimate, independent, unit_factor
from torchgp.tuning.forms import Form
from torchgp.tuning.gauss_newton import ULPS, Linearisation, on_bound
from torchgp.tuning.group_surface import GroupSurface
from torchgp.tuning.naming import listed
from torchgp.tuning.presenting import Assessment, Task
from torchgp.tuning.solving import Solver
from torchgp.tuning.symmetry import ROWS, Symmetries

ENTANGLED = 0.999  # a correlation that is worth a warning, where an error exceeds its constant


def assess(solver: Solver, found: Linearisation, task: Task, rows: int) -> Assessment:
    """Of a fit to so many `rows`, whose interchangeable terms are first put in order."""
    unknowns, surface = solver.unknowns, solver.surface
    names, form = unknowns.free, unknowns.form
    symmetries = _symmetries(solver, form, found)
    if np.isnan(unknowns.start).any():
        if not (ordered := symmetries.ordered(unknowns.start)[0]).equal(found.point):
            found = found if found.beats(moved := solver.local(ordered)) else moved
        symmetries.points = found.point[None]
    point, converged = found.point.tolist(), solver.converged(found)
    bound = np.flatnonzero(on_bound(surface, found.point)).tolist()
    inside = [index for index in range(len(names)) if index not in bound]
    jacobian, loss = surface.jacobian(found.point), found.loss / rows
    noise = max(loss, found.rounding / ULPS**2 / rows)  # an exact fit still has its rounding
    known = estimate(jacobian, surface.inspected, inside, rows, task.problem.precision, noise)
    known = known if converged else known._replace(covariance=None)

    steps = {parameter for _, parameter in surface.thresholds} & set(found.idle)
    sets = _indistinguishable(unit_factor(jacobian[1:])[0], [i for i in inside if i not in steps])
    errors = np.full(len(names), np.nan)
    if known.covariance is not None:
        apart = [i for i in known.free if not any(i in each for each in sets)]
        errors[apart] = np.sqrt(known.covariance.diagonal()[apart])
    correlations = correlations_of(names, known.covariance, errors)

    notes = [] if converged else [not_converged(task)]
    notes += [inseparable([names[i] for i in each]) for each in sets]
    notes += constants_notes(names, point, errors, bound, correlations)
    if converged and known.covariance is None:
        notes.append(TOO_FEW_ROWS)
    notes += symmetries.notes(np.isfinite(errors).tolist())
    for rivals in solver.finalists[-1:]:
        excess = (surface.loss(rivals) / max(noise, 1e-300) - loss / max(noise, 1e-300)) * rows
        notes += symmetries.rival_notes(0, rivals, excess, errors, None)
    return Assessment(
        names=names,
        point=point,
        errors=errors,
        known=known,
        correlations=correlations,
        bound=bound,
        sets=sets,
        converged=converged,
        notes=notes,
        loss=loss,
        predictions=solver.predictions(found.point),
    )


def _symmetries(solver: Solver, form: Form, found: Linearisation) -> Symmetries:
    some = solver.surface.on(solver.surface.data.sampled(ROWS))
    whole = GroupSurface(some, torch.zeros(len(some.data), dtype=torch.long), 1)
    own = torch.zeros(len(found.point), dtype=torch.bool)
    return Symmetries(whole, form, solver.unknowns.free, found.point[None], own)


def correlations_of(
    names: Sequence[str], covariance: Array | None, errors: Array
) -> dict[str, dict[str, float]]:
    """By two names, of the constants that have an error."""
    if covariance is None:
        return {}
    spread = np.flatnonzero(errors > 0).tolist()
    return {
        names[i]: {
            names[j]: 1.0
            if i == j
            else float(np.clip(covariance[i, j] / errors[i] / errors[j], -1, 1))
            for j in spread
        }
        for i in spread
    }


def constants_notes(
    names: Sequence[str],
    point: Sequence[float],
    errors: Array,
    bound: Sequence[int],
    correlations: dict[str, dict[str, float]],
) -> list[str]:
    """Of the constants that are on a `bound`, and the pairs that can hardly be told apart."""
    loose = [names[i] for i in range(len(names)) if errors[i] > math.fabs(point[i])]
    return [f'"{names[i]}" is on its bound, {point[i]:g}, so it has no error' for i in bound] + [
        f'"{one}" and "{other}" can hardly be told apart: their correlation is {r:.6f}'
        for one, other in combinations(loose, 2)
        if abs(r := correlations[one][other]) > ENTANGLED
    ]


def _indistinguishable(factor: Array, among: list[int]) -> list[list[int]]:
    free, sets = independent(factor, among), list[set[int]]()
    for index in (each for each in among if each not in free):
        shares = np.linalg.lstsq(factor[:, free], factor[:, index], rcond=None)[0]
        own = {index, *(i for i, share in zip(free, shares, strict=True) if abs(share) > INVOLVED)}
        linked = [each for each in sets if each & own]
        sets = [each for each in sets if not each & own] + [own.union(*linked)]
    return sorted(map(sorted, sets))


def inseparable(names: list[str]) -> str:
    """The warning for constants that the data does not determine."""
    if len(names) == 1:
        return f"{listed(names)} has no effect on these rows, so its value says nothing"
    return (
        f"{listed(names)} cannot be told apart: the data determines only a combination of them. "
        "Fix one, or check that none is a misspelt column"
    )


def not_converged(task: Task, where: str = "") -> str:
    """The warning for a fit that could still gain."""
    return (
        f"the fit has not converged{where}, so these constants are not the best and have no "
        "errors; try another start, more starts, bounds, or more than "
        f"{task.settings['iterations']:,} iterations"
    )


TOO_FEW_ROWS = "there are no standard errors: the rows are too few to show the noise"
