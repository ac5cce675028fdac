"""The covariance of one fit's parameters, from its Jacobian.

It works on a triangular factor and never on the normal equations, whose rounding would hide the
difference between constants that are hard to tell apart and those that cannot be.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.language.losses import LOG_SQUARED, LOGISTIC, LOSSES, SQUARED

Array = NDArray[np.float64]

#: A column is redundant if others give all of it but this share, which is rounding.
REDUNDANT = 1e-11
INVOLVED = 1e-6  # the least share of a redundant column that makes another its partner
LEAST_SIDE = 5  # rows on each side of the formula, for the density of errors to be estimated
LIKELIHOODS = [each.value for each in (SQUARED, LOG_SQUARED, LOSSES["relative"], LOSSES["poisson"])]


class Estimate(NamedTuple):
    """What the Jacobian at a fit says of the constants' errors."""

    free: list[int]  # the parameters that are not redundant, given those before them
    covariance: Array | None  # (parameters, parameters), zero for the others; None if unknown
    noise: float  # as in `Uncertainty`; infinite where rows have no one variance
    freedom: int


def unit_factor(columns: Tensor) -> tuple[Array, Array]:
    """A small matrix with the angles of `columns` (parameters, rows), and their lengths."""
    peaks = columns.abs().amax(1, keepdim=True).clamp(min=1e-300)  # their squares may overflow
    factor = torch.linalg.qr((columns / peaks).T, mode="r").R.numpy(force=True)
    lengths = np.linalg.norm(factor, axis=0)
    return factor / np.where(lengths > 0, lengths, 1), lengths * peaks[:, 0].numpy(force=True)


def independent(factor: Array, order: Iterable[int]) -> list[int]:
    """Those columns of a unit factor that are no combination of the ones before them."""
    chosen: list[int] = []
    basis = factor[:, :0]
    for index in order:
        rest = factor[:, index]
        for _ in range(2):  # once leaves too much rounding in a column that is nearly spanned
            rest = rest - basis @ (basis.T @ rest)
        if (length := math.sqrt(rest @ rest)) > REDUNDANT:
            chosen.append(index)
            basis = np.column_stack([basis, rest / length])
    return chosen


@np.errstate(all="ignore")
def estimate(
    jacobian: Tensor,
    data: Data,
    order: Iterable[int],
    rows: int,
    precision: float | None = None,
    mean_loss: float | None = None,
) -> Estimate:
    """`jacobian` (1 + parameters, rows) is on `data`, which is a sample of so many `rows`.

    The parameters that are not in `order` are held. `precision` makes a weight an inverse variance,
    and `mean_loss` is that of all rows.
    """
    values, slopes, loss = jacobian[0], jacobian[1:], data.loss
    y = data.target.to(values)
    weights = torch.ones_like(y) if data.weights is None else data.weights.to(y)
    likelihood = loss.value in LIKELIHOODS
    residual, stiffness = loss.near(values, y)
    if loss is LOGISTIC:
        stiffness = values.sigmoid() * (-values).sigmoid()
    shaped = likelihood or loss is LOGISTIC
    columns = slopes * (weights * stiffness if shaped else weights).sqrt()
    if not (columns.sum() + values.sum()).isfinite():
        return Estimate([], None, math.inf, rows)
    factor, lengths = unit_factor(columns)
    free = independent(factor, order)
    freedom, known = rows - len(free), precision is not None and loss is SQUARED
    # Parameters are this times coordinates in which the columns are orthonormal.
    back = np.zeros((len(slopes), len(free)))
    back[free] = np.linalg.inv(np.linalg.qr(factor[:, free], mode="r")) / lengths[free, None]

    def moment(row_weights: Tensor) -> Array:
        whitened = slopes.new_tensor(back).T @ slopes
        return ((whitened * row_weights) @ whitened.T).numpy(force=True)

    inner, noise = None, math.inf
    if precision is not None and known:
        inner, noise = np.eye(len(free)) / precision, 1 / precision
    elif freedom <= 0:
        pass
    elif likelihood:
        if mean_loss is None or not loss.quadratic:
            mean_loss = float((weights * stiffness * residual.square()).mean())
        dispersion = mean_loss * rows / freedom
        inner, noise = dispersion * np.eye(len(free)), dispersion if loss is SQUARED else math.inf
    elif loss is LOGISTIC:
        # Where a formula parts the classes, the likelihood has no maximum.
        inner = None if ((values > 0) == (y > 0)).all() else moment(weights.square() * stiffness)
    elif (inner := _sandwich(values, y, weights, data, moment, len(free))) is not None:
        inner *= rows / freedom
    if inner is None or not np.isfinite(whole := back @ inner @ back.T * len(data) / rows).all():
        return Estimate(free, None, noise, freedom)
    return Estimate(free, (whole + whole.T) / 2, noise, freedom)


def pull_and_curvature(
    values: Tensor, y: Tensor, weights: Tensor, data: Data, count: int
) -> tuple[Tensor, Tensor] | None:
    """Of each row's loss, after a fit of `count` constants. None where the rows are too few.

    As Powell's estimator, it takes the curvature over a window, so that a kink has one.
    """

    def pull(at: Tensor) -> Tensor:
        residual, stiffness = data.loss.near(at, y)
        return residual * stiffness

    spread = weights ** (-1 / data.loss.degree)
    errors = (y - values) / spread
    side = min(int((errors >= 0).sum()), int((errors <= 0).sum()))
    if side < LEAST_SIDE + count:
        return None
    within = min(count + round(2 * side**0.8), len(y) // 2)
    window = (errors.abs().kthvalue(within).values * spread).maximum(1e-14 * y.abs().max())
    widths = (0.4 * window, 0.7 * window, window)
    curvature = sum(pull(values - h) - pull(values + h) for h in widths) / (2 * sum(widths))
    return pull(values), torch.as_tensor(curvature)


def _sandwich(
    values: Tensor,
    y: Tensor,
    weights: Tensor,
    data: Data,
    moment: Callable[[Tensor], Array],
    count: int,
) -> Array | None:
    """Huber's estimator."""
    if (found := pull_and_curvature(values, y, weights, data, count)) is None:
        return None
    bread = moment(weights * found[1])
    if not np.isfinite(bread).all():
        return None
    sizes = np.linalg.eigvalsh(bread)
    if count and sizes[0] <= REDUNDANT * abs(sizes[-1]):
        return None
    inverse = np.linalg.inv(bread)
    return inverse @ moment((weights * found[0]).square()) @ inverse
