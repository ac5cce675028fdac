"""The scorer of a user's fitness function."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.fitting.descent import without_residuals
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.language.losses import SQUARED
from torchgp.problems.calling import Fitness
from torchgp.problems.differences import FitnessObjective, OfOutputs
from torchgp.problems.scorer import DesiredValues, Refined, Scorer
from torchgp.settings import Settings

#: A fitness counts as this many observations at least, so that brevity mostly breaks ties.
LEAST_OBSERVATIONS = 200
#: A step costs a call for each constant, so refinement takes one step in this many: where the
#: fitness returns residuals, and where it is a simulator or a function of one individual.
RESIDUAL_SHARE, COSTLY_SHARE = 4, 10
ROUNDING_ERRORS = 256  # a loss within so many of them from the lowest is exact
_TRIALS = (5, 3)  # programs, in the calls that show what the fitness returns


class FitnessScorer(Scorer):
    """The fitness always sees every row. A sample's target is the number of each of its rows."""

    sampled = rows_apart = False

    def __init__(
        self,
        fitness: Fitness,
        kind: type[FitnessObjective],
        X: Tensor,
        grammar: Grammar,
        backend: Backend,
        settings: Settings,
    ) -> None:
        super().__init__(grammar, backend)
        self.fitness, self._kind = replace(fitness, check=lambda: self.check()), kind
        self._inputs = Data(X, device=grammar.device)
        for count in _TRIALS:
            self.loss(self.simplest()[[0] * count], self._inputs)
        shape, errors = self.fitness.shape, X.new_tensor([0.5, 1.0, 1.5])
        loss = resolve_loss(settings.loss, errors, settings.huber_delta, settings.quantile)
        if loss.domain is not None or (not shape and loss is not SQUARED):
            raise SettingsError(
                f'loss: "{loss.name}" does not apply to what the fitness "{fitness.name}" returns'
            )
        self.fitness.loss, self.lowest = (loss, 0.0) if shape else (None, fitness.lowest)
        rows = torch.arange(len(X), dtype=torch.float64, device=X.device)
        self.table = Data(X, rows, dtype=torch.float64, device=grammar.device, loss=loss)
        baseline = float(self.loss(self.simplest(), self.table))
        self.baseline = baseline if 0 < baseline < torch.inf else 1.0
        rounding = ROUNDING_ERRORS * self.fitness.precision
        self.least_loss = self.baseline * rounding ** (loss.degree if shape else 1)

    def objective(
        self, programs: Population, data: Data, tuned: Tensor | None = None
    ) -> FitnessObjective:
        return self._kind(
            self.fitness, programs, tuned, self.architecture, self._inputs, self.backend
        )

    def errors(self, programs: Population, data: Data) -> Tensor:
        objective = self.objective(programs, data)
        return objective.errors(objective.start)

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        share = COSTLY_SHARE if self._kind is not OfOutputs else RESIDUAL_SHARE
        if self.fitness.loss is None:
            optimiser = without_residuals if optimiser is levenberg_marquardt else optimiser
            share = 1 if self._kind is OfOutputs else share
        effort = replace(effort, iterations=-(effort.iterations // -share))
        return super().refine(programs, data, optimiser, effort)

    def information(
        self, programs: Population, data: Data, tuned: Tensor, fitted: Population
    ) -> Tensor | None:
        loss = self.fitness.loss
        return (
            super().information(programs, data, tuned, fitted) if loss and loss.quadratic else None
        )

    def observations(self, data: Data) -> int:
        return max(self.fitness.cases, len(self._inputs), LEAST_OBSERVATIONS)

    def desired(self, programs: Population, part: Tensor, data: Data) -> DesiredValues | None:
        objective, shape = self.objective(programs, data), self.fitness.shape
        if not isinstance(objective, OfOutputs) or self.architecture.is_template:
            return None
        every = torch.arange(len(programs), device=programs.device)
        outputs = objective.outputs(every, objective.start).nan_to_num(0.0, 0.0, 0.0)
        by_row = shape and shape[-1] == len(self._inputs)
        if (step := self._newton_step(outputs) if by_row else self._gradient_step(outputs)) is None:
            return None
        target = (outputs + step.nan_to_num(0.0, 0.0, 0.0))[
            every, part - self.architecture.subroutines
        ]
        return DesiredValues(programs, target[:, data.target.long()].double())

    def _newton_step(self, outputs: Tensor) -> Tensor:
        """The change in the outputs that removes each row's residuals, if rows are independent."""

        def residuals(values: Tensor) -> Tensor:  # (programs, rows, residuals)
            return self.fitness.of_outputs(values).unflatten(1, (-1, values.shape[2])).mT

        base, columns = residuals(outputs), []
        steps = self.fitness.precision**0.5 * (outputs.abs().mean(2, keepdim=True) + 1)
        for nudge in torch.eye(outputs.shape[1], dtype=outputs.dtype, device=outputs.device):
            step = steps * nudge[:, None]
            columns.append((residuals(outputs + step) - base) / step.sum(1, keepdim=True))
        jacobian = torch.stack(columns, 3).nan_to_num(0.0, 0.0, 0.0)
        normal = jacobian.mT @ jacobian
        ridge = (1e-12 * normal.diagonal(dim1=2, dim2=3) + 1e-300).diag_embed()
        return -torch.linalg.solve_ex(normal + ridge, jacobian.mT @ base[..., None])[0][..., 0].mT

    def _gradient_step(self, outputs: Tensor) -> Tensor | None:
        """The step that would reach the lowest loss if the fitness were a sum of squares."""
        if (slope := self.fitness.slope(outputs)) is None:
            return None
        height = self.fitness.of_outputs(outputs)[..., None]
        return -2 * height * slope / slope.square().sum((1, 2), keepdim=True)
