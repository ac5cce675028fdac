"""The loss of one formula on each group of a table's rows, at any number of points at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.fitting.grouped import GroupObjective
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.fitting.optimisers import optimise
from torchgp.fitting.shared import Profile, Restricted
from torchgp.language.losses import SQUARED
from torchgp.problems.sampling import sample_by_group
from torchgp.tuning.surface import LossSurface


@dataclass(frozen=True)
class GroupSurface:
    """Its `points` are (groups, points, parameters). `free` marks the parameters that may move."""

    plain: LossSurface
    group: Tensor  # (rows,)
    count: int

    @cached_property
    def rows(self) -> GroupedData:
        """The table, by group."""
        return GroupedData(self.plain.data, self.group, self.count)

    @cached_property
    def sizes(self) -> Tensor:
        """(groups,): the rows of each."""
        return self.group.bincount(minlength=self.count)

    def on(self, data: Data) -> "GroupSurface":
        """The same rows, with other weights, another target or another loss."""
        return replace(self, plain=self.plain.on(data))

    def of(self, groups: Tensor) -> "GroupSurface":
        """Some `groups` alone, in that order."""
        places = self.group.new_full((self.count,), -1)
        places[groups] = torch.arange(len(groups))
        rows = torch.from_numpy(np.flatnonzero((places.numpy() >= 0).take(self.group.numpy())))
        data = self.plain.data[rows]
        return GroupSurface(self.plain.on(data), places[self.group[rows]], len(groups))

    def sampled(self, most: int) -> "GroupSurface":
        """With at most so many rows in each group."""
        if self.sizes.max() <= most:
            return self
        rows = sample_by_group(self.group, most)
        return GroupSurface(self.plain.on(self.plain.data[rows]), self.group[rows], self.count)

    def _objective(self, points: Tensor, squares: bool = False) -> GroupObjective:
        rows = self._squares if squares else self.rows
        return GroupObjective([(self.plain.linked(points[0]), rows)], self.plain.backend)

    @cached_property
    def _squares(self) -> GroupedData:
        if self.rows.loss.quadratic:
            return self.rows
        return GroupedData(self.plain.data.as_squares.changed(loss=SQUARED), self.group, self.count)

    def _restricted(self, points: Tensor, free: Tensor, project: bool) -> Restricted:
        start, linear = points.flatten(0, 1), self.plain.linear if project else ()
        free = free if free.ndim == 1 else free.expand_as(points).flatten(0, 1)
        return Restricted(self._objective(points, project), start, free, self.plain.bounds, linear)

    def loss(self, points: Tensor) -> Tensor:
        """(groups, points): sums over each group's rows."""
        return self._objective(points).loss(points.flatten(0, 1)).view(points.shape[:2])

    def values(self, points: Tensor) -> Tensor:
        """(rows,): the formula's, at one point (groups, parameters) for each group."""
        return values_by_group(
            self.plain.backend, self.plain.linked(points[:1]).at(points), self.rows
        )[0]

    def pull(self, points: Tensor) -> Tensor:
        """(groups, parameters): half the downward slope of each group's loss, at its one point."""
        return self._objective(points[:, None]).gram(points, curvature=False)[:, 1:, 0]

    def unsettled(self, points: Tensor, free: Tensor, share: float) -> Tensor:
        """(groups, points): whether a Gauss-Newton step promises over that `share` of the loss."""
        objective = self._restricted(points, free, project=False)
        gram = objective.gram(objective.start)
        ridge = 4 * objective.precision * gram.diagonal(dim1=1, dim2=2)[:, 1:]
        promise = (objective.backend.solve(gram, ridge) * gram[:, 1:, 0]).sum(1)
        return ~(promise <= share * gram[:, 0, 0]).view(points.shape[:2])

    def solved(self, points: Tensor, free: Tensor) -> Tensor:
        """With the best linear parameters, where those do better."""
        objective = self._restricted(points, free, project=True)
        solved = objective.solved(objective.start).view_as(points)
        if self.rows.loss.quadratic and self.plain.bounds is None:
            return solved
        return solved.where((self.loss(solved) < self.loss(points))[..., None], points)

    def descend(
        self,
        points: Tensor,
        free: Tensor,
        optimiser: Optimiser,
        effort: Effort,
        project: bool = False,
    ) -> Tensor:
        """Where the optimiser leads each group from `points`."""
        if project:
            objective = self._restricted(points, free, project=True)
            found = levenberg_marquardt(objective, effort).parameters
            points = objective.solved(found).view_as(points)
        if project and self.rows.loss.quadratic:
            return points
        objective = self._restricted(points, free, project=False)
        return objective.confined(optimise(optimiser, objective, effort).parameters).view_as(points)

    def joined(
        self, points: Tensor, shared: Tensor, optimiser: Optimiser, effort: Effort
    ) -> Tensor:
        """Where it leads the `shared` parameters, while Levenberg-Marquardt fits each group's."""
        profile = Profile(self._objective(points), points, shared, effort, self.plain.bounds)
        optimise(optimiser, profile, effort)
        return profile.points
