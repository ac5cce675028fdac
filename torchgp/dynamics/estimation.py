"""Fits the constants and starting values of one given system, from many first guesses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from torchgp.dynamics.results import joins
from torchgp.dynamics.scatter import Scatter
from torchgp.dynamics.selection import PIECES, ROWS, SEGMENTS
from torchgp.dynamics.series import Series
from torchgp.dynamics.shooting import MOST_STEPS, MOTION, Equations, Segments, Shooting
from torchgp.dynamics.smoothing import Curves
from torchgp.errors import FormulaError
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.fitting.optimisers import optimise
from torchgp.language.noise import Floats
from torchgp.language.system import PRIME

#: How many guesses go on to each later stage, at most.
SURVIVORS, FINALISTS = 48, 6
BATCH_CELLS = 1 << 23  # of normal equations
REWEIGHINGS = 4


class Fits(NamedTuple):
    """Versions of the system."""

    constants: Floats  # (fits, constants)
    starts: Floats  # (fits, segments, states)
    squares: Floats  # (fits,)

    def best(self, count: int) -> "Fits":
        """Of those that can be integrated, and whose constants differ."""
        order = np.argsort(self.squares, kind="stable")[: 8 * count]
        constants = self.constants[order := order[np.isfinite(self.squares[order])]]
        same = np.isclose(constants[:, None], constants, 1e-3, 0).all(2)
        return Fits(*(each[order[~np.tril(same, -1).any(1)][:count]] for each in self))


@dataclass(frozen=True)
class Estimator:
    """`low` and `high` bound the constants, and then the states at each trajectory's first time.

    A starting value whose bounds are equal is held there.
    """

    equations: Equations  # of the one system
    low: Floats
    high: Floats

    def objective(self, constants: Floats, starts: Floats, segments: Segments) -> Shooting:
        """Of several versions of the system."""
        copies = self.equations.taken([0] * len(starts), slice(None))._replace(parameters=constants)
        objective, count = Shooting(copies, starts, segments), constants.shape[1]
        first = (np.diff(segments.firsts()[0], prepend=-1) > 0)[:, None]
        low, high = (
            np.append(ends[:count], np.where(first, ends[count:], free))
            for ends, free in ((self.low, -np.inf), (self.high, np.inf))
        )
        objective.bounds, objective.held = (
            (torch.from_numpy(low), torch.from_numpy(high)),
            low == high,
        )
        objective.start = objective.confined(objective.start)
        return objective

    def fitted(
        self,
        fits: Fits,
        segments: Segments,
        effort: Effort,
        optimiser: Optimiser = levenberg_marquardt,
    ) -> Fits:
        """Each with the best constants and starts near its own."""
        found, batch = [], max(BATCH_CELLS // (len(self.low) + fits.starts[0].size) ** 2, 1)
        for first in range(0, len(fits.starts), batch):
            some = slice(first, first + batch)
            objective = self.objective(fits.constants[some], fits.starts[some], segments)
            optimum = optimise(optimiser, objective, effort)
            found.append((*objective.parted(optimum.parameters), optimum.loss.numpy()))
        return Fits(*map(np.concatenate, zip(*found, strict=True)))

    def paths(self, fits: Fits, segments: Segments) -> Floats:
        """(rows, quantities): the solution of the first."""
        objective = self.objective(fits.constants[:1], fits.starts[:1], segments)
        return objective.paths(objective.start)[0, :, : segments.series.values.shape[1]]

    def solve(
        self,
        series: Series,
        guess: Callable[[Floats, Floats], Floats],
        loss: str,
        effort: Effort,
        optimiser: Optimiser,
    ) -> tuple[Fits, Segments]:
        """The best fits, and the rows as they weighed them.

        `guess` takes the states and their slopes along smooth curves, NaN where they are not
        measured. It gives first guesses (guesses, constants + states), NaN for a start it lacks.
        """
        points, rows = series.usable.condensed()
        curves = Curves.through(points, "sigma" if loss == "sigma" else "squared")
        whole = Segments.along(curves, series.drive(len(rows) // len(points)))
        seen = np.array([each.rstrip(PRIME) not in points.hidden for each in series.system.states])
        whole = replace(whole, sizes=np.where(seen, whole.sizes, np.inf))
        where = points.trajectory, points.times
        states, slopes = (np.where(seen, curves.states(*where, s), np.nan) for s in (False, True))
        guesses = guess(np.hstack([states, whole.drive.at(points)]), slopes)
        constants, given = np.hsplit(guesses, [len(self.low) - len(seen)])

        def first_guesses(segments: Segments) -> Fits:
            known = ~np.isnan(given[:, None]) & (~seen | (np.arange(len(segments)) == 0)[:, None])
            starts = np.where(known, given[:, None], curves.states(*segments.firsts()))
            return Fits(constants, starts, np.zeros(len(starts)))

        if effort.iterations == 0:
            segments = _weighed(
                replace(whole, edges=points.edges, most_steps=MOST_STEPS), rows, loss
            )
            return _sound(self.fitted(first_guesses(segments), segments, effort).best(1)), segments

        some = whole.some(ROWS, SEGMENTS)
        for steps in (400, MOST_STEPS):  # few steps rule out the stiff guesses, which are slow
            some = replace(some, most_steps=steps if len(guesses) > FINALISTS else MOST_STEPS)
            short = some.cut(curves, MOTION / PIECES, PIECES)
            eased = self.fitted(first_guesses(short), short, Effort(12, 1e-2, 1e-3))
            eased = eased._replace(starts=eased.starts[:, short.shared_with(some)]).best(SURVIVORS)
            if len(eased.starts):
                break
            constants, given = constants[:SURVIVORS], given[:SURVIVORS]
        # Short segments say little of a state that is not measured.
        direct = self.fitted(first_guesses(some), some, Effort(12 * (not seen.all()), 1e-2, 1e-3))
        fits = _sound(Fits(*map(np.concatenate, zip(eased, direct.best(SURVIVORS), strict=True))))
        fits = _sound(self.fitted(fits, some, Effort(40, 1e-3, 1e-5)).best(FINALISTS))

        segments, brief = whole.closely, Effort(60, 1e-4, 1e-6)
        if len(whole) > len(some):
            hidden = np.median(fits.starts[:1], 1, keepdims=True)
            starts = np.where(seen, curves.states(*whole.firsts()), hidden)
            fits = Fits(fits.constants[:1], starts, fits.squares[:1])
        fits = _sound(self.fitted(fits, segments, brief).best(FINALISTS))
        while len(longer := segments.joined()) < len(segments):
            tried = fits._replace(starts=fits.starts[:, segments.shared_with(longer)])
            if not len((tried := self.fitted(tried, longer, brief).best(FINALISTS)).starts):
                break
            after = self.objective(tried.constants[:1], tried.starts[:1], longer)
            if not joins(after, fits.squares[0], segments, whole):
                break
            fits, segments = tried, longer

        segments, fits = (
            _weighed(segments, rows, loss),
            fits.best(FINALISTS if rows is points else 1),
        )
        fits = _sound(self.fitted(fits, segments, effort, optimiser).best(FINALISTS))
        for _ in range(REWEIGHINGS * (loss not in ("squared", "sigma"))):
            values = self.paths(fits, segments)
            scatter = Scatter.about(values, values, segments.series, loss)
            segments = replace(segments, scatter=replace(scatter, share=0.0))
            fits = _sound(self.fitted(fits, segments, effort, optimiser).best(FINALISTS))
        return fits, segments


def _weighed(segments: Segments, rows: Series, loss: str) -> Segments:
    """On all `rows`, and integrated as closely as can be. Plain squares weigh as the user did."""
    segments = segments.over(rows)
    roots = np.sqrt(rows.weights) if loss in ("squared", "sigma") else segments.scatter.roots
    scatter = replace(segments.scatter, roots=roots, share=0.0)
    return replace(segments, scatter=scatter, most_steps=20 * segments.most_steps)


def _sound(fits: Fits) -> Fits:
    if not len(fits.starts):
        raise FormulaError(
            "the system cannot be integrated along the series from any start: it blows up, has no "
            "value, or is too stiff. Give starts that are near the right ones, or bounds"
        )
    return fits
