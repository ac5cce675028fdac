"""Standard errors and prediction bands, which hold on the condition that the formula is right."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import SettingsError
from torchgp.language.front import Member

_STEP = 1e-4  # of a standard error: the formula is linear over it, and rounding is slight


def standard_errors(member: Member) -> tuple[float | None, ...]:
    """By `Expression.constants`. None for one that was held, or whose error is not known."""
    if member.uncertainty is None:
        return (None,) * len(member.expression.constants)
    variances = (row[place] for place, row in enumerate(member.uncertainty.covariance))
    return tuple(math.sqrt(each) if each > 0 else None for each in variances)


@np.errstate(all="ignore")
def prediction_band(
    member: Member, X: ArrayLike, level: float = 0.95, new_rows: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The ends of an interval for each row of `X`, which holds the formula's true value.

    With `new_rows` it holds a new measurement instead. A classifier's is of its log odds.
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
        raise SettingsError("a band for new rows needs a regression with the squared loss")
    values, constants = formula(X), np.array(formula.constants)
    variance = np.full_like(values, known.noise if new_rows else 0.0)
    for step in _STEP * _axes(np.array(known.covariance)):
        above, below = (formula.with_constants(constants + each)(X) for each in (step, -step))
        variance += ((above - below) / (2 * _STEP)) ** 2
    estimated = member.accuracy is None and member.reduced_chi2 is None
    tail = (1 + level) / 2
    reach = (stdtrit(known.freedom, tail) if estimated else ndtri(tail)) * np.sqrt(variance)
    return values - reach, values + reach


def _axes(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """(axes, constants): independent changes of the constants, each of one standard error."""
    if not covariance.any():
        return np.empty((0, len(covariance)))
    errors = np.sqrt(covariance.diagonal())
    scales = np.where(errors > 0, errors, 1)
    sizes, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    # An axis that rounding has hidden is taken as long as it can be.
    return np.sqrt(sizes.clip(min=np.finfo(float).eps * sizes[-1]))[:, None] * axes.T * errors
