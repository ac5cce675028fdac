"""Fitting a known formula under the noise that its own errors show."""

from functools import partial
from typing import Any

import numpy as np
import torch

from torchgp.engine.data import Data
from torchgp.language.noise import Floats, Noise
from torchgp.model_selection.noise import LEFT_SHARE, ROWS, SUSPECT_SHARE, Fits, learn, sized
from torchgp.model_selection.outliers import LEAST_ROWS
from torchgp.problems.precision import Precision
from torchgp.problems.weighting import Weighting, host, row_weights
from torchgp.tuning.group_solving import GroupSolver
from torchgp.tuning.solving import Solver

ROUNDS = 6
SETTLED = 1e-4  # a smaller change in the predictions, as a share of the noise, ends the rounds
SUSPECTS = 3  # of the worst rows, which are left out in turn


class LearntNoise:
    """The noise and the constants, each fitted in turn from least squares until they agree."""

    def __init__(self, solver: Solver | GroupSolver, found: Any, starts: int, seed: int) -> None:
        self.solver, self.found = solver, found
        table = (solver.plain if isinstance(solver, GroupSolver) else solver).surface.data
        places = Data(torch.arange(len(table))[:, None]).sampled(ROWS).X[:, 0]
        sample = table[places]
        rows = sample.changed(y=sample.target[:, None])
        precision = host(Precision.of(table.target).error(sample.target.double()))
        self.table, self.weighting = table, Weighting(Noise(1.0))

        def learnt(values: Floats, last: bool = False) -> Weighting:
            some = values[places.numpy()]
            fits = Fits(rows, some[None, None], precision[None], np.zeros(1), [()])
            return learn(fits, partial(_whole, table, values), last)[1][0]

        self.predictions = host(solver.predictions(found.point))
        if (unbent := self._without_worst_row()) is not None:
            values = host(solver.predictions(unbent.point))
            if learnt(values).sets_aside(table, values).any():
                self.found, self.predictions = unbent, values
        for turn in range(ROUNDS):
            before, values = self.weighting, self.predictions
            weighting = learnt(values, last=turn > 0)
            self.weighting, self.gross = weighting, weighting.sets_aside(table, values)
            if weighting.is_plain and before.is_plain:
                break
            self.solver = solver.on(weighting.applied(table, values))
            self.found = self.solver.local(self.found.point)
            if starts > 1 and turn == 0:  # least squares may have led astray
                rival: Any = self.solver.solve(starts, seed)
                self.found = rival if rival.beats(self.found) else self.found
            self.predictions = host(solver.predictions(self.found.point))
            moved = np.abs(weighting.noise.errors(self.predictions, values)).max()
            if turn and moved <= SETTLED * weighting.noise.scale:
                break

    @np.errstate(all="ignore")
    def _without_worst_row(self) -> Any:
        """The fit that lacks one row, if that is far closer to the others."""
        y, weights = host(self.table.target), row_weights(self.table)
        squares = weights * (y - self.predictions) ** 2
        best, least = None, LEFT_SHARE * squares.sum()
        suspects = SUSPECTS * (
            len(y) >= LEAST_ROWS and squares.max() > SUSPECT_SHARE * squares.sum()
        )
        for row in np.argsort(-squares)[:suspects] if suspects else ():
            others = weights * (np.arange(len(y)) != row)
            rest = self.table.changed(weights=torch.from_numpy(others).to(self.table.X.device))
            found = self.solver.on(rest).local(self.found.point)
            if (left := others @ (y - host(self.solver.predictions(found.point))) ** 2) < least:
                best, least = found, left
        return best

    def noise(self, fitted_share: float) -> Noise:
        """About the last fit, which has so many constants for each row."""
        rows = self.table[torch.from_numpy(~self.gross)]
        return sized(self.weighting, rows, self.predictions[~self.gross], fitted_share)


def _whole(table: Data, values: Floats, _: int) -> list[tuple[Data, Floats]]:
    return [(table.changed(y=table.target[:, None]), values[None])]
