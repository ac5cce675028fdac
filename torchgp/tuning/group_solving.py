"""The best constants for each group of rows, and those that all groups share.

Groups are alike, so the constants of a few are good starts for the others. Random starts are spent
on those few, and then on the groups that fit worst.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.errors import DataError
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.fitting.optimisers import leave_alone
from torchgp.tuning.group_surface import GroupSurface
from torchgp.tuning.solving import NO_START, POLISH_STEPS, RACE_TOLERANCE, Solver
from torchgp.tuning.starts import draw_starts
from torchgp.tuning.surface import THRESHOLD_ROUNDS
from torchgp.tuning.symmetry import Symmetries

FEW_GROUPS = 32  # up to so many, each group gets random starts
PILOTS, PILOT_ROWS = 6, 96  # of more, at least so many groups with so many rows in all go first
FULL_RACES = 8  # groups that get all the starts; more share them out
LEAST_SHARE = 16  # of a table with many groups, a group gets one start in so many
#: As in a plain race: the steps of each heat, each group's rows, and the share that goes on.
HEATS = ((6, 256, 1 / 4), (12, 256, 1 / 8), (30, 4096, 0))
FINALISTS = 4
FIRST_STEPS, SETTLED = 20, 1e-12  # after so many, a step promises at most this share of a loss
SHARED_TRIALS, POOL = 24, 16  # values tried for the shared constants; fits that others start from
SUSPECT = 4.0  # times the usual misfit, from which a group gets random starts in any case
GAIN = 1e-3  # the share of its loss that a group must gain from them to count as improved
DECISIVE = 16.0  # chi-squared
CELLS = 1 << 16  # groups times starts, in one batch
EXACT = 1e-24  # a loss below this share of a zero's is rounding


class GroupFit(NamedTuple):
    """Constants for each group."""

    point: Tensor  # (groups, parameters)
    losses: Tensor  # (groups,)

    def beats(self, other: "GroupFit") -> bool:
        """Whether its loss is clearly lower."""
        return bool(self.losses.sum() < (1 - RACE_TOLERANCE) * other.losses.sum())


@dataclass(frozen=True)
class GroupSolver:
    """As `Solver`, with constants for each group but for those marked `shared`."""

    plain: Solver
    surface: GroupSurface
    shared: Tensor  # (parameters,)
    #: By group, the finalists of its last race, among which may be other fits that are as good.
    finalists: dict[int, Tensor] = field(default_factory=dict)
    #: A fit with like terms in another order, which is better but not decisively so.
    reordered: list[Tensor] = field(default_factory=list)

    def on(self, data: Data) -> Self:
        """The same problem with other weights, or another loss."""
        return replace(self, plain=self.plain.on(data), surface=self.surface.on(data))

    def predictions(self, point: Tensor) -> Tensor:
        """(rows,)."""
        return self.surface.values(point)

    def solve(self, starts: int, seed: int) -> GroupFit:
        """A start that was given is the first, and another must do clearly better."""
        given, count = torch.from_numpy(self.plain.unknowns.start), self.surface.count
        rng, best = np.random.default_rng(seed), None
        if self.plain.starts_at(given, starts):
            best = self.local(given.repeat(count, 1))
            if starts == 1:
                return best
        if best is None or (count <= FEW_GROUPS and self.shared.any()):
            rivals = [self.local(each) for each in self._from_pilots(starts, rng)]
            best = best or rivals.pop(0)
            for rival in (each for each in rivals if each.beats(best)):
                if best.losses.sum() - rival.losses.sum() > self._margin(best):
                    best = rival
                else:
                    self.reordered[:] = [rival.point[0]]
        for _ in range(THRESHOLD_ROUNDS):
            if (points := self._mended(best, starts, rng)) is None:
                break
            best = self.local(points)
            if not self.shared.any():
                break
        if not best.losses.isfinite().all():
            raise DataError(NO_START)
        return best

    def _symmetries(self, surface: GroupSurface, points: Tensor) -> Symmetries:
        """Those that the formula would have if nothing were shared."""
        unknowns = self.plain.unknowns
        return Symmetries(surface, unknowns.form, unknowns.free, points, self.shared & False)

    def _margin(self, fit: GroupFit) -> float:
        """The loss that another fit must save. Which of two like terms has the shared constants is
        a part of the model, so that only strong evidence changes it.
        """
        if not (
            self.shared.any()
            and self._symmetries(self.surface, fit.point).is_broken_by(self.shared)
        ):
            return 0.0
        freedom = len(self.surface.group) - self.surface.count * int((~self.shared).sum())
        return DECISIVE * float(fit.losses.nan_to_num(0.0, 0.0).sum()) / max(freedom, 2 * DECISIVE)

    def local(self, start: Tensor) -> GroupFit:
        """The end of a descent from `start` (groups, parameters), and of moving thresholds."""
        plain, surface, points = self.plain, self.surface, start[:, None]
        moves = plain.effort.iterations > 0 and plain.optimiser is not leave_alone
        if plain.is_lm:
            points = surface.solved(points, ~self.shared)
        for _ in range(THRESHOLD_ROUNDS * moves):
            if self.shared.any():
                points = surface.joined(points, self.shared, plain.optimiser, plain.effort)
            points = self._each_alone(points)
            if (moved := self._scanned(points[:, 0])).equal(points[:, 0]):
                break
            points = moved[:, None]
        return GroupFit(points[:, 0], surface.loss(points)[:, 0])

    def _each_alone(self, points: Tensor) -> Tensor:
        """The groups that have not settled after a few steps go on without the others."""
        surface, own, effort = self.surface, ~self.shared, self.plain.effort
        if not (self.plain.is_lm or self.shared.any()):
            return surface.descend(points, own, self.plain.optimiser, effort)
        brief = Effort(min(effort.iterations, FIRST_STEPS), tolerance=SETTLED / 10)
        points = surface.descend(points, own, levenberg_marquardt, brief)
        going = surface.unsettled(points, own, SETTLED).nonzero()[:, 0]
        if len(going) and effort.iterations > FIRST_STEPS:
            some, rest = (
                surface.of(going),
                replace(effort, iterations=effort.iterations - FIRST_STEPS),
            )
            projected = some.descend(points[going], own, levenberg_marquardt, brief, project=True)
            better = some.loss(projected) < some.loss(points[going])
            start = projected.where(better[..., None], points[going])
            points[going] = some.descend(start, own, levenberg_marquardt, rest)
        return points

    def further(self, fit: GroupFit) -> GroupFit:
        """After some steps of Levenberg-Marquardt, whatever the optimiser."""
        effort = replace(self.plain.effort, iterations=POLISH_STEPS)
        plain = replace(self.plain, optimiser=levenberg_marquardt, effort=effort)
        return replace(self, plain=plain).local(fit.point)

    def _scanned(self, points: Tensor) -> Tensor:
        """With the best place for each threshold."""
        plain, own = self.surface.plain, (~self.shared).nonzero()[:, 0].tolist()
        if mine := [each for each in plain.thresholds if each[1] in own]:
            pairs = zip(self.surface.rows.parts, points, strict=True)
            points = torch.cat([plain.on(rows).scanned(at[None], mine) for rows, at in pairs])
        if len(mine) < len(plain.thresholds):
            whole = self.plain.with_columns(own, points[self.surface.group])
            common = [each for each in whole.thresholds if each[1] not in own]
            moved = whole.scanned(points[:1] * self.shared, common)
            points = moved.where(self.shared, points)
        return points

    def _from_pilots(self, starts: int, rng: np.random.Generator) -> list[Tensor]:
        """Starts (groups, parameters): for each group, the best of the fits of a few.

        If sharing parts two like terms, the first start has them in their usual order.
        """
        surface, groups = self.surface, torch.arange(self.surface.count)
        if len(groups) > FEW_GROUPS:
            groups = torch.from_numpy(rng.permutation(len(groups)))
            enough = int((surface.sizes[groups].cumsum(0) < PILOT_ROWS).sum()) + 1
            groups = groups[: min(max(enough, PILOTS), FEW_GROUPS)]
        pilots, every = surface.of(groups), torch.ones_like(self.shared)
        draws = self._draws(pilots, self._entrants(starts), rng)
        self.plain.require_defined(pilots.plain, draws)
        finalists = self._race(pilots, draws.expand(len(groups), -1, -1), every)
        pool = self._winners(pilots, finalists)
        pools = [pool]
        if self.shared.any():
            pilots, symmetries = pilots.sampled(HEATS[0][1]), self._symmetries(pilots, pool)
            pool = symmetries.ordered(self.plain.unknowns.start)
            pools = [self._shared_by_all(pilots, finalists, pool, draws)]
            if symmetries.is_broken_by(self.shared):
                middle = pool.median(0).values.where(self.shared, pool)
                pools.insert(0, replace(self, surface=pilots).local(middle).point)
        if len(groups) == surface.count and self.shared.any():
            return pools
        return [_best_of(surface.sampled(HEATS[0][1]), each[:POOL], ~self.shared) for each in pools]

    def _shared_by_all(
        self, pilots: GroupSurface, finalists: Tensor, pool: Tensor, draws: Tensor
    ) -> Tensor:
        """(pilots, parameters): their joint fit, from the best of many values of the shared."""
        ranked = finalists.transpose(0, 1).flatten(0, 1)[:SHARED_TRIALS]
        trials = torch.cat([pool.median(0).values[None], ranked, draws[: SHARED_TRIALS // 2]])
        starts = torch.cat([pool, ranked, draws[:FINALISTS]])
        tried = trials[:, None].where(self.shared, starts).flatten(0, 1)
        points = pilots.solved(tried.expand(pilots.count, -1, -1), ~self.shared)
        best = pilots.loss(points).unflatten(1, (len(trials), -1)).argmin(2)[..., None, None]
        points = points.unflatten(1, (len(trials), -1)).take_along_dim(best, 2)[:, :, 0]
        for steps, kept in ((4, FINALISTS), (20, FINALISTS)):
            steps = min(steps, self.plain.effort.iterations)
            effort = replace(self.plain.effort, iterations=steps, tolerance=RACE_TOLERANCE)
            optimiser = leave_alone if self.plain.optimiser is leave_alone else levenberg_marquardt
            points = pilots.joined(points, self.shared, optimiser, effort)
            points = points[:, pilots.loss(points).sum(0).argsort(stable=True)[:kept]]
        return points[:, self.plain.preferred(points[0], pilots.loss(points).sum(0))]

    def _mended(self, fit: GroupFit, starts: int, rng: np.random.Generator) -> Tensor | None:
        """The points after a race for each group that fits badly, or None if none has gained.

        It goes on to groups that fit less badly for as long as any gains.
        """
        surface, points, entrants = self.surface, fit.point.clone(), self._entrants(starts)
        if self.shared.all():
            return None
        misfit, floor = self._misfit(fit.losses)
        order = misfit.argsort(descending=True, stable=True)
        pool = points[order[len(order) // 2 :]]
        margin = self._margin(fit)
        pool = (points if len(order) <= POOL else pool[rng.permutation(len(pool))[:POOL]]).clone()
        size = FEW_GROUPS if len(order) <= FEW_GROUPS else max(int((misfit > SUSPECT).sum()), 2)
        order, gained = order[fit.losses[order] > floor[order]], False
        while len(order):
            size = min(size, max(CELLS // (entrants + len(pool)), 1))
            groups, order, size = order[:size], order[size:], 2 * size
            some = surface.of(groups)
            entered = points[0].where(
                self.shared, torch.cat([pool, self._draws(some, entrants, rng)])
            )
            finalists = self._race(some, entered.expand(len(groups), -1, -1), ~self.shared)
            self.finalists.update(zip(groups[:FEW_GROUPS].tolist(), finalists, strict=False))
            winners = self._winners(some, finalists)
            better = some.loss(winners[:, None])[:, 0] < (1 - GAIN) * fit.losses[groups] - margin
            points[groups[better]], gained = winners[better], gained or bool(better.any())
            if not better.any() and not (misfit[order[:1]] > SUSPECT).any():
                break
        return points if gained else None

    def _misfit(self, losses: Tensor) -> tuple[Tensor, Tensor]:
        """For each group, its loss over the usual one; and the loss that is mere rounding.

        The loss must be large both for a row and for the target's spread, since noise may be of
        one size or in proportion.
        """
        surface, data = self.surface, self.surface.plain.data
        y, sizes = data.target.double(), surface.sizes
        weights = 1.0 if data.weights is None else data.weights

        def summed(values: Tensor) -> Tensor:
            return y.new_zeros(surface.count).index_add_(0, surface.group, values)

        mean = (summed(y) / sizes)[surface.group]
        spread = summed(weights * data.loss(mean, y).nan_to_num(0.0, 0.0, 0.0))
        ratios = torch.stack([losses / sizes, losses / spread]).nan_to_num(0.0, torch.inf)
        usual = ratios.median(1, keepdim=True).values.clamp(1e-300, 1e300)
        return (ratios / usual).amin(0), EXACT ** (data.loss.degree / 2) * spread

    def _entrants(self, starts: int) -> int:
        """The random starts of one group."""
        count = self.surface.count
        share = LEAST_SHARE if count > FEW_GROUPS else max(count / FULL_RACES, 1)
        return max(round(starts / share), 1)

    def _draws(self, surface: GroupSurface, count: int, rng: np.random.Generator) -> Tensor:
        rows = surface.plain.data.sampled(HEATS[-1][1])
        return torch.from_numpy(draw_starts(self.plain.unknowns, rows, count, rng))

    def _race(self, surface: GroupSurface, points: Tensor, free: Tensor) -> Tensor:
        """(groups, finalists, parameters), best first. All descend at once, and the worst go."""
        plain = self.plain
        points = surface.sampled(HEATS[0][1]).solved(points, free)
        for steps, rows, share in HEATS:
            some = surface.sampled(rows)
            steps = min(steps, plain.effort.iterations) * (plain.optimiser is not leave_alone)
            effort = replace(plain.effort, iterations=steps, tolerance=RACE_TOLERANCE)
            moved = some.descend(points, free, plain.optimiser, effort, project=plain.is_lm)
            order = some.loss(moved).argsort(dim=1, stable=True)
            kept = order[:, : max(round(share * points.shape[1]), FINALISTS)]
            points = moved.take_along_dim(kept[..., None], 1)
        return points

    def _winners(self, surface: GroupSurface, finalists: Tensor) -> Tensor:
        places = self.plain.preferred(finalists, surface.loss(finalists))
        return finalists[torch.arange(len(finalists)), places]


def _best_of(surface: GroupSurface, pool: Tensor, free: Tensor) -> Tensor:
    """(groups, parameters): for each group the best of `pool`, with its own linear parameters."""
    points = surface.solved(pool.expand(surface.count, -1, -1), free)
    return points[torch.arange(surface.count), surface.loss(points).argmin(1)]
