"""Standard errors and prediction bands, which hold on the condition that the formula is right."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import SettingsError
from torchgp.language.front import Member
from torchgp.language.noise import Noise

_STEP = 1e-4  # of a standard error: the formula is linear over it, and rounding is slight


def standard_errors(member: Member) -> tuple[float | None, ...]:
    """By `Expression.constants`. None for one that was held, or whose error is not known."""
    if member.uncertainty is None:
        return (None,) * len(member.expression.constants)
    variances = (row[place] for place, row in enumerate(member.uncertainty.covariance))
    return tuple(math.sqrt(each) if each > 0 else None for each in variances)


@np.errstate(all="ignore")
def prediction_band(
    member: Member,
    X: ArrayLike,
    level: float = 0.95,
    new_rows: bool = False,
    noise: Noise | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The ends of an interval for each row of `X`, which holds the formula's true value.

    With `new_rows` it holds a new measurement instead, which scatters as `noise` of the member's
    own size does. A classifier's is of its log odds.
    """
    from scipy.special import ndtri, stdtrit  # slow to import

    known, formula = member.uncertainty, member.expression
    if not 0 < level < 1:
        raise SettingsError(f"the level of a band must be between 0 and 1, such as 0.95: {level}")
    if known is None:
        raise SettingsError(
            "this formula has no standard errors, so it has no band; fit it again with `tune`, "
            "which also says why if it finds none"
        )
    if new_rows and not math.isfinite(known.noise):
        raise SettingsError("a band for new rows needs a regression with the squared loss, or auto")
    values, constants = formula(X), np.array(formula.constants)
    variance = np.zeros_like(values)
    for step in _STEP * _axes(np.array(known.covariance)):
        above, below = (formula.with_constants(constants + each)(X) for each in (step, -step))
        variance += ((above - below) / (2 * _STEP)) ** 2
    estimated = member.accuracy is None and member.reduced_chi2 is None
    tail = (1 + level) / 2
    widths = stdtrit(known.freedom, tail) if estimated else ndtri(tail)
    if not new_rows:
        return values - widths * np.sqrt(variance), values + widths * np.sqrt(variance)
    noise = noise or Noise(1.0)
    growth = noise.growth(values)
    reach = widths * np.sqrt(known.noise + variance / growth / growth)
    reach = reach if noise.logarithmic else reach * growth
    middle = noise.transformed(values) + noise.offset
    return noise.restored(middle - reach), noise.restored(middle + reach)


def _axes(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """(axes, constants): independent changes of the constants, each of one standard error."""
    if not covariance.any():
        return np.empty((0, len(covariance)))
    errors = np.sqrt(covariance.diagonal())
    scales = np.where(errors > 0, errors, 1)
    sizes, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    # An axis that rounding has hidden is taken as long as it can be.
    return np.sqrt(sizes.clip(min=np.finfo(float).eps * sizes[-1]))[:, None] * axes.T * errors
