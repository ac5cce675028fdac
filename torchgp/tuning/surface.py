"""The loss of one formula on one table, at any number of points at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE, CONSTANT, FIXED
from torchgp.engine.data import Data
from torchgp.engine.linking import Linked
from torchgp.engine.population import Population
from torchgp.fitting.constrained import Bounded, Bounds, Projected
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Optimiser, RowObjective
from torchgp.fitting.optimisers import leave_alone, optimise
from torchgp.fitting.refinement import tree_errors
from torchgp.fitting.thresholds import COMPARISONS, fit_thresholds
from torchgp.language.losses import SQUARED
from torchgp.tuning.forms import linked

THRESHOLD_ROUNDS = 4
JACOBIAN_CELLS = 1 << 23  # past so many, the Jacobian is that of a sample


@dataclass(frozen=True)
class LossSurface:
    """Its `points` are (points, parameters)."""

    program: Population  # one
    slots: Tensor  # (1, nodes)
    data: Data
    backend: Backend
    bounds: Bounds | None
    linear: list[int]  # the parameters that have a closed form

    @cached_property
    def _linked(self) -> Linked:
        return linked(self.program, self.slots)

    def on(self, data: Data) -> "LossSurface":
        """The same formula on other rows."""
        if data is self.data:
            return self
        other = replace(self, data=data)
        vars(other)["_linked"] = self._linked
        return other

    def linked(self, points: Tensor) -> Linked:
        """The program once for each of `points`."""
        return self._linked[self.slots.new_zeros(len(points))].at(points)

    def objective(self, points: Tensor) -> RowObjective:
        """For an optimiser that starts from each of `points`."""
        if self.bounds is None:  # a GPU then has the whole descent in its kernels
            return RowObjective([(self.linked(points), self.data)], self.backend)
        return Bounded(self.linked(points), self.data, self.backend, self.bounds)

    def projected(self, points: Tensor) -> Projected:
        """Under the loss itself where that is quadratic, and else under the squared error."""
        data = self.data if self.data.loss.quadratic else self.data.changed(loss=SQUARED)
        return Projected(self.linked(points), data, self.backend, self.bounds, self.linear)

    def loss(self, points: Tensor) -> Tensor:
        """(points,)."""
        return self.objective(points).loss(points)

    def values(self, point: Tensor, data: Data) -> Tensor:
        """(rows,): the formula's, at one point."""
        return self.backend.values(self._linked.at(point[None]), data)[0]

    @cached_property
    def inspected(self) -> Data:
        """The rows on which a Jacobian is held in memory."""
        return self.data.sampled(JACOBIAN_CELLS // (1 + int(self.slots.max())))

    def jacobian(self, point: Tensor) -> Tensor:
        """(1 + parameters, rows), on the `inspected` rows."""
        return self.backend.jacobian(self._linked.at(point[None]), self.inspected)[0]

    def descend(
        self, points: Tensor, optimiser: Optimiser, effort: Effort, project: bool = False
    ) -> Tensor:
        """Where the optimiser leads from `points`, in turns with moving the thresholds."""
        scans = self.thresholds and effort.iterations and optimiser is not leave_alone
        for _ in range(THRESHOLD_ROUNDS if scans else 1):
            if project:
                objective = self.projected(points)
                points = objective.solved(levenberg_marquardt(objective, effort).parameters)
            if not (project and self.data.loss.quadratic):
                plain = self.objective(points)
                points = plain.confined(optimise(optimiser, plain, effort).parameters)
            if not scans or (moved := self.scanned(points, self.thresholds)).equal(points):
                break
            points = moved
        return points

    @cached_property
    def thresholds(self) -> list[tuple[int, int]]:
        """The node and the parameter of each constant in a comparison."""
        codes = self.program.codes
        tests = torch.isin(codes, codes.new_tensor([CODE[name] for name in COMPARISONS]))
        nodes = ((self.slots > 0) & (self.program.inherited(tests) > 0))[0].nonzero()[:, 0]
        return list(zip(nodes.tolist(), (self.slots[0, nodes] - 1).tolist(), strict=True))

    def scanned(self, points: Tensor, thresholds: list[tuple[int, int]]) -> Tensor:
        """With each of some `thresholds` at its best place among the rows."""
        objective = self.objective(points)
        for node, parameter in thresholds:
            trial = points.clone()
            trial[:, parameter] = torch.cat(list(self._best_thresholds(points, node)))
            trial = objective.confined(trial)
            points = trial.where((objective.loss(trial) < objective.loss(points))[:, None], points)
        return points

    def _best_thresholds(self, points: Tensor, node: int) -> Iterator[Tensor]:
        """For a shared constant this is only a proposal: the scan moves one of its places."""
        data = self.inspected
        codes = self.program.codes.masked_fill(self.program.codes == CONSTANT, FIXED)
        codes[:, node] = CONSTANT

        errors = partial(tree_errors, self.backend)
        for some in points.split(max(JACOBIAN_CELLS // (8 * len(data)), 1)):
            copies = self.slots.new_zeros(len(some))
            constants = Linked(self.program[copies], self.slots[copies], some).constants
            programs = self.program.with_nodes(codes[copies], constants)
            yield fit_thresholds(programs, data, self.backend, errors, 1).constants[:, node]
