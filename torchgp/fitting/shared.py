"""Objectives for groups of rows that share some parameters, and have others of their own.

The normal equations of such a fit are an arrow: a small block for each group, and a border for the
shared parameters. Eliminating the blocks leaves their Schur complement, so the work grows only in
proportion to the groups.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from torchgp.fitting.constrained import Bounds, eliminated, pressed, without
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Objective, Optimum

#: Of each group's fit within a step of the shared parameters. It starts close to its optimum.
INNER_ITERATIONS, INNER_DAMPING = 40, 1e-6


class Restricted(Objective):
    """Another objective, in which only the parameters marked `free` move, within `bounds`.

    Those that are `linear` are solved for at each point, as in `Projected`.
    """

    def __init__(
        self,
        whole: Objective,
        start: Tensor,
        free: Tensor,
        bounds: Bounds | None = None,
        linear: Sequence[int] = (),
    ) -> None:
        self.whole, self.start, self.bounds, self.linear = whole, start, bounds, list(linear)
        self.backend, self.precision = whole.backend, whole.precision
        self.total_weight, self.held = whole.total_weight, ~free
        self._is_linear = torch.zeros_like(free)
        self._is_linear[..., self.linear] = free[..., self.linear]

    def confined(self, parameters: Tensor) -> Tensor:
        return parameters if self.bounds is None else parameters.clamp(*self.bounds)

    def solved(self, parameters: Tensor, ceiling: Tensor | None = None) -> Tensor:
        """`parameters` with the best linear ones. A negative `ceiling` skips a program."""
        if not self.linear:
            return self.confined(parameters)
        if ceiling is not None:
            ceiling = ceiling.masked_fill(ceiling >= 0, torch.finfo(ceiling.dtype).max)
        origin = self.confined(parameters).masked_fill(self._is_linear, 0)
        gram = without(self.whole.gram(origin, ceiling), ~self._is_linear)
        ridge = 4 * self.precision * gram.diagonal(dim1=1, dim2=2)[:, 1:]
        return self.confined(origin + self.backend.solve(gram, ridge).nan_to_num(0.0, 0.0, 0.0))

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        parameters = self.solved(parameters, ceiling)
        gram = self.whole.gram(parameters, ceiling, curvature or bool(self.linear))
        gram = without(gram, self.held)
        if self.bounds is not None:
            gram = without(gram, pressed(gram, parameters, self.bounds))
        gram = eliminated(gram, self._is_linear, self.precision) if self.linear else gram
        return gram if curvature else gram[..., :1]

    def loss(self, parameters: Tensor) -> Tensor:
        return self.whole.loss(self.solved(parameters))

    def fused_levenberg_marquardt(self, effort: Effort) -> Optimum | None:
        if self.linear or self.bounds is not None or self.held.any():
            return None
        self.whole.start = self.start
        return self.whole.fused_levenberg_marquardt(effort)


class Profile(Objective):
    """The loss as a function of the `shared` (programs, parameters), with each group's own fitted.

    `groups` has a row for each group and program. `points` (groups, programs, parameters) begins
    as the start, and keeps the best fit so far.
    """

    def __init__(
        self,
        groups: Objective,
        points: Tensor,
        shared: Tensor,
        effort: Effort,
        bounds: Bounds | None = None,
    ) -> None:
        self.groups, self.points, self.shared, self.bounds = groups, points, shared, bounds
        self.backend, self.precision, self.total_weight = groups.backend, groups.precision, 1
        self.start, self.least = points[0].clone(), points.new_full(points.shape[1:2], torch.inf)
        self._own = ~shared.expand_as(points).flatten(0, 1)
        steps = min(effort.iterations, INNER_ITERATIONS)
        self._effort = replace(effort, iterations=steps, damping=INNER_DAMPING)

    def confined(self, parameters: Tensor) -> Tensor:
        return parameters if self.bounds is None else parameters.clamp(*self.bounds)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        parameters, shape = self.confined(parameters), self.points.shape
        start = parameters.where(self.shared, self.points).flatten(0, 1)
        inner = Restricted(self.groups, start, self._own, self.bounds)
        found = levenberg_marquardt(inner, self._effort).parameters
        gram = self.groups.gram(found)
        gram = without(gram, self._own & pressed(gram, found, self.bounds))
        gram = schur_complement(gram, self._own, shape[0], self.precision)
        better = gram[:, 0, 0] < self.least
        self.points = found.view(shape).where(better[:, None], self.points)
        self.least = gram[:, 0, 0].where(better, self.least)
        gram = without(gram, pressed(gram, parameters, self.bounds))
        return gram if curvature else gram[..., :1]

    def loss(self, parameters: Tensor) -> Tensor:
        return self.gram(parameters)[:, 0, 0]


class Linearised(Objective):
    """The squares that stand for another objective near `origin`. It reads the rows only once."""

    def __init__(self, whole: Objective, origin: Tensor) -> None:
        self.start, self.backend, self.precision = origin, whole.backend, whole.precision
        self.total_weight, self._origin, self._gram = whole.total_weight, origin, whole.gram(origin)

    @staticmethod
    def moved(gram: Tensor, step: Tensor) -> Tensor:
        """The normal equations after a `step`, were the formula linear."""
        gram, change = gram.clone(), (gram[:, 1:, 1:] @ step[..., None])[..., 0]
        gram[:, 0, 0] += (step * (change - 2 * gram[:, 1:, 0])).sum(1)
        gram[:, 0, 0].nan_to_num_(torch.inf, torch.inf)
        gram[:, 1:, 0] = gram[:, 0, 1:] = gram[:, 1:, 0] - change
        return gram

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        return self.moved(self._gram, parameters - self._origin)[..., : None if curvature else 1]

    def loss(self, parameters: Tensor) -> Tensor:
        return self.gram(parameters)[:, 0, 0] / self.total_weight


def schur_complement(
    gram: Tensor, own: Tensor, groups: int, precision: float, solved: bool = False
) -> Tensor:
    """The normal equations of each program's shared parameters, from those of its `groups`.

    If `solved`, the loss is what a step of each group's `own` parameters would leave.
    """
    reduced = without(eliminated(gram, own, precision, solved), own)
    return reduced.unflatten(0, (groups, -1)).sum(0)
