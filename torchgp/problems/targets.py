"""The scorer of a regression: one formula for each column of the target."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.fitting.refinement import row_losses
from torchgp.language.front import Member
from torchgp.language.losses import LOSSES, SQUARED
from torchgp.language.operators import BOOLEAN
from torchgp.problems.column import Column
from torchgp.problems.groups import GroupScorer
from torchgp.problems.rows import INSPECTED_ROWS, RowScorer, Subproblem, square_near
from torchgp.problems.scorer import TRUTH, DesiredValues, share_saved
from torchgp.problems.weighting import Weighting, host

#: Float32 serves weights within about this factor of 1.
_SINGLE_WEIGHTS = 1e10
#: The weight of each row, and the factor that makes it an inverse variance.
Variances = tuple[Tensor | None, float]


class TargetScorer(RowScorer):
    """In a team, each target's loss counts as a share of its own baseline, whatever its units.

    The data that it is given never holds the learnt noise. Its subproblems do.
    """

    #: For each target, once noise is learnt; with the formula whose predictions they weigh by.
    weightings: tuple[Weighting, ...] = ()
    anchor: Population | None = None

    def __init__(
        self, table: Data, grammar: Grammar, backend: Backend, variances: Variances | None
    ) -> None:
        super().__init__(table, grammar, backend)
        self.variances = variances
        self.repeats = TRUTH if self.architecture.parts[-1].call.gives == BOOLEAN else 1
        self.columns = [Column(table.changed(y=y), backend) for y in self.targets(table)]
        self._set_levels([(c.centre, c.baseline, c.least_loss) for c in self.columns])
        self._unweighted: Self | None = None

    def _set_levels(self, levels: Sequence[tuple[float, float, float]]) -> None:
        """From each target's best constant, the loss of that, and the loss of its rounding."""
        self.centres, baselines, least = zip(*levels, strict=True)
        count = len(levels)
        self.shares = [1 / (count * (each or 1)) for each in baselines] if count > 1 else [1.0]
        self.least_losses = [share * each for share, each in zip(self.shares, least, strict=True)]
        self.baseline = float(np.dot(self.shares, baselines))
        self.least_loss = sum(self.least_losses)

    @property
    def plain(self) -> Self:
        """The scorer before any noise was learnt."""
        return self._unweighted or self

    def under(self, weightings: Sequence[Weighting], anchor: Population) -> Self:
        """This problem with each target weighted so, by the predictions of `anchor`."""
        plain = self.plain
        scorer = copy(plain)
        scorer._unweighted = plain
        scorer.forget_samples()
        scorer.weightings, scorer.anchor = tuple(weightings), anchor
        scorer.check = lambda: plain.check()
        if scorer.is_weighted:
            subproblems = scorer.by_target(self.table.sampled(INSPECTED_ROWS))
            scorer._set_levels(list(map(_levels, weightings, subproblems, self.columns)))
            weights = torch.cat([each.weights for each in subproblems if each.weights is not None])
            ends = float(weights.max()), 1 / max(float(weights.median()), 1e-300)
            scorer.suits_float32 = plain.suits_float32 and max(ends) < _SINGLE_WEIGHTS
        return scorer

    def with_gross_errors_alone(self) -> Self:
        """The same rows set aside, and the others weighted alike, as suits a fit with no noise."""
        assert self.anchor is not None
        even = [replace(w, evenly=True, in_logarithms=False, unit=1.0) for w in self.weightings]
        return self.under(even, self.anchor)

    @property
    def is_weighted(self) -> bool:
        return not all(each.is_plain for each in self.weightings)

    def anchors(self, programs: Population) -> list[Population]:
        """For each program, what `predictions` needs to give its values on any rows."""
        return [programs[place] for place in range(len(programs))]

    def predictions(self, anchors: Sequence[Population], data: Data) -> Tensor:
        """(anchors, targets, rows), in float64."""
        inputs = Data(data.X, dtype=torch.float64, device=data.device)
        return self.outputs(Population.stack(anchors), inputs)

    def by_target(self, data: Data) -> list[Data]:
        """`data` for each target alone, with the weights and the loss that its noise asks for."""
        columns = [data.changed(y=y) for y in self.targets(data)]
        if self.anchor is None or not self.is_weighted:
            return columns
        values = host(self.predictions([self.anchor], data)[0])
        return list(map(Weighting.applied, self.weightings, columns, values))

    def set_aside(self, data: Data) -> Tensor:
        """(rows,): those with a gross error in any target."""
        marks = torch.zeros(len(data), dtype=torch.bool, device="cpu")
        if self.anchor is not None and any(each.limit < math.inf for each in self.weightings):
            values = host(self.predictions([self.anchor], data)[0])
            for weighting, y, own in zip(self.weightings, self.targets(data), values, strict=True):
                marks |= torch.from_numpy(weighting.sets_aside(data.changed(y=y), own))
        return marks.to(data.X.device)

    def divide(self, data: Data) -> list[Subproblem]:
        if data.weights is not None and data.weights.ndim == 2:  # each target has its own
            pairs = zip(self.targets(data), data.weights.T, strict=True)
            return [Subproblem(slice(None), data.changed(y=y, weights=w)) for y, w in pairs]
        columns = self.by_target(data)
        if len(columns) > 1:
            columns = list(map(_scaled, columns, self.shares))
        return [Subproblem(slice(None), each) for each in columns]

    def constants(self) -> list[float]:
        ones = super().constants()
        return (
            ones if self.architecture.is_template else [*ones[: -len(self.centres)], *self.centres]
        )

    def desired(self, programs: Population, part: Tensor, data: Data) -> DesiredValues:
        if not self.architecture.is_plain:
            return super().desired(programs, part, data)
        return self._desired_at_root(programs, self.subproblems(data)[0].data)

    def _desired_at_root(self, programs: Population, data: Data) -> DesiredValues:
        target = data.target.expand(len(programs), -1)
        if data.loss is SQUARED or data.loss.nearly_quadratic:
            weights = data.as_squares.weights
            return DesiredValues(
                programs, target, None if weights is None else weights.expand_as(target)
            )
        values = self.outputs(programs, data)[:, 0].double()
        residual, weights = square_near(values.where(values.isfinite(), self.centres[0]), data)
        return DesiredValues(
            programs, (values + residual).where((values + residual).isfinite(), target), weights
        )

    def clues(self, leader: Population, data: Data) -> Tensor:
        targets = self.targets(data)
        return torch.cat([targets, targets - self.outputs(leader, data)[0]])

    def observations(self, data: Data) -> int:
        return len(data) * len(self.columns)

    def residuals(self, programs: Population, data: Data) -> list[Tensor]:
        """For each target, the signed root of each loss (programs, rows not set aside)."""
        found = []
        values = self.fitted_values(programs, data).unbind(1)
        for own, (_, rows) in zip(values, self.subproblems(data), strict=True):
            if rows.loss.name == "huber":  # whose errors are not all of one degree
                rows = rows.changed(loss=LOSSES["absolute"])
            sizes = row_losses(own, rows).sqrt()
            errors = sizes.copysign(rows.target.to(own.device) - own)
            found.append(errors if rows.weights is None else errors[:, rows.weights > 0])
        return found

    def information(
        self, programs: Population, data: Data, tuned: Tensor, fitted: Population
    ) -> Tensor:
        grams, robust = [], data.loss.robust
        # The curvature at a kink says nothing, but the typical error does.
        found = self.grams(programs, data.changed(loss=SQUARED) if robust else data, tuned)
        for place, gram in enumerate(found):
            if robust:
                variance = 4 * self.residuals(fitted, data)[place].abs().median(1).values ** 4
            else:
                variance = self.mean_loss(fitted, data, place, gram)
            least = self.least_losses[place] ** (2 / data.loss.degree)
            grams.append(gram[:, 1:, 1:] / variance.clamp(min=least)[:, None, None])
        return torch.stack(grams).sum(0)

    def mean_loss(self, programs: Population, data: Data, target: int, gram: Tensor) -> Tensor:
        """(programs,): that of one `target`, whose normal equations are `gram`."""
        return gram[:, 0, 0] / len(data)

    def explained(self, programs: Population, loss: Tensor, data: Data) -> Tensor:
        """R², averaged over the targets. It leaves out the rows that are set aside."""
        if data.loss is SQUARED and not self.is_weighted:
            return share_saved(loss, self.baseline)
        return self._r2_by_target(programs, data).mean(1)

    def _r2_by_target(self, programs: Population, data: Data) -> Tensor:
        """(programs, targets)."""
        kept, variances = self._without_gross_errors(data)
        errors = self.squared_errors(programs, data, kept.weights)
        return torch.stack(list(map(share_saved, errors, variances)), 1)

    def _without_gross_errors(self, data: Data) -> tuple[Data, list[float]]:
        """`data` with no weight on them, and the variance of each target."""
        if not (gross := self.set_aside(data)).any():
            return data, [column.variance for column in self.columns]
        kept = (~gross).double()
        data = data.changed(weights=kept if data.weights is None else kept * data.weights)
        return data, [Column(data.changed(y=y), self.backend).variance for y in self.targets(data)]

    def squared_errors(
        self, programs: Population, data: Data, weights: Tensor | None
    ) -> list[Tensor]:
        """For each target, the mean (programs,) under `weights`."""
        rows = (data.changed(y=y, weights=weights, loss=SQUARED) for y in self.targets(data))
        return list(map(self.backend.loss, self.linked_outputs(programs), rows))

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        members = super().members(programs, loss, data)
        if self.table.weights is not None:
            members = [replace(member, weighted=True) for member in members]
        if len(self.columns) > 1:
            pairs = zip(members, self._r2_by_target(programs, data).tolist(), strict=True)
            members = [replace(member, r2_by_target=tuple(r2)) for member, r2 in pairs]
        if self.variances is None or data is not self.table:
            return members
        weights, precision = self.variances
        squares = sum(self.squared_errors(programs, data, weights)) * precision
        freedom = self.observations(data) - self.parameters(programs, data)
        chi2 = squares * len(data) / freedom.clamp(min=1)
        return [replace(m, reduced_chi2=c) for m, c in zip(members, chi2.tolist(), strict=True)]

    def loss_of(self, predictions: Tensor, data: Data) -> float:
        total = 0.0
        for own, rows, share in zip(predictions, self.by_target(data), self.shares, strict=True):
            total += share * float(row_losses(own[None], rows).mean())
        return total


