"""The last digits of a fit, and how much is left to gain.

Near the optimum the loss changes by less than its own rounding, so comparing losses gives half the
digits of float64 at best. Gauss-Newton steps need only the gradient, which still points the way.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.tuning.covariance import independent, unit_factor
from torchgp.tuning.surface import LossSurface

ULPS = 8  # the rounding of a residual, in units of the last place of the terms that make it


class Linearisation(NamedTuple):
    """A point, and what the linearised formula says there."""

    point: Tensor  # (parameters,)
    loss: float  # a sum over rows, as are `promise` and `rounding`
    step: Tensor
    promise: float
    rounding: float  # the loss of residuals that are rounding alone
    idle: list[int]  # the parameters that have no effect
    redundant: bool  # whether any is a combination of others

    def beats(self, other: "Linearisation") -> bool:
        """Whether its loss is lower by more than rounding."""
        return self.loss + self.slack < other.loss or other.loss == math.inf

    @property
    def slack(self) -> float:
        """By how much rounding alone may change the loss."""
        return 1e-12 * self.loss + self.rounding + math.sqrt(self.loss * self.rounding) / ULPS


def linearise(surface: LossSurface, point: Tensor) -> Linearisation:
    """The Gauss-Newton step from `point`, and what it promises."""
    column = surface.objective(point[None]).gram(point[None], curvature=False)[0, :, 0]
    data, jacobian = surface.inspected, surface.jacobian(point)
    weights = data.loss.near(jacobian[0], data.target.to(jacobian))[1]
    weights = weights if data.weights is None else weights * data.weights.to(jacobian)
    columns = jacobian * (weights * len(surface.data) / len(data)).sqrt()
    if not (column.sum() + columns.sum()).isfinite():
        loss = float(column[0])
        return Linearisation(point, loss, torch.zeros_like(point), math.inf, 0.0, [], False)
    terms = columns[0].abs() + point.abs() @ columns[1:].abs()
    rounding = float((ULPS * torch.finfo(point.dtype).eps * terms).square().sum())

    (factor, lengths), pull = unit_factor(columns[1:]), column[1:].numpy(force=True)
    pressed = on_bound(surface, point) & (pull == 0)
    movable = [index for index in range(len(point)) if lengths[index] and not pressed[index]]
    free, step = independent(factor, movable), np.zeros(len(point))
    triangle = np.linalg.qr(factor[:, free]).R
    with np.errstate(all="ignore"):
        half = np.linalg.solve(triangle.T, pull[free] / lengths[free])
        step[free] = np.linalg.solve(triangle, half) / lengths[free]
        promise = float(half @ half)
    idle = np.flatnonzero(lengths == 0).tolist()
    redundant = len(free) < len(movable)
    return Linearisation(
        point, float(column[0]), point.new_tensor(step), promise, rounding, idle, redundant
    )


def on_bound(surface: LossSurface, point: Tensor) -> np.ndarray:
    """(..., parameters): whether each is at one of its bounds."""
    if surface.bounds is None:
        return np.zeros(point.shape, bool)
    return ((point <= surface.bounds[0]) | (point >= surface.bounds[1])).numpy(force=True)


def polished(surface: LossSurface, point: Tensor, steps: int) -> Linearisation:
    """Takes Gauss-Newton steps for as long as each leaves less to gain, and loses nothing."""
    here, objective = linearise(surface, point), surface.objective(point[None])
    for _ in range(steps):
        there = linearise(surface, objective.confined(here.point + here.step))
        sound = there.loss <= here.loss + here.slack and there.idle == here.idle
        if not (sound and there.promise < here.promise):
            break
        here = there
    return here
