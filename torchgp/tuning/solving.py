"""From one start, or from many, to the best constants."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.errors import DataError, SettingsError
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.fitting.optimisers import leave_alone
from torchgp.tuning.forms import programs_of
from torchgp.tuning.gauss_newton import Linearisation, polished
from torchgp.tuning.naming import Unknowns
from torchgp.tuning.starts import draw_starts
from torchgp.tuning.structure import is_kinked
from torchgp.tuning.surface import LossSurface

POLISH_STEPS = 60
#: A race of starts: the steps of each heat, its rows, and the share of its entrants that go on.
HEATS = ((8, 1024, 1 / 4), (24, 1024, 1 / 8), (100, 16_384, 0))
LEAST_ENTRANTS = 16
RACE_TOLERANCE = 1e-7
TIE = 1e-5  # finishers whose losses differ by less than this share have found one optimum
TIMID = 1.0  # a first damping whose step does not leap onto a plateau
#: A fit has converged if less than this share of its loss is left to gain. The second is for kinks,
#: and for optimisers that use the gradient alone.
FINE, ROUGH = 1e-9, 1e-6


@dataclass(frozen=True)
class Solver:
    """Finds the best constants of one formula, from one start or many."""

    unknowns: Unknowns
    surface: LossSurface
    optimiser: Optimiser
    effort: Effort
    #: Of each race, among which may be other fits that are as good as the best.
    finalists: list[Tensor] = field(default_factory=list)

    def on(self, data: Data) -> Self:
        """The same problem with other weights, or another loss."""
        return replace(self, surface=self.surface.on(data))

    def predictions(self, point: Tensor) -> Tensor:
        """(rows,)."""
        return self.surface.values(point, self.surface.data)

    def with_columns(self, own: list[int], points: Tensor) -> LossSurface:
        """The surface on which the parameters `own` are added to those of each row's `points`."""
        surface, names = self.surface, {i: self.unknowns.free[i] for i in own}
        program, slots = programs_of([self.unknowns.form.with_variables(names, offsets=True)])
        data = surface.data.changed(X=torch.cat([surface.data.X.double(), points[:, own]], 1))
        if (bounds := surface.bounds) is not None:
            bounds = (bounds[0].clone(), bounds[1].clone())
            bounds[0][own], bounds[1][own] = -torch.inf, torch.inf
        return replace(surface, program=program, slots=slots, data=data, bounds=bounds)

    @property
    def is_lm(self) -> bool:
        """Whether the optimiser is Levenberg-Marquardt."""
        return self.optimiser is levenberg_marquardt and self.effort.iterations > 0

    def solve(self, starts: int, seed: int) -> Linearisation:
        """A start that was given is the first, and another must do clearly better."""
        given, best = self._tensor(self.unknowns.start), None
        if self.starts_at(given, starts):
            best, starts = self.local(given), starts - 1
        if starts:
            rival = self.local(self.race(starts, seed))
            best = rival if best is None or rival.beats(best) else best
        assert best is not None
        return best

    def starts_at(self, given: Tensor, starts: int) -> bool:
        """Whether the `given` start is whole and has a loss. Only a refit can do without that."""
        if given.isnan().any():
            return False
        if not (defined := bool(self.surface.loss(given[None]).isfinite())) and (
            starts == 1 or not self.unknowns.refit
        ):
            raise self._undefined_at(given)
        return defined

    def local(self, start: Tensor) -> Linearisation:
        """A descent that gets stuck is tried again: more timidly, and by variable projection."""
        found, surface = self._settled(start[None]), self.surface
        if not self.is_lm or (self.converged(found) and not found.redundant):
            return found
        timid = surface.descend(start[None], self.optimiser, replace(self.effort, damping=TIMID))
        points = torch.stack([found.point, timid[0], start])
        points = torch.cat([timid, surface.descend(points, self.optimiser, self.effort, True)])
        for point in points[surface.loss(points).isfinite()]:
            rival = self._settled(point[None])
            found = rival if rival.beats(found) else found
        return found

    def _settled(self, start: Tensor) -> Linearisation:
        (point,) = self.surface.descend(start, self.optimiser, self.effort)
        steps = min(POLISH_STEPS, self.effort.iterations) if self.is_lm else 0
        return polished(self.surface, point, steps)

    def converged(self, found: Linearisation) -> bool:
        """Whether a further step promises next to nothing."""
        if found.loss <= found.rounding:
            return True
        kinked, robust = is_kinked(self.unknowns.form), self.surface.data.loss.robust
        if kinked or robust:  # the slope need not vanish at a kink, so no step may help
            effort, point = replace(self.effort, iterations=POLISH_STEPS), found.point[None]
            further = self.surface.descend(point, levenberg_marquardt, effort)
            before, after = self.surface.loss(torch.cat([point, further])).tolist()
            if after < (1 - ROUGH) * before:
                return False
        share = ROUGH**0.5 if robust else FINE if self.is_lm else ROUGH
        level = found.promise <= share * found.loss + found.rounding
        # A rate that has run off to where it does nothing is on a plateau, not at an optimum.
        return kinked or (level and set(found.idle) <= set(self.surface.linear))

    def race(self, count: int, seed: int) -> Tensor:
        """The winner among `count` random starts. All descend at once, and the worst drop out."""
        table, rng = self.surface.data, np.random.default_rng(seed)
        surface = self.surface.on(table.sampled(HEATS[0][1]))
        points = self._tensor(draw_starts(self.unknowns, surface.data, count, rng))
        self.require_defined(surface, points)
        solved = surface.projected(points).solved(points)
        points = solved.where((surface.loss(solved) < surface.loss(points))[:, None], points)
        for steps, rows, share in HEATS:
            surface = self.surface.on(table.sampled(rows))
            steps = min(steps, self.effort.iterations) * (self.optimiser is not leave_alone)
            effort = replace(self.effort, iterations=steps, tolerance=RACE_TOLERANCE)
            moved = surface.descend(points, self.optimiser, effort, project=self.is_lm)
            if self.is_lm and not table.loss.quadratic:  # outliers may mislead the projection
                moved = torch.cat([moved, surface.descend(points, self.optimiser, effort)])
            order = surface.loss(moved).argsort(stable=True)
            points = moved[order[: max(round(share * len(points)), LEAST_ENTRANTS)]]
        if not (loss := self.surface.loss(points)).isfinite().any():
            raise DataError(NO_START)
        self.finalists.append(points)
        return points[self.preferred(points, loss)]

    def preferred(self, points: Tensor, loss: Tensor) -> Tensor:
        """The place of the best of `points` (..., points, parameters).

        Of solutions that mirror each other, it is the nearest to the starts that were given, or the
        one with the fewest negative constants.
        """
        given = self._tensor(self.unknowns.start)
        tied = loss <= (1 + TIE) * loss.amin(-1, keepdim=True)
        distance = ((points - given).abs() / (points.abs() + given.abs())).nansum(-1)
        score = (distance + 1e-3 * (points < 0).sum(-1)).round(decimals=4)
        return score.masked_fill(~tied, torch.inf).argmin(-1)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self.surface.program.device)

    def require_defined(self, surface: LossSurface, points: Tensor) -> None:
        """Raises an error unless some of the random `points` give a loss."""
        defined, given = surface.loss(points).isfinite(), ~np.isnan(self.unknowns.start)
        if given.any() and not given.all() and not defined[: -(len(points) // -2)].any():
            raise self._undefined_at(points[0])
        if not defined.any() and not given.all():
            raise DataError(NO_START)

    def _undefined_at(self, point: Tensor) -> SettingsError:
        data = self.surface.data
        values = self.surface.values(point, data)
        losses = data.loss(values, data.target.to(values))
        row = int(losses.nan_to_num(torch.inf, torch.inf).argmax())
        pairs = zip(self.unknowns.free, self.unknowns.start, strict=True)
        start = ", ".join(f"{name}={value:g}" for name, value in pairs if not np.isnan(value))
        formula = self.unknowns.form.expression
        inputs = ", ".join(
            f"{formula.variables[i]}={float(data.X[row, i]):g}" for i in formula.used_columns
        )
        what = f'the loss "{data.loss.name}"' if values[row].isfinite() else "the formula"
        remedy = "give starts above 1" if self.unknowns.refit else "give another start, or none"
        return SettingsError(
            f"{what} is undefined at the start {start}: where {inputs}, the formula gives "
            f"{float(values[row]):g}; {remedy}"
        )


NO_START = (
    "the formula or its loss is undefined on some row at every start that was tried; give a start "
    "or bounds, or drop the rows on which it has no value"
)
