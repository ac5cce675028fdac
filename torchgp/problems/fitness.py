"""The scorer of a user's fitness function."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.fitting.descent import lbfgs
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.problems.differences import DifferenceObjective
from torchgp.problems.policy import Policy
from torchgp.problems.scorer import Demand, Refined, Scorer
from torchgp.settings import Settings

if TYPE_CHECKING:
    from torchgp.problems.custom import CustomProblem

#: A fitness counts as this many observations at least, so that brevity mostly breaks ties.
LEAST_OBSERVATIONS = 200
COSTLY_SHARE = 10  # a simulator or a function of one individual gets one step in this many
_CELLS = 1 << 22  # of outputs, in one call
_TRIAL = 5  # programs, in the call that shows what the fitness returns


class FitnessScorer(Scorer):
    """The fitness always sees every row. A sample's target is the number of each of its rows."""

    sampled = rows_apart = False

    def __init__(
        self, problem: "CustomProblem", grammar: Grammar, backend: Backend, settings: Settings
    ) -> None:
        super().__init__(grammar, backend)
        self.problem, self.lowest, X = problem, problem.lowest, problem.X
        self.name = getattr(problem.fitness, "__name__", type(problem.fitness).__name__)
        self._inputs = Data(X, device=grammar.device)
        self._shape: torch.Size | None = None
        trial = self.simplest()[[0] * _TRIAL]
        self._loss, self._precision = None, torch.finfo(X.dtype).eps
        results = self.objective(trial, self._inputs).errors()
        self.cases, loss = (
            results.shape[1],
            resolve_loss(settings.loss, results[0] + 1, settings.huber_delta, settings.quantile),
        )
        if loss.domain is not None or (not self._shape and settings.loss != "squared"):
            raise SettingsError(
                f'loss: "{loss.name}" does not apply to what the fitness "{self.name}" returns'
            )
        self._loss, self.lowest = (loss, 0.0) if self._shape else (None, self.lowest)
        rows = torch.arange(len(X), dtype=torch.float64, device=X.device)
        self.table = Data(X, rows, dtype=torch.float64, device=grammar.device, loss=loss)
        baseline = float(self.loss(trial, self.table)[0])
        self.baseline = baseline if 0 < baseline < np.inf else 1.0
        self.least_loss = self.baseline * (64 * self._precision) ** (
            loss.degree if self._shape else 1
        )

    def objective(
        self, programs: Population, data: Data, tuned: Tensor | None = None
    ) -> DifferenceObjective:
        linked = link_outputs(programs, self.anatomy, tuned)
        marks = torch.zeros_like(programs.is_constant) if tuned is None else tuned

        def call(places: Tensor, parameters: Tensor) -> Tensor:
            self.check()
            if self.problem.mode == "individual":
                own = programs[places]
                own = own.with_constants(write_back(own, marks[places], parameters))
                return self._one_by_one(own)
            members = [each[places].at(parameters) for each in linked]
            if self.problem.mode == "steps":
                given: Any = Policy(members, self.problem.members is not None, self.backend)
            else:
                values = [self.backend.values(each, self._inputs) for each in members]
                given = self._shaped(torch.stack(values, 1))
            return self._checked(self._called(given), len(places))

        def results(places: Tensor, parameters: Tensor) -> Tensor:
            most = max(_CELLS // (len(self._inputs) * len(linked)), 1)
            calls = zip(places.split(most), parameters.split(most), strict=True)
            return torch.cat([call(*each) for each in calls]) if len(places) else empty

        cases = self._shape.numel() if self._shape else 1
        empty, start = programs.constants.new_empty(0, cases), linked[0].parameters
        return DifferenceObjective(
            results, start, marks.sum(1), cases, self._loss, self._precision, self.backend
        )

    def _shaped(self, outputs: Tensor) -> Tensor:
        outputs = outputs if self.problem.has_rows else outputs[..., 0]
        return outputs[:, 0] if self.problem.members is None else outputs

    def _called(self, given: Any) -> Any:
        # Outside inference mode, the user's function may keep tensors or use autograd.
        with torch.inference_mode(False), np.errstate(all="ignore"):
            return self.problem.fitness(given.clone() if isinstance(given, Tensor) else given)

    def _one_by_one(self, programs: Population) -> Tensor:
        results = []
        for individual in programs.expressions():
            self.check()
            result = self._called(self.anatomy.present(individual))
            results.append(self._checked(self._tensor(result)[None], 1))
        return torch.cat(results)

    def _tensor(self, result: Any) -> Tensor:
        try:
            tensor = torch.as_tensor(result if torch.is_tensor(result) else np.asarray(result))
        except (TypeError, ValueError):
            raise SettingsError(
                f'the fitness "{self.name}" must return numbers, not {type(result).__name__}'
            ) from None
        if tensor.is_floating_point():
            self._precision = max(self._precision, torch.finfo(tensor.dtype).eps)
        return tensor.detach().to(self.grammar.device, torch.float64)

    def _checked(self, result: Any, count: int) -> Tensor:
        """(programs, cases)."""
        tensor = self._tensor(result)
        self._shape = tensor.shape[1:] if self._shape is None else self._shape
        if tensor.shape != (count, *self._shape) or tensor.numel() == 0:
            raise SettingsError(
                f'the fitness "{self.name}" must return a loss for each program, or residuals of '
                f"one shape for each; for {count} it gave the shape {tuple(tensor.shape)}"
            )
        if self._shape:
            return tensor.flatten(1)
        if (below := tensor[(tensor < self.lowest) & tensor.isfinite()]).numel():
            raise SettingsError(
                f'the fitness "{self.name}" returned {float(below.min()):g}, but lowest is '
                f"{self.lowest:g}; pass the least loss that it can return as lowest"
            )
        return (tensor - self.lowest)[:, None]

    def errors(self, programs: Population, data: Data) -> Tensor:
        return self.objective(programs, data).errors()

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        if self._loss is None and optimiser is levenberg_marquardt:  # which needs residuals
            optimiser = lbfgs
        if self.problem.mode != "outputs":
            effort = replace(effort, iterations=-(effort.iterations // -COSTLY_SHARE))
        return super().refine(programs, data, optimiser, effort)

    def gram(self, programs: Population, data: Data) -> Tensor | None:
        return super().gram(programs, data) if self._loss else None

    def observations(self, data: Data) -> int:
        return max(self.cases, len(self._inputs), LEAST_OBSERVATIONS)

    def demand(self, programs: Population, part: int, data: Data) -> Demand | None:
        if not self.problem.has_rows or self.anatomy.is_template:
            return None
        linked = link_outputs(programs, self.anatomy)
        outputs = torch.stack([self.backend.values(each, self._inputs) for each in linked], 1)
        outputs, member = outputs.nan_to_num(0.0, 0.0, 0.0), part - self.anatomy.subroutines
        by_row = self._shape and self._shape[-1] == len(self._inputs)
        step = self._newton_step(outputs) if by_row else self._gradient_step(outputs)
        if step is None:
            return None
        target = (outputs + step.nan_to_num(0.0, 0.0, 0.0))[:, member]
        return Demand(programs, target[:, data.target.long()].double())

    def _newton_step(self, outputs: Tensor) -> Tensor:
        """The change in the outputs that removes each row's residuals, if rows are independent."""

        def residuals(values: Tensor) -> Tensor:
            found = self._checked(self._called(self._shaped(values)), len(values))
            return found.unflatten(1, (-1, values.shape[2])).mT  # (programs, rows, residuals)

        base, columns = residuals(outputs), []
        steps = self._precision**0.5 * (outputs.abs().mean(2, keepdim=True) + 1)
        for nudge in torch.eye(outputs.shape[1], dtype=outputs.dtype, device=outputs.device):
            step = steps * nudge[:, None]
            columns.append((residuals(outputs + step) - base) / step.sum(1, keepdim=True))
        jacobian = torch.stack(columns, 3).nan_to_num(0.0, 0.0, 0.0)
        normal = jacobian.mT @ jacobian
        ridge = (1e-12 * normal.diagonal(dim1=2, dim2=3) + 1e-300).diag_embed()
        return -torch.linalg.solve_ex(normal + ridge, jacobian.mT @ base[..., None])[0][..., 0].mT

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _gradient_step(self, outputs: Tensor) -> Tensor | None:
        """The step that would reach the lowest loss if the fitness were a sum of squares."""
        if self._shape or not self._differentiable:
            return None
        outputs = outputs.clone().requires_grad_()
        try:
            loss = self._called(self._shaped(outputs))
            (slope,) = torch.autograd.grad(loss.sum(), outputs)
        except (RuntimeError, TypeError):  # it ran without autograd, so autograd is what fails
            self._differentiable = False
            return None
        height = (loss.detach() - self.lowest)[:, None, None]
        return -2 * height * slope / slope.square().sum((1, 2), keepdim=True)

    _differentiable = True
