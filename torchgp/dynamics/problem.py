"""Differential equations as a problem for the search.

The generations work on a regression: a team whose targets are the slopes of smooth curves through
the measurements. That is fast, and finds the terms that matter, but its losses are not to be
trusted. So the finish recombines those terms by the weak form, and judges by shooting.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch

from torchgp.dynamics.judging import Judge
from torchgp.dynamics.results import results
from torchgp.dynamics.scatter import checked_loss
from torchgp.dynamics.selection import Selection
from torchgp.dynamics.series import Series, named_series
from torchgp.dynamics.shooting import Segments
from torchgp.dynamics.smoothing import Curves
from torchgp.dynamics.terms import Terms
from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT
from torchgp.engine.cpu.loading import integrator
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.errors import DataError, SettingsError, unknown
from torchgp.evolution.environment import Environment
from torchgp.evolution.finish import Finisher
from torchgp.evolution.state import State
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.shapes import TRENDS
from torchgp.language.system import PRIME, equations
from torchgp.model_selection.neighbours import prunings
from torchgp.problems.regression import Regression
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer
from torchgp.settings import Settings

LEAST_TIMES, MOST_STATES = 8, 20
#: Below this correlation of each value with the next, the rows do not show the motion. It is that
#: of an oscillation with five points to a period; on many rows, less stands out from chance.
LEAST_CORRELATION = 0.35
#: The finish has this many seconds of work, and so many more for each generation and state.
FIRST_SECONDS, GENERATION_SECONDS, MOST_SECONDS = 0.4, 0.04, 20.0
ROW_SECONDS = 3e-6  # for each measurement, in the last fits
WAVE_POINTS = 500
SURVIVORS = 40  # of the population, which are looked at besides the archive


class SlopeScorer(TargetScorer):
    """The slopes of smooth curves are fewer observations than they are rows."""

    share = 1.0

    def observations(self, data: Data) -> int:
        return max(round(self.share * super().observations(data)), 1)


class Dynamics(Regression, Finisher):
    """Find the derivatives of the states `X` (times, states), which were measured at the times `t`.

    The rows may be in any order, and NaN marks a gap. `inputs` (times, inputs) drive the system,
    and with `uses_time` so does time itself. `groups` labels each row's trajectory.
    With `order` 2, it is the second derivatives that are found. `sigma` is the standard error of
    each row's states. Names come from `variables`, `features` and `time`, or from data frames.
    """

    finish_share = 0.9

    #: The rows at the end of each trajectory that the search never sees.
    held_out: Series | None = None

    def __init__(self, t: Any, X: Any, inputs: Any = None, **options: Any) -> None:
        self.series = named_series(t, X, inputs, **options)
        self.system, self.has_sigma = self.series.system, options.get("sigma") is not None
        if len(self.system.states) > MOST_STATES or len(self.system.inputs) > MOST_STATES:
            raise DataError(
                f"a system may have {MOST_STATES} states and as many inputs at most, and this has "
                f"{len(self.system.states):,} and {len(self.system.inputs):,}; choose fewer columns"
            )
        self._take_series(self.series.usable)
        if left := int(self.series.weights.any(1).sum()) - len(self.rows):
            message = "%s rows are left out, as alone in their trajectories or too many to follow"
            logging.getLogger("torchgp").warning(message, f"{left:,}")

    def without_ends(self, share: float) -> "Dynamics":
        """The same problem, with the last `share` of each trajectory's rows held out."""
        rows, part = self.rows, cast(Dynamics, self.subset(slice(None)))
        ends, lengths = rows.edges[1:], np.diff(rows.edges)
        kept = np.maximum(ends - np.round(share * lengths).astype(int), ends - lengths + 2)
        held = rows.times > rows.times[kept - 1].repeat(lengths)
        if not held.any():
            raise DataError("validation holds out no row of so short a series; give a larger share")
        part._take_series(rows[~held].usable)
        part.held_out = rows[held & np.isin(rows.trajectory, part.rows.trajectory)]
        return part

    def _take_series(self, rows: Series) -> None:
        self.points, self.rows = _checked(rows).condensed()
        self.drive = self.series.drive(len(self.rows) // len(self.points))
        self.curves = Curves.through(self.points, "sigma" if self.has_sigma else "auto")
        where = self.points.trajectory, self.points.times
        slopes = self.curves.states(*where, slopes=True)[:, self.system.formula_states]
        variables = np.hstack([self.curves.states(*where), self.drive.at(self.points)])
        super().__init__(
            variables, slopes, self._trust(), self.system.variables, target=self.system.outputs
        )

    def _trust(self) -> np.ndarray:
        """(points,): weights for the slopes, which are worst at a trajectory's ends."""
        squares, edges = self.curves.scatter.roots**2, self.points.edges
        shares = squares / np.nanmedian(np.where(squares > 0, squares, np.nan), 0)
        weights = 1 / (1 / shares.clip(0.05, 5)).mean(1)
        weights[edges[:-1]] *= 0.2
        weights[edges[1:] - 1] *= 0.2
        return weights

    def adapted(self, settings: Settings) -> Settings:
        checked_loss(settings.loss)
        limits = settings.stop_loss, settings.stop_relative_loss, settings.extend_to
        if limits != (None,) * len(limits):
            raise SettingsError(
                "stop_loss, stop_relative_loss and extend_to: differential equations have their "
                "loss only once the search has ended; stop it by max_time, generations or stall"
            )
        for name in (
            name for name in (*TRENDS, "target_range", "domain") if getattr(settings, name)
        ):
            raise SettingsError(f"{name}: shapes are those of one target, and a system has none")
        template = settings.template and self._right_sides(settings.template, "template")
        guess = tuple(self._right_sides(each, "guess") for each in settings.guess)
        changes = {"template": template, "guess": guess, "units": self._units(settings.units)}
        return settings.model_copy(update=changes)

    def _right_sides(self, text: str, setting: str) -> str:
        given = {name + PRIME * order: side for name, (order, side) in equations(text).items()}
        if given and set(given) != set(self.outputs):
            raise SettingsError(
                f"{setting}: write one equation for each of {', '.join(self.outputs)}"
            )
        return "; ".join(given[name] for name in self.outputs) if given else text

    def _units(self, given: dict[str, str]) -> dict[str, str]:
        """A derivative's unit follows from those of its quantity and of time."""
        system, columns = (
            self.system,
            (self.system.time, *self.system.quantities, *self.system.inputs),
        )
        for name in given:
            if name not in columns:
                raise SettingsError(f"units: {unknown('column', name, columns)}")
        if given and system.origin is not None:
            given = {system.time: "day"} | given
        units = {
            name: "dimensionless" if u.strip() in ("-", "") else u for name, u in given.items()
        }
        if given and system.time not in units:
            raise SettingsError(f'units: give the unit of "{system.time}" too')
        for name in units.keys() & set(system.quantities):
            for order in (1, 2):
                units[name + PRIME * order] = (
                    f"({units[name]})" + f"/({units[system.time]})" * order
                )
        return {name: units[name] for name in (*self.variables, *self.outputs) if name in units}

    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        for name in grammar.vocabulary.opaque:
            raise SettingsError(
                f'the operator "{name}" cannot be traced into built-in ones, or integrated'
            )
        integrator()  # it compiles on first use, which is not the search's time to spend
        scorer = SlopeScorer(self.data(grammar.device), grammar, backend, None)
        cells = len(self) * len(self.outputs)
        scorer.share = min((2 * self.curves.freedom + 20 * len(self.outputs)) / cells, 1.0)
        return scorer

    def finish_seconds(self, env: Environment, generations: int, seconds_each: float) -> float:
        return 1.1 * self._budget(generations) + ROW_SECONDS * self.rows.values.size

    @np.errstate(all="ignore")  # most proposals are poor, and many overflow
    def finish(
        self, state: State, env: Environment, overdue: Callable[[], bool]
    ) -> tuple[dict[str, Any], Scorer]:
        grammar, judge = env.grammar, Judge(env.scorer)
        loss = "sigma" if self.has_sigma else checked_loss(env.settings.loss)
        curves = self.curves if loss in ("auto", "sigma") else Curves.through(self.points, loss)
        whole = Segments.along(curves, self.drive)
        selection = Selection(judge, curves, whole, loss)
        selection.add_programs(env.guesses)
        guesses = selection.candidates[:]

        found, architecture = _likeliest(state), grammar.architecture
        if architecture.is_template and judge.tunes and not grammar.keeps_whole:
            found = _with_free_blanks(found)
        free = not (architecture.is_template or architecture.subroutines) and judge.tunes
        if free and env.settings.polish and grammar.has("add", "mul"):
            lowest = np.nanmin(self.rows.values, 0), np.nanmax(self.rows.values, 0)
            amounts = (lowest[0] >= -0.02 * lowest[1]) & (np.array(self.system.orders) == 1)
            terms = Terms(grammar, self.X.numpy(), amounts.tolist())
            formulas = [*judge.programs(guesses).expressions()] if guesses else []
            sums = filter(None, map(terms.within, [*formulas, *found.expressions()]))
            selection.explore(
                terms, list(sums), self._waves(), self._budget(state.generation), overdue
            )
        if not any(each.sums for each in selection.candidates):
            selection.add_programs(found)
            for _ in range(3 * env.settings.polish * bool(selection.candidates)):
                best = judge.programs(selection.candidates[:2])
                selection.add_programs(prunings(best, env.scorer, state.samples.reference.data))
                selection.relearn()
        if not selection.candidates:
            raise SettingsError(
                "no system that keeps to the template, units and limits can be integrated along "
                "the series yet; loosen them, or search for longer"
            )
        positive = self.positive_columns if architecture.on_columns else ()
        tidier = Tidier(grammar.by_name, positive) if env.settings.polish else None
        return results(selection, whole, self.rows, self.held_out, guesses, tidier), state.scorer

    def _budget(self, generations: int) -> float:
        """It follows from the generations and not from the clock, so that they repeat a search."""
        each = GENERATION_SECONDS * (1 + len(self.system.states))
        return min(FIRST_SECONDS + each * generations, MOST_SECONDS)

    def _waves(self) -> list[tuple[int, float]]:
        """Where time drives the system: the frequencies that a linear system leaves unexplained."""
        if self.system.time not in self.system.inputs:
            return []
        column, rows = self.variables.index(self.system.time), next(self.points.spans())
        X, y = self.X.numpy()[rows][:WAVE_POINTS], self.y.numpy()[rows][:WAVE_POINTS]
        times, X = X[:, column], np.column_stack([X - X.mean(0), np.ones(len(X))])
        tried = np.arange(4, 5 + 4 * len(times)) * np.pi / (10 * np.ptp(times))
        left = (y - X @ np.linalg.lstsq(X, y)[0]).reshape(len(y), -1)
        signals = np.column_stack([left, y - y.mean(0)])
        peaks = set(tried[np.abs(np.exp(1j * np.outer(tried, times)) @ signals).argmax(0)].tolist())
        return [(column, frequency) for frequency in sorted(peaks)]


def _likeliest(state: State) -> Population:
    """The archive, and then the best of the population; each by its description on the slopes."""
    found = []
    for programs, loss, most in (
        (state.archive.programs, state.archive.loss, 2 * SURVIVORS),
        (state.population, state.loss, SURVIVORS),
    ):
        order = state.description(programs, loss).argsort(stable=True)
        found.append(programs[order[torch.isfinite(loss[order])][:most]])
    return Population.stack(found)


def _with_free_blanks(programs: Population) -> Population:
    """A blank that was left at a round number is fitted too; the nudge keeps each its own."""
    held = programs.is_constant & (programs.parents == programs.positions)
    nudged = programs.constants * (1 + 1e-6 * (1 + programs.positions.double()) * held)
    return programs.with_nodes(programs.codes.masked_fill(held, CONSTANT), nudged)


def _checked(rows: Series) -> Series:
    """`rows`, if they show a motion."""
    names: Sequence[str] = rows.system.quantities
    for name, weights in zip(names, rows.weights.T, strict=True):
        if (count := rows[weights > 0].instants) < LEAST_TIMES:
            raise DataError(
                f'"{name}" is measured at {count} different time(s) along its trajectories, and '
                f"{LEAST_TIMES} are the fewest that an equation can be found from"
            )
    correlations = rows.correlations()
    if np.isnan(correlations).all():
        raise DataError("no state changes over time, so there is no motion to explain")
    if np.nanmax(correlations) < min(LEAST_CORRELATION, 4 / np.sqrt(len(rows))):
        raise DataError(
            "there are too few points for the motion: each value says nearly nothing of the next. "
            "Measure more often, six times or more in each rise and fall; and if the rows are of "
            "several trajectories, name the column that labels them as the group"
        )
    return rows
