"""The points of a curve, placed where it bends."""

from collections.abc import Callable

import numpy as np

from torchgp.report.rows import Floats
from torchgp.report.scales import Limits, Scale

_FIRST_POINTS, _MAX_POINTS, _ROUNDS = 100, 1500, 7
_THIRDS = np.array([[1 / 3], [2 / 3]])  # a line meets a curve's middle where the bend reverses
_TOLERANCE = 1e-3  # of the chart's height


@np.errstate(all="ignore")
def traced(
    formula: Callable[[Floats], Floats], x: Floats, across: Scale, up: Scale, limits: Limits
) -> tuple[Floats, Floats]:
    """Inputs that span those in `x`, and the `formula`'s values, with a NaN at each pole.

    A step is split until a straight line stands for it between the `limits` of the height.
    """
    first, last = across.position([x.min(), x.max()])
    even = across.value(np.linspace(first, last, _FIRST_POINTS))
    # The rows' own inputs show where detail matters, and keep a wave from hiding between steps.
    own = np.quantile(x, np.linspace(0, 1, _FIRST_POINTS // 2), method="nearest")
    steps = np.unique(np.r_[even[1:-1], own])

    def heights(inputs: Floats) -> Floats:
        return up.position(up.clipped(formula(inputs), limits, 0.1))

    for _ in range(_ROUNDS):
        places = across.position(steps)
        probes = across.value(places[:-1] + _THIRDS * np.diff(places))
        ends, between = np.split(heights(np.r_[steps, probes.ravel()]), [len(steps)])
        gaps = between.reshape(2, -1) - (ends[:-1] + _THIRDS * np.diff(ends))
        bent = (abs(gaps) > _TOLERANCE * (limits[1] - limits[0])).any(0)
        bent |= np.isnan(ends[:-1]) != np.isnan(ends[1:])
        if not bent.any() or len(steps) > _MAX_POINTS:
            break
        steps = np.unique(np.r_[steps, probes[:, bent].ravel()])
    ends = heights(steps)
    sides = (ends > limits[1]).astype(int) - (ends < limits[0])
    poles = np.flatnonzero(sides[:-1] * sides[1:] < 0) + 1
    values = up.clipped(formula(steps), limits, 1)
    return np.insert(steps, poles, steps[poles]), np.insert(values, poles, np.nan)
