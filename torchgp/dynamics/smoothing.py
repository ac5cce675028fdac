"""Smooth curves through a series, before any equation is known.

It is Whittaker's smoother: least squares plus a penalty on third differences, whose weight is
chosen by restricted maximum likelihood. The penalty then adapts, so that a fast transient is not
smoothed as much as the calm that follows it.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.ndimage import gaussian_filter1d, median_filter

from torchgp.dynamics.scatter import Scatter
from torchgp.dynamics.series import Integers, Series
from torchgp.language.noise import Floats

ORDER = 3
PENALTIES = 10 ** np.arange(-4, 11, 0.75)
WORST = 4.0  # standard deviations, by which a curve may miss a point
ADAPTATIONS, MOST_EASING = 2, 1e5
#: A value this many times further from its neighbours than they are from each other is a spike.
SPIKE = 12.0


@dataclass(frozen=True, eq=False)
class Curves:
    """For each trajectory, the quantities as functions of time; zero if never measured."""

    series: Series
    splines: dict[int, CubicSpline]
    scatter: Scatter
    freedom: float  # how many numbers the curves are worth

    @classmethod
    def through(cls, series: Series, loss: str) -> Self:
        """Each trajectory of `series` needs two different times."""
        given, series = series, _without_spikes(series) if loss == "auto" else series
        rough, levels = np.full((2, *series.values.shape), np.nan)
        for j, column in enumerate(series.values.T):
            if (rows := np.flatnonzero(series.weights[:, j])).size:
                rough[rows, j] = column[rows] - _pseudo_residuals(series[rows], j)
                levels[rows, j] = median_filter(column[rows], 3, mode="nearest")
        scatter = Scatter.about(rough, levels, series, loss, gross=False)

        points, place = series[series.new_times], series.new_times.cumsum() - 1
        smooth, freedom = np.zeros(points.values.shape), 0.0
        for j in np.flatnonzero(series.weights.any(0)).tolist():
            squares = scatter.roots[:, j] ** 2
            weights = np.bincount(place, squares).astype(float)
            sums = np.bincount(place, squares * np.nan_to_num(series.values[:, j]))
            known = np.flatnonzero(weights)
            y = np.interp(np.arange(len(sums)), known, sums[known] / weights[known])
            smooth[:, j], worth = _whittaker(points, y, weights)
            freedom += worth
        splines = {
            int(points.trajectory[rows.start]): CubicSpline(points.times[rows], smooth[rows])
            for rows in points.spans()
        }
        return cls(given, splines, scatter, freedom)

    def states(self, trajectory: Integers, times: Floats, slopes: bool = False) -> Floats:
        """(times, states): the states, or their `slopes`. `trajectory` is in order."""
        second = np.array(self.series.system.orders) == 2
        labels, firsts = np.unique(trajectory, return_index=True)
        parts = zip(map(self.splines.__getitem__, labels), np.split(times, firsts[1:]), strict=True)
        return np.vstack([np.hstack([s(t, slopes), s(t, slopes + 1)[:, second]]) for s, t in parts])


def _differences(series: Series, order: int) -> Floats:
    """(rows - order, order + 1): divided differences of length 1; zero across trajectories."""
    if len(series) <= order:
        return np.zeros((0, order + 1))
    times = sliding_window_view(series.times, order + 1)
    span = times[:, -1:] - times[:, :1]
    # Repeated times are set a little apart.
    times = (times - times[:, :1]) / np.where(span > 0, span, 1) + 1e-9 * np.arange(order + 1)
    factors = 1 / (times[:, :, None] - times[:, None] + np.eye(order + 1)).prod(2)
    whole = series.trajectory[order:] == series.trajectory[:-order]
    return factors / np.linalg.norm(factors, axis=1, keepdims=True) * whole[:, None]


def _applied(differences: Floats, y: Floats) -> Floats:
    return np.sum([each * y[k : k + len(each)] for k, each in enumerate(differences.T)], 0)


def _pseudo_residuals(series: Series, j: int) -> Floats:
    """(rows,): errors of the noise's own size wherever the motion is smooth (Gasser, 1986)."""
    differences = _differences(series, 4)
    found, whole = _applied(differences, series.values[:, j]), np.flatnonzero(differences.any(1))
    if not len(whole):
        return series.values[:, j] * 0.01
    return found[whole[np.searchsorted(whole, np.arange(len(series)) - 2).clip(max=len(whole) - 1)]]


def _without_spikes(series: Series) -> Series:
    weights = series.weights.copy()
    for j, column in enumerate(series.values.T):
        if len(rows := np.flatnonzero(weights[:, j])) > 2 * ORDER:
            y, own = column[rows], series.trajectory[rows]
            usual = median_filter(np.abs(np.diff(y, append=y[-2])), 7, mode="mirror")
            apart = np.abs(y - median_filter(y, 3, mode="nearest")) > SPIKE * usual
            apart[1:-1] &= own[2:] == own[:-2]
            weights[rows[apart & (usual > 0)], j] = 0
    return replace(series, weights=weights, values=np.where(weights > 0, series.values, np.nan))


@np.errstate(all="ignore")
def _whittaker(points: Series, y: Floats, weights: Floats) -> tuple[Floats, float]:
    """The smooth values, and their degrees of freedom. `weights` are inverse variances."""
    unit = np.median(weights[weights > 0])
    differences, centre = _differences(points, ORDER), y.mean()
    count, rank = np.count_nonzero(weights), np.count_nonzero(differences.any(1))
    spare = count - (len(y) - rank)
    y, weights, stiffness = y - centre, weights / unit + 1e-10, np.ones(len(differences))
    smooth, freedom = y, float(count)
    for _ in range((ADAPTATIONS + 1) * (spare > 0)):
        band, least = np.zeros((ORDER + 1, len(y))), math.inf
        for a, b in zip(*np.tril_indices(ORDER + 1), strict=True):
            band[a - b, b : b + len(stiffness)] += stiffness * differences[:, a] * differences[:, b]
        for penalty in PENALTIES:
            matrix = penalty * band
            matrix[0] += weights
            with suppress(np.linalg.LinAlgError):
                factor = cholesky_banded(matrix, lower=True, check_finite=False)
                tried = cho_solve_banded((factor, True), weights * y, check_finite=False)
                misses = unit * weights * (y - tried) ** 2
                # The likelihood would give up a rare spike, to keep all the rest smooth.
                if least < math.inf and (misses.sum() > 1.1 * count or misses.max() > WORST**2):
                    break
                bending = penalty * stiffness @ _applied(differences, tried) ** 2
                total = misses.sum() / unit + bending + 1e-300
                nats = spare * math.log(total) + 2 * np.log(factor[0]).sum()
                if (nats := nats - rank * math.log(penalty)) < least:
                    least, smooth, freedom = nats, tried, count - spare + spare * bending / total
        bends = _applied(differences, smooth) ** 2
        bends = gaussian_filter1d(bends, min(2 + count / freedom / 2, 30), mode="nearest") + 1e-300
        stiffness = 1 / (bends / bends.max() + 1 / MOST_EASING)
        stiffness /= np.exp(np.log(stiffness).mean())
    return smooth + centre, freedom
