"""A user's fitness as an objective.

Its derivatives come from scoring nudged copies of every program in one more call. So it may be a
simulator of many steps, or NumPy code, and need not support autograd.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.linking import link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.fitting.objective import Objective
from torchgp.problems.calling import Fitness
from torchgp.problems.policy import Policy

#: Of the mean residual, the least that a robust loss divides by.
_SOFTNESS = 1e-4
_CELLS = 1 << 20  # of outputs or residuals, in one call


class FitnessObjective(Objective):
    """A fitness as a function of the tuned constants, with derivatives by differences."""

    def __init__(
        self,
        fitness: Fitness,
        programs: Population,
        tuned: Tensor | None,
        architecture: Architecture,
        inputs: Data,
        backend: Backend,
    ) -> None:
        self.fitness, self.programs, self.architecture = fitness, programs, architecture
        self.inputs, self.backend = inputs, backend
        self.tuned = torch.zeros_like(programs.is_constant) if tuned is None else tuned
        self.members = link_outputs(programs, architecture, tuned)
        self.start, self.total_weight = self.members[0].parameters, fitness.cases
        self.precision = fitness.precision

    @abstractmethod
    def results(self, places: Tensor, parameters: Tensor) -> Tensor:
        """(programs, cases): what the fitness makes of some programs of the batch."""

    def _pieces(self, places: Tensor, copies: int) -> tuple[Tensor, ...]:
        cells = max(self.fitness.cases, len(self.inputs) * len(self.members))
        return places.split(max(_CELLS // (copies * cells), 1)) if len(places) else ()

    def errors(self, parameters: Tensor) -> Tensor:
        """(programs, cases): the loss on each of the fitness's cases."""
        every = torch.arange(len(parameters), device=parameters.device)
        results = [self.results(some, parameters[some]) for some in self._pieces(every, 1)]
        return self.fitness.losses(torch.cat(results or [parameters.new_empty(0, 1)]))

    def loss(self, parameters: Tensor) -> Tensor:
        return self.errors(parameters).mean(1)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        size = 1 + parameters.shape[1]
        gram = parameters.new_zeros(len(parameters), size, size if curvature else 1)
        gram[:, 0, 0] = torch.inf
        ceiling = gram[:, 0, 0].nan_to_num() if ceiling is None else ceiling
        for some in self._pieces((ceiling >= 0).nonzero()[:, 0], size):
            results = self.results(some, parameters[some])
            sums = self.fitness.losses(results).sum(1)
            kept = sums <= ceiling[some]
            if len(some := some[kept]):
                jacobian = self.jacobian(some, parameters[some], results[kept])
                columns = self._columns(results[kept], jacobian.nan_to_num_(0.0, 0.0, 0.0))
                gram[some] = columns @ columns[:, : gram.shape[2]].mT
                gram[some, 0, 0] = sums[kept]
        return gram

    def jacobian(self, places: Tensor, parameters: Tensor, results: Tensor) -> Tensor:
        """(programs, parameters, cases)."""
        counts = self.tuned[places].sum(1, keepdim=True)
        steps = parameters.abs().maximum(0.01 * parameters.abs().sum(1, keepdim=True) / counts)
        steps = self.precision**0.5 * steps.where(steps > 0, 1.0)
        used = torch.arange(parameters.shape[1], device=parameters.device) < counts
        jacobian = results.new_zeros(*parameters.shape, results.shape[1])
        if used.any():
            owner, number = used.nonzero().T
            nudged = self.nudged(places, parameters, owner, number, steps[used, None])
            jacobian[used] = (nudged - results[owner]) / steps[used, None]
        return jacobian

    def nudged(
        self, places: Tensor, parameters: Tensor, owner: Tensor, number: Tensor, steps: Tensor
    ) -> Tensor:
        """The results of each `owner` among `places`, with one parameter raised by its step."""
        return self.results(places[owner], parameters[owner].scatter_add(1, number[:, None], steps))

    def _columns(self, results: Tensor, jacobian: Tensor) -> Tensor:
        """The residual and the Jacobian of the squares that stand for the loss."""
        if (loss := self.fitness.loss) is None:
            return torch.cat([torch.full_like(results, -0.5)[:, None], jacobian], 1)
        least = _SOFTNESS * results.abs().mean(1, keepdim=True)
        stiffness = loss.near(results.abs().maximum(least).copysign(results), 0 * results)[1]
        return torch.cat([-results[:, None], jacobian], 1).mul_(stiffness.sqrt()[:, None])


class OfOutputs(FitnessObjective):
    """The kernels give the outputs' derivatives, so only the fitness itself is differenced."""

    def outputs(self, places: Tensor, parameters: Tensor) -> Tensor:
        """(programs, members, rows)."""
        members = (each[places].at(parameters) for each in self.members)
        return torch.stack([self.backend.values(each, self.inputs) for each in members], 1)

    def results(self, places: Tensor, parameters: Tensor) -> Tensor:
        return self.fitness.of_outputs(self.outputs(places, parameters))

    def _derivatives(self, places: Tensor, parameters: Tensor) -> Tensor:
        """(programs, 1 + parameters, members, rows)."""
        members = (each[places].at(parameters) for each in self.members)
        return torch.stack([self.backend.jacobian(each, self.inputs) for each in members], 2)

    def jacobian(self, places: Tensor, parameters: Tensor, results: Tensor) -> Tensor:
        if self.fitness.has_autograd:
            found = self._derivatives(places, parameters)
            if (slope := self.fitness.slope(found[:, 0])) is not None:
                return (found[:, 1:].flatten(2) @ slope.flatten(1)[..., None]).double()
        return super().jacobian(places, parameters, results)

    def nudged(
        self, places: Tensor, parameters: Tensor, owner: Tensor, number: Tensor, steps: Tensor
    ) -> Tensor:
        found = self._derivatives(places, parameters)
        steps = steps.to(found.dtype)[..., None]
        return self.fitness.of_outputs(found[owner, 0].addcmul_(found[owner, 1 + number], steps))


class OfSteps(FitnessObjective):
    """For a fitness that calls a `Policy` at each step."""

    def results(self, places: Tensor, parameters: Tensor) -> Tensor:
        members = [each[places].at(parameters) for each in self.members]
        return self.fitness.of_batch(
            Policy(members, self.fitness.is_team, self.backend), len(places)
        )


class OfIndividuals(FitnessObjective):
    """For a fitness that takes one formula at a time."""

    def results(self, places: Tensor, parameters: Tensor) -> Tensor:
        own = self.programs[places]
        own = own.with_constants(write_back(own, self.tuned[places], parameters))
        return torch.cat(
            [self.fitness.of_one(self.architecture.present(e)) for e in own.expressions()]
        )
