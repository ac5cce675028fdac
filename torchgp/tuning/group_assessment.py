"""As `assessment`, for a fit with constants for each group."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from torchgp.errors import DataError
from torchgp.export.plain import counted
from torchgp.problems.weighting import host, row_weights
from torchgp.tuning.assessment import (
    TOO_FEW_ROWS,
    constants_notes,
    correlations_of,
    inseparable,
    not_converged,
)
from torchgp.tuning.blocks import Joint, joint_estimate
from torchgp.tuning.covariance import Array, Estimate
from torchgp.tuning.gauss_newton import on_bound
from torchgp.tuning.group_solving import EXACT, GroupFit, GroupSolver
from torchgp.tuning.naming import listed
from torchgp.tuning.presenting import Assessment, OwnConstants, Task
from torchgp.tuning.solving import FINE, NO_START, ROUGH
from torchgp.tuning.structure import is_kinked
from torchgp.tuning.surface import JACOBIAN_CELLS
from torchgp.tuning.symmetry import Symmetries

LEAST_ROWS = 64  # of each group, where the Jacobian is that of a sample
LISTED_GROUPS = 5
#: Groups with so many degrees of freedom, whose scatters differ by this factor, get a warning.
LEAST_FREEDOM, UNLIKE_SCATTER = 6, 10.0


def assess_groups(solver: GroupSolver, found: GroupFit, task: Task, rows: int) -> Assessment:
    """Of a fit to so many `rows`, whose interchangeable terms are first put in order."""
    surface, unknowns, labels = solver.surface, solver.plain.unknowns, task.problem.groups
    symmetries = Symmetries(surface, unknowns.form, unknowns.free, found.point, solver.shared)
    if not (ordered := symmetries.ordered(unknowns.start)).equal(found.point):
        moved = GroupFit(ordered, surface.loss(ordered[:, None])[:, 0])
        found = found if found.beats(moved) else solver.local(ordered)
        symmetries.points = found.point
    shared, own = (marks.nonzero()[:, 0].tolist() for marks in (solver.shared, ~solver.shared))
    names, own_names = ([unknowns.free[i] for i in each] for each in (shared, own))
    bound = on_bound(surface.plain, found.point)[:, shared + own]
    joint = _estimate(solver, found, shared, own, ~bound, task)
    blocks, count = joint.blocks, len(shared)
    converged, settled = _convergence(solver, found, joint, shared, own)

    steps = np.isin(shared + own, [parameter for _, parameter in surface.plain.thresholds])
    excused = bound | steps
    vague = ~np.hstack([np.tile(blocks.determined, (len(labels), 1)), blocks.own_determined])
    covariance = joint.covariance if converged else None
    errors = np.full(bound.shape, np.nan)
    if covariance is not None:
        errors[:, :count] = covariance.diagonal()
        errors[settled, count:] = joint.by_group[settled].diagonal(count, 1, 2)
        errors = np.sqrt(np.where(vague | ~np.isfinite(errors), np.nan, errors.clip(min=0)))
    banded = settled & joint.has_band(excused[:, count:])

    point, every = found.point[0, shared].tolist(), [*names, *own_names]
    correlations = correlations_of(names, covariance, errors[0, :count])
    on_bounds, vague = np.flatnonzero(bound[0, :count]).tolist(), vague & ~excused
    notes = [] if converged else [not_converged(task)]
    if converged and not settled.all():
        notes.append(not_converged(task, _among(labels, ~settled)))
    if (always := vague.all(0)).any():
        notes.append(inseparable([every[i] for i in np.flatnonzero(always)]))
    for name, marks, limits in zip(own_names, vague.T[count:], bound.T[count:], strict=True):
        if marks.any() and not marks.all():
            notes.append(f'the rows do not determine "{name}"{_among(labels, marks)}')
        if limits.any():
            notes.append(f'"{name}" is on its bound{_among(labels, limits)}, with no error')
    notes += constants_notes(names, point, errors[0, :count], on_bounds, correlations)
    notes += [TOO_FEW_ROWS] * (converged and covariance is None)
    in_order = errors[:, np.argsort(shared + own)]
    notes += _other_fits(solver, found, symmetries, in_order, joint.freedoms[0], labels)
    notes += _unlike_scatter(solver, found, joint, task)
    values = host(found.point[:, own])
    return Assessment(
        names=names,
        point=point,
        errors=errors[0, :count],
        known=Estimate(blocks.free, covariance, joint.noises[0], round(joint.freedoms[0])),
        correlations=correlations,
        bound=on_bounds,
        sets=[each] if (each := np.flatnonzero(vague[0, :count]).tolist()) else [],
        converged=converged and bool(settled.all()),
        notes=notes,
        loss=float(found.losses.sum()) / rows,
        predictions=solver.predictions(found.point),
        own=OwnConstants(own_names, values, errors[:, count:], banded, joint.by_group),
    )


def _estimate(
    solver: GroupSolver,
    found: GroupFit,
    shared: list[int],
    own: list[int],
    free: np.ndarray,
    task: Task,
) -> Joint:
    surface, size = solver.surface, 1 + len(solver.shared)
    some = surface.sampled(max(JACOBIAN_CELLS // size // surface.count, LEAST_ROWS))
    whole = solver.plain.on(some.plain.data).with_columns(own, found.point[some.group])
    point = whole.linked((found.point[0] * solver.shared)[None])
    jacobian = whole.backend.jacobian(point, whole.data)[:, [0, *(1 + i for i in shared + own)]]
    stands_for = host(surface.sizes.double() / some.sizes)[group := some.group.numpy()]
    given = free, len(own), group, stands_for, task.problem.precision
    if (joint := joint_estimate(jacobian, [whole.data], *given)) is None:
        raise DataError(NO_START)
    return joint


def _convergence(
    solver: GroupSolver, found: GroupFit, joint: Joint, shared: list[int], own: list[int]
) -> tuple[bool, np.ndarray]:
    """Whether a step of the shared constants promises next to nothing; and one of each group's."""
    surface, blocks, losses = solver.surface, joint.blocks, host(found.losses)
    data = surface.plain.data
    squares = row_weights(data) * host(data.loss.near(data.target, data.target)[1] * data.target**2)
    rounding = 100 * EXACT * np.bincount(surface.group.numpy(), np.nan_to_num(squares))
    if data.loss.robust or is_kinked(solver.plain.unknowns.form):  # the slope need not vanish
        gain, share = losses - host(solver.further(found).losses), ROUGH**0.5
        return bool(gain.sum() <= share * losses.sum() + rounding.sum()), gain < np.inf
    pull, share = host(surface.pull(found.point)), FINE if solver.plain.is_lm else ROUGH
    inner = (pull[:, None, own] @ blocks.own_back)[:, 0] * blocks.own_free
    outer = (pull[:, shared] + (pull[:, None, own] @ blocks.follow)[:, 0]).sum(0) @ blocks.back
    settled = np.square(inner).sum(1) <= share * np.maximum(losses, np.median(losses)) + rounding
    # A group that has not settled, such as one whose rate runs off, leaves the others their errors.
    share = share if settled.all() else ROUGH
    return bool(outer @ outer <= share * losses.sum() + rounding.sum() and settled.any()), settled


