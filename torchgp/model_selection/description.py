"""The description length of formulas and their errors: a quick estimate, and the full one."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, FIXED
from torchgp.engine.data import Data
from torchgp.engine.grammar import CONSTANT_NATS, FIXED_NATS
from torchgp.engine.population import Population
from torchgp.model_selection import prior
from torchgp.model_selection.drift import Drift
from torchgp.model_selection.likelihood import error_nats
from torchgp.model_selection.probes import Probes, is_wave
from torchgp.problems.classification import ClassScorer
from torchgp.problems.rows import RowScorer
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import host

#: Where more than this share of the variance stays unexplained, the data counts as noisy.
NOISY = 3e-3
#: Outliers pull a robust fit off by about this share of the values, or of Huber's delta.
RESOLUTION, HUBER_BIAS = 1e-5, 0.25
LEAST_LEVELS = 20  # a target with fewer steps in its range is a count or a code, and not rounded


@dataclass(frozen=True)
class Description:
    """The quick estimate, from a formula's nodes and its loss. Every constant has one price.

    It steers the search, and decides among exact fits and under a custom fitness.
    """

    scorer: Scorer
    data: Data
    level: float  # the loss at which constants are priced
    floor: float  # losses below it count as equal
    ceiling: float = math.inf  # the highest loss that is allowed

    #: Whether a constant is rounded only where the data's digits single out the round number.
    keeps_fitted = False

    @cached_property
    def constant_nats(self) -> float:
        """The nats that state a constant as finely as the data can tell it."""
        scorer, rows = self.scorer, self.scorer.observations(self.data)
        groups = scorer.groups_in(self.data)
        if isinstance(scorer, ClassScorer):
            return 0.5 * math.log(rows / groups)
        unexplained = max(scorer.unexplained(max(self.level, scorer.least_loss)), 1e-300)
        return 1.5 + 0.5 * math.log(rows / groups / unexplained)

    def formula_nats(self, programs: Population) -> Tensor:
        """(programs,): those of the formulas alone, with every round number at one price."""
        flat = CONSTANT_NATS * (programs.codes == CONSTANT).sum(1)
        constants = self.scorer.parameters(programs, self.data) * self.constant_nats
        return self.scorer.grammar.nats(programs) - flat + constants

    def prior_nats(self, programs: Population) -> Tensor:
        """(programs,): the share of `nats` that is not for the errors."""
        flat = FIXED_NATS * (programs.codes == FIXED).sum(1)
        spelling = prior.round_number_nats(programs, self.constant_nats) - flat
        return self.formula_nats(programs) + spelling

    def estimate(self, programs: Population, loss: Tensor, data: Data | None = None) -> Tensor:
        """(programs,): the nats of each and of its `loss`, which may be on other `data`."""
        scorer, data = self.scorer, data or self.data
        count, loss = scorer.observations(data), loss.clamp(min=self.floor)
        if isinstance(scorer, ClassScorer):
            return self.formula_nats(programs) + scorer.repeats * count * loss
        bias = count / (count - scorer.parameters(programs, data)).clamp(min=0.5)
        each = loss.clamp(min=1e-300).log() / data.loss.degree + 0.5 * bias.log()
        return self.formula_nats(programs) + scorer.repeats * count * each

    def nats(self, programs: Population, loss: Tensor) -> Tensor:
        """(programs,): the description length by which formulas are picked."""
        nats = self.prior_nats(programs) + self.misfit(programs, loss)
        return nats.nan_to_num(torch.inf, torch.inf).where(loss <= self.ceiling, torch.inf)

    def misfit(self, programs: Population, loss: Tensor) -> Tensor:
        """(programs,): minus the log likelihood."""
        return self.estimate(programs, loss) - self.formula_nats(programs)


@dataclass(frozen=True)
class Evidence(Description):
    """The full description length: the one prior and the one likelihood."""

    scorer: RowScorer
    probes: Probes = field(kw_only=True)
    drifts: tuple[Drift, ...] = ()  # of each target, if any has one

    keeps_fitted = True

    def prior_nats(self, programs: Population) -> Tensor:
        return prior.nats(self.traits(programs))

    def traits(self, programs: Population) -> prior.Traits:
        """What each program pays for."""
        share = self.scorer.unexplained(self.level)
        levels = noisiness(share), self.constant_nats, share
        return prior.traits(programs, self.scorer, self.data, self.probes, *levels)

    def misfit(self, programs: Population, loss: Tensor) -> Tensor:
        scorer = self.scorer
        if not isinstance(scorer, TargetScorer):
            return scorer.repeats * len(self.data) * loss.clamp(min=self.floor)
        residuals, total = scorer.residuals(programs, self.data), np.zeros(len(programs))
        drifts = self.drifts or [Drift()] * len(residuals)
        for errors, floor, drift in zip(residuals, self._least_errors, drifts, strict=True):
            found = error_nats(drift.surprises(host(errors)), floor, self.data.loss.robust)[0]
            total += found.clip(min=errors.shape[1] * (math.log(floor) + 0.5))
        total *= 2 / self.data.loss.degree  # normal roots of absolute errors are Laplace's errors
        return loss.new_tensor(scorer.repeats * total).where(loss.isfinite(), torch.inf)

    def with_drift_of(self, program: Population) -> "Evidence":
        """With the drift that the errors of `program` show, if the rows are in their own order."""
        if not isinstance(self.scorer, TargetScorer) or len(self.data) < len(self.scorer.table):
            return self
        drifts = tuple(Drift.of(host(e[0])) for e in self.scorer.residuals(program, self.data))
        return replace(self, drifts=drifts) if any(map(any, drifts)) or self.drifts else self

    @cached_property
    def _least_errors(self) -> list[float]:
        """For each target, the error that no formula is rewarded for getting below."""
        scorer, found = self.scorer, []
        assert isinstance(scorer, TargetScorer)
        for rows, column, share, least in zip(
            scorer.by_target(self.data),
            scorer.columns,
            scorer.shares,
            scorer.least_losses,
            strict=True,
        ):
            y, loss, precision = rows.target, rows.loss, column.precision
            errors = precision.last_digit(y) / math.sqrt(12)
            errors *= precision.span >= LEAST_LEVELS * precision.step
            if loss.robust:
                errors = errors.clamp(min=RESOLUTION * float(y.abs().median()))
                errors = errors.clamp(min=HUBER_BIAS * loss.parameter * (loss.name == "huber"))
            losses = errors if loss.robust else loss(y + errors, y).nan_to_num(0.0, 0.0, 0.0)
            losses = losses if rows.weights is None else losses * rows.weights
            found.append(max(share * float(losses.mean()), least) ** 0.5)
        return found


def noisiness(unexplained: float) -> float:
    """From 0, where a formula explains all of the variance, to 1 where the data is noisy."""
    return min(unexplained / NOISY, 1) ** 2


def penalty(programs: Population, probes: Probes, unexplained: float, points: int) -> Tensor:
    """(programs,): the prior's dearest traits as a factor on each loss, for a search to rank by.

    Wildness is judged on so many `points`.
    """
    scorer, data = probes.scorer, probes.rows
    rows, (wild, erratic) = scorer.observations(data), probes.faults(programs, points)
    per_row = prior.PRICES.wild_near / rows + prior.WILD_NATS_PER_ROW * noisiness(unexplained)
    waves, too_fast = is_wave(programs).sum(1), probes.is_too_fast(programs, points // 4)
    nats = per_row * wild.double() + prior.ALIAS_NATS_PER_ROW * too_fast
    nats += prior.PRICES.waves * (1 - prior.BARE_DISCOUNT) / rows * waves
    saturated = scorer.parameters(programs, data) >= max(rows, 2)
    return (2 * nats).exp().masked_fill(erratic | saturated, torch.inf)
