"""The noise of each measured quantity, as weights for its rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from torchgp.dynamics.series import Series
from torchgp.engine.data import Data
from torchgp.errors import SettingsError
from torchgp.language.noise import Floats, Noise
from torchgp.model_selection.noise import LEAST_READINGS, ROWS, Fits, learn
from torchgp.problems.weighting import Weighting

#: The power of the value by which the noise grows under each named loss.
POWERS = {"squared": 0.0, "poisson": 0.5, "relative": 1.0}
#: No row counts as more precise than this share of the usual error, or of the usual value:
#: the first keeps the fit nearly linear, and the second is what the integrator can promise.
FINEST_ERROR, FINEST_VALUE = 3e-3, 1e-8
UNRESOLVED = 0.01  # of the noise's variance, as the integrator is only as close as the noise asks


def checked_loss(loss: object) -> str:
    """Its name, if a series can be fitted under it."""
    if not isinstance(loss, str) or loss not in ("auto", *POWERS):
        raise SettingsError(
            "loss: differential equations are fitted by a likelihood, so choose auto, squared, "
            "relative or poisson; auto sets gross errors aside"
        )
    return loss


@dataclass(frozen=True, eq=False)
class Scatter:
    """How a series scatters about some predictions."""

    noises: tuple[Noise, ...]
    roots: Floats  # (rows, quantities): of the weights; zero in a gap, and for a gross error
    observations: float  # less those that count as less precise than they are
    floor: float  # sums of squares below it are the integrator's own error
    share: float  # the least of any quantity's noise, as a share of its values

    @classmethod
    @np.errstate(all="ignore")
    def about(
        cls, predictions: Floats, levels: Floats, series: Series, loss: str, gross: bool = True
    ) -> Self:
        """Noise that grows does so with `levels`. Under the `loss` "sigma", weights state it."""
        noises, roots = [], np.zeros(series.values.shape)
        observations, floor, share = 0.0, 0.0, 1.0
        for j, column in enumerate(series.values.T):
            rows = np.flatnonzero(series.weights[:, j] > 0)
            y, own, weights = column[rows], predictions[rows, j], series.weights[rows, j]
            if not len(rows):
                noises.append(Noise(0.0))
                continue
            own, size = np.where(np.isfinite(own), own, 0.0), float(np.sqrt(np.mean(y * y))) or 1.0
            noise, kept = Noise(1.0, POWERS.get(loss, 0.0), 1e-3 * size), np.ones(len(y), bool)
            if loss == "auto" and len(y) >= LEAST_READINGS:
                data = Data(*map(torch.from_numpy, (series.times[rows, None], y, weights)))
                found = _learnt(data, own, FINEST_VALUE * size)
                noise, kept = found.noise, ~(found.sets_aside(data, own) & gross)
            elif loss != "sigma":
                scale = np.sqrt(np.mean(weights * ((y - own) / noise.growth(y)) ** 2))
                noise = Noise(float(scale), noise.power, noise.floor)
            errors = np.hypot(noise.scale * noise.growth(levels[rows, j]), FINEST_VALUE * size)
            usual = np.sqrt(np.mean(errors**2))
            used = np.hypot(errors, FINEST_ERROR * usual)
            roots[rows, j] = kept * np.sqrt(weights) / used
            observations += float(np.sum(kept * (errors / used) ** 2))
            floor += float(np.sum(kept * (FINEST_VALUE * size / used) ** 2))
            share = min(share, usual / size / np.sqrt(weights.mean()))
            noises.append(noise if usual > 10 * FINEST_VALUE * size else Noise(0.0))
        floor += UNRESOLVED * observations
        return cls(tuple(noises), roots, observations, floor, float(share))

    def times(self, share: float, roots: Floats) -> Self:
        """For this `share` of the observations."""
        return replace(
            self, roots=roots, observations=share * self.observations, floor=share * self.floor
        )


def _learnt(data: Data, predictions: Floats, precision: float) -> Weighting:
    rows, some = data.changed(y=data.target[:, None]), slice(None, None, -(len(data) // -ROWS))
    own = predictions[None, None, some]
    fits = Fits(rows[some], own, np.full(own.shape[1:], precision), np.zeros(1), [[0]])
    return learn(fits, lambda _: [(rows, predictions[None])], last=True)[1][0]