def _among(labels: Sequence[str], marks: np.ndarray) -> str:
    """The marked groups, as the end of a sentence."""
    named = [labels[place] for place in np.flatnonzero(marks)[:LISTED_GROUPS]]
    if marks.sum() > LISTED_GROUPS:
        return f" in {counted(int(marks.sum()), 'group')}, such as {listed(named)}"
    return f" in the group{'s' * (len(named) > 1)} {listed(named)}"


def _other_fits(
    solver: GroupSolver,
    found: GroupFit,
    symmetries: Symmetries,
    errors: Array,
    freedom: float,
    labels: Sequence[str],
) -> Iterator[str]:
    yield from symmetries.notes(
        [each.any() for each in np.isfinite(errors).T], labels[symmetries.probe]
    )
    for other in solver.reordered:
        pairs = zip(symmetries.names, other.tolist(), solver.shared.tolist(), strict=True)
        values = ", ".join(f"{name} = {value:.5g}" for name, value, shared in pairs if shared)
        if ((other - found.point[0]).abs().numpy() > 0.1 * errors[0])[solver.shared].any():
            yield (
                "another set of constants fits about as well, with like terms in another order: "
                f"{values}. Give starts or bounds to choose it"
            )
    noise = max(float(found.losses.sum()), 1e-300) / max(freedom, 1)
    for group, rivals in solver.finalists.items():
        rivals = found.point[group].where(solver.shared, rivals)
        losses = solver.surface.of(torch.tensor([group])).loss(rivals[None])[0]
        excess = (losses - found.losses[group]) / noise
        if notes := symmetries.rival_notes(group, rivals, excess, errors[group], labels[group]):
            yield from notes
            return


def _unlike_scatter(solver: GroupSolver, found: GroupFit, joint: Joint, task: Task) -> list[str]:
    freedom = host(solver.surface.sizes) - joint.blocks.own_free.sum(1)
    variances = (host(found.losses) / freedom.clip(min=1))[freedom >= LEAST_FREEDOM]
    if len(variances) < 2 or task.problem.precision or not solver.surface.rows.loss.quadratic:
        return []
    low, high = np.sqrt(np.quantile(variances, [0.1, 0.9], method="nearest"))
    if high <= UNLIKE_SCATTER * low or high <= 1e-9 * float(task.problem.targets.abs().max()):
        return []
    return [
        f"the errors take the noise to be alike in all groups, but it is {low:.2g} in some and "
        f"{high:.2g} in others; weigh the rows with sigmas or weights"
        + ", or try the loss auto"
        * (task.settings.get("loss") != "auto")
    ]
