"""The scorer of a regression: one formula for each column of the target."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.fitting.refinement import row_losses
from torchgp.language.front import Member
from torchgp.language.losses import SQUARED
from torchgp.language.operators import BOOLEAN
from torchgp.problems import exactness
from torchgp.problems.column import Column
from torchgp.problems.outliers import judge_outliers
from torchgp.problems.poles import stray_poles
from torchgp.problems.rows import RowScorer, Sheet, square_near
from torchgp.problems.scorer import Demand, Exact, Judgement, share_saved
from torchgp.problems.vicinity import Vicinity

#: A truth table has no noise to overfit, so each of its rows counts as this many.
TRUTH = 100
#: The weight of each row, and the factor that makes it an inverse variance.
Variances = tuple[Tensor | None, float]


class TargetScorer(RowScorer):
    """In a team, each target's loss counts as a share of its own baseline, whatever its units."""

    def __init__(
        self, table: Data, grammar: Grammar, backend: Backend, variances: Variances | None
    ) -> None:
        super().__init__(table, grammar, backend)
        self.variances = variances
        self.columns = [Column(table.changed(y=y), backend) for y in self.targets(table)]
        count = len(self.columns)
        self.shares = [1 / (count * (each.baseline or 1)) for each in self.columns]
        self.shares = self.shares if count > 1 else [1.0]
        pairs = list(zip(self.shares, self.columns, strict=True))
        self.baseline = sum(share * column.baseline for share, column in pairs)
        self.least_loss = sum(share * column.least_loss for share, column in pairs)

    def targets(self, data: Data) -> Tensor:
        """(targets, rows)."""
        return data.target[None] if data.target.ndim == 1 else data.target.T

    def divide(self, data: Data) -> list[Sheet]:
        if data.target.ndim == 1:
            return super().divide(data)
        weights = torch.ones_like(data.target[:, 0]) if data.weights is None else data.weights
        if weights.ndim == 1:
            weights = weights[:, None] * weights.new_tensor(self.shares, dtype=torch.float64)
        pairs = zip(data.target.T, weights.T, strict=True)
        return [Sheet(slice(None), data.changed(y=y, weights=w)) for y, w in pairs]

    def constants(self) -> list[float]:
        ones, centres = super().constants(), [column.centre for column in self.columns]
        return ones if self.anatomy.is_template else ones[: self.anatomy.subroutines] + centres

    def demand(self, programs: Population, part: Tensor, data: Data) -> Demand:
        if not self.anatomy.is_plain:
            return super().demand(programs, part, data)
        target = data.target.expand(len(programs), -1)
        if data.loss is SQUARED:
            return Demand(
                programs, target, None if data.weights is None else data.weights.expand_as(target)
            )
        values = self.outputs(programs, data)[:, 0].double()
        residual, weights = square_near(
            values.where(values.isfinite(), self.columns[0].centre), data
        )
        return Demand(
            programs, (values + residual).where((values + residual).isfinite(), target), weights
        )

    def clues(self, leader: Population, data: Data) -> Tensor:
        targets = self.targets(data)
        return torch.cat([targets, targets - self.outputs(leader, data)[0]])

    def vicinity(self, data: Data, rng: Generator) -> Vicinity:
        return Vicinity.of(data, *self.targets(data).aminmax(dim=1), self.outputs, rng)

    def observations(self, data: Data) -> int:
        return len(data) * len(self.columns)

    def error_nats(self, loss: Tensor, parameters: Tensor, data: Data, degree: float) -> Tensor:
        is_logic = self.anatomy.parts[-1].call.gives == BOOLEAN
        return super().error_nats(loss, parameters, data, degree) * (TRUTH if is_logic else 1)

    def judgement(self, leader: Population, data: Data) -> Judgement:
        if len(self.columns) > 1:
            return judge_outliers(self, leader, data, None)
        outliers = judge_outliers(self, leader, data, self.columns[0])

        def factor(programs: Population) -> Tensor:
            stray = stray_poles(self.linked_outputs(programs)[0], data, self.backend)
            return stray * outliers.factor(programs)

        return outliers._replace(factor=factor)

    def may_be_exact(self, loss: float) -> bool:
        return exactness.may_be_exact(loss, self)

    def exact(self, program: Population, data: Data) -> Exact | None:
        return exactness.exact_fit(program, self, self.columns, data)

    def explained(self, programs: Population, loss: Tensor, data: Data) -> Tensor:
        """R², averaged over the targets."""
        if data.loss is SQUARED:
            return share_saved(loss, self.baseline)
        errors = self.squared_errors(programs, data)
        pairs = zip(errors, self.columns, strict=True)
        return torch.stack([share_saved(each, column.variance) for each, column in pairs]).mean(0)

    def squared_errors(self, programs: Population, data: Data) -> list[Tensor]:
        """For each target, the weighted mean (programs,)."""
        pairs = zip(self.linked_outputs(programs), self.targets(data), strict=True)
        return [self.backend.loss(linked, data.changed(y=y, loss=SQUARED)) for linked, y in pairs]

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        members = super().members(programs, loss, data)
        if self.variances is None or data is not self.table:
            return members
        weights, precision = self.variances
        squares = sum(self.squared_errors(programs, data.changed(weights=weights))) * precision
        freedom = self.observations(data) - self.parameters(programs, data)
        chi2 = squares * len(data) / freedom.clamp(min=1)
        return [replace(m, reduced_chi2=c) for m, c in zip(members, chi2.tolist(), strict=True)]

    def loss_of(self, predictions: Tensor, data: Data) -> float:
        pairs = zip(predictions, self.divide(data), strict=True)
        return sum(float(row_losses(each[None], sheet.data).mean()) for each, sheet in pairs)
