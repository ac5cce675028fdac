"""Rounds constants as far as their standard errors allow."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from torchgp.language.algebra import numbers
from torchgp.model_selection.prior import FACTOR_OF_ONE, PRIOR_WIDTH

Floats = NDArray[np.float64]

_FURTHEST = 0.3  # of a constant's size; beyond it the linear model of the fit is not trusted
#: A fitted constant is seldom a round number, so on noisy data one must save this many nats more.
_BY_CHANCE = 6.0


def roundings(
    values: Floats, gram: Floats, exponents: Sequence[bool], most_nats: float, keep_fitted: bool
) -> Iterator[Floats]:
    """`values` with one more of them rounded each time, while that shortens the description.

    `gram` is the inverse of their covariance. The others follow each rounded constant, as the
    linear model of the fit has them. With `keep_fitted`, only the `exponents` are rounded freely.
    """
    scale = np.sqrt(gram.diagonal())
    if not (np.isfinite(gram).all() and scale.all()):
        return
    unit = gram / scale / scale[:, None] + 1e-14 * np.eye(len(values))
    covariance, free = np.linalg.inv(unit), list(range(len(values)))
    while free:
        errors = np.sqrt(abs(covariance.diagonal())) / scale
        gain, rounded, place = max(
            (*_best(values[i], errors[i], most_nats, keep_fitted, exponents[i]), i) for i in free
        )
        if not gain > 0:
            return
        column = covariance[place] / covariance[place, place]
        values = values + column * scale[place] / scale * (rounded - values[place])
        values[place] = rounded
        covariance = covariance - np.outer(column, covariance[place])
        covariance[place] = covariance[:, place] = 0
        free.remove(place)
        yield values


@cache
def _table() -> tuple[Floats, Floats]:
    return np.array(list(numbers.named())), np.array(list(numbers.named().values()))


def _best(
    value: float, error: float, most_nats: float, keep_fitted: bool, is_exponent: bool
) -> tuple[float, float]:
    """The nats that the best round number near `value` saves, and that number."""
    size = abs(float(value))
    if not (0 < error < math.inf and math.isfinite(size)):
        return -math.inf, value
    decimals, (candidates, nats) = numbers.decimals(size), _table()
    candidates, nats = (
        np.append(candidates, decimals),
        np.append(nats, [*map(numbers.nats, decimals)]),
    )
    if keep_fitted:
        ordinary = is_exponent & (12 * candidates == np.round(12 * candidates)) & (nats < 6)
        nats = np.where(ordinary, nats, np.where(candidates == 1, FACTOR_OF_ONE, nats + _BY_CHANCE))
        nats[candidates == 0] = math.inf  # pruning drops terms
    distance = abs(candidates - size)
    near = (distance <= _FURTHEST * size) | (candidates == 0)
    lengths = np.where(near, nats + 0.5 * np.minimum(distance / error, 1e9) ** 2, np.inf)
    stated = min(
        math.log(PRIOR_WIDTH * max(size / error, 1)), math.inf if keep_fitted else most_nats
    )
    best = lengths.argmin()
    if candidates[best] == 0:  # the term goes altogether
        stated = most_nats
    return stated - lengths[best], math.copysign(candidates[best], value) + 0.0