class GroupedTargetScorer(GroupScorer, TargetScorer):
    """A regression with constants for each group."""

    def mean_loss(self, programs: Population, data: Data, target: int, gram: Tensor) -> Tensor:
        values = self.fitted_values(programs, data)[:, target]
        return row_losses(values, self.subproblems(data)[target].data).mean(1)

    def squared_errors(
        self, programs: Population, data: Data, weights: Tensor | None
    ) -> list[Tensor]:
        squares = (self.fitted_values(programs, data) - self.targets(data)).square()
        means = squares.mean(2) if weights is None else squares @ (weights / weights.sum()).double()
        return list(means.T)


def _scaled(data: Data, factor: float) -> Data:
    ones = torch.ones_like(data.target, dtype=torch.float64)
    return data.changed(weights=factor * (ones if data.weights is None else data.weights))


def _levels(weighting: Weighting, data: Data, column: Column) -> tuple[float, float, float]:
    """The best constant for the weighted `data`, its loss, and that of the target's rounding."""
    if weighting.is_plain:
        return column.centre, column.baseline, column.least_loss
    assert data.weights is not None and data.as_squares.weights is not None
    noise = replace(weighting.noise, logarithmic=data.loss.nearly_quadratic)
    y, weights = noise.transformed(host(data.target)), host(data.weights)
    middle = np.average(y, weights=weights)
    rounding = data.as_squares.weights * column.precision.error(data.target.double()).square()
    return (
        float(noise.restored(np.array(middle))),
        float(np.mean(weights * (y - middle) ** 2)),
        max(float(rounding.median()), 1e-300),
    )
