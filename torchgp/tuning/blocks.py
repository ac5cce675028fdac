"""The covariance of a fit with several targets or classes, or with constants for each group.

It rests on a QR factorisation that keeps the block structure. Each group's own columns are made
orthonormal on its rows and taken out of the shared columns, whose remainder is factorised whole.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.language.losses import LOGISTIC, SQUARED
from torchgp.problems.weighting import host, row_weights
from torchgp.tuning.covariance import (
    INVOLVED,
    LIKELIHOODS,
    REDUNDANT,
    Array,
    independent,
    pull_and_curvature,
    unit_factor,
)

SPANNED = 1e-6  # of a column's square is left


class Blocks:
    """The factors of `own` and `shared` columns (parameters, rows), sorted by `group`."""

    def __init__(self, own: Array, shared: Array, group: np.ndarray, count: int) -> None:
        self.group, self.count = group, count
        self._firsts = np.flatnonzero(np.diff(group, prepend=-1))
        size, lengths = len(own), np.sqrt(self.sums(own * own))
        self.own_basis, triangle = np.zeros_like(own), np.zeros((count, size, size))
        #: (groups, own): whether a column is more than a combination of those before it.
        self.own_free = np.zeros((count, size), bool)
        for j in range(size):
            rest, triangle[:, :j, j] = self._reduced(own[j], j)
            length = np.sqrt(self.sums([rest * rest])[:, 0])
            apart = self.own_free[:, j] = length > REDUNDANT * lengths[:, j]
            triangle[:, j, j] = np.where(apart, length, 1)
            self.own_basis[j] = rest * (apart / triangle[:, j, j])[group]
        self.own_back = np.linalg.inv(triangle)

        rests, follow = np.zeros_like(shared), np.zeros((count, size, len(shared)))
        for j, column in enumerate(shared):
            rests[j], follow[..., j] = self._reduced(column, size)
        self.follow = -self.own_back @ follow  # how each group's own move with the shared
        whole = np.linalg.norm(shared, axis=1)
        factor, left = unit_factor(torch.from_numpy(rests))
        self.factor = factor * left / np.where(whole > 0, whole, 1)
        self.free = free = independent(self.factor, range(len(shared)))
        self.back = np.zeros((len(shared), len(free)))
        self.back[free] = np.linalg.inv(np.linalg.qr(factor[:, free], mode="r")) / left[free, None]
        self.basis = self.back.T @ rests

        # A parameter is not determined if it has a part in a change that has no effect.
        spare = [j for j in range(len(shared)) if j not in free]
        idle = (np.eye(len(shared)) - self.back @ self.basis @ rests.T)[:, spare]
        idle /= np.where(whole[spare] > 0, whole[spare], 1)
        own_idle = self.own_back * (~self.own_free / np.where(lengths > 0, lengths, 1))[:, None]
        parts = np.abs(np.concatenate([own_idle, self.follow @ idle], 2)) * lengths[..., None]
        self.own_determined = self.own_free & ~(parts > INVOLVED).any(2)
        self.determined = (whole > 0) & ~(np.abs(idle) * whole[:, None] > INVOLVED).any(1)

    def sums(self, columns: Sequence[Array] | Array) -> Array:
        """(groups, columns): over each group's rows."""
        found = np.zeros((self.count, len(columns)))
        if len(columns):
            found[self.group[self._firsts]] = np.add.reduceat(columns, self._firsts, 1).T
        return found

    def _reduced(self, column: Array, first: int) -> tuple[Array, Array]:
        """Less its share (groups, first) of each of the `first` own columns' basis."""
        shares, basis = np.zeros((self.count, first)), self.own_basis[:first]
        for _ in range(2 * bool(first)):
            shares += (share := self.sums(basis * column))
            column = column - (basis * share.T.take(self.group, 1)).sum(0)
            # Once leaves too much rounding in a column that is nearly spanned.
            if (self.sums([column * column])[:, 0] >= SPANNED * np.square(share).sum(1)).all():
                break
        return column, shares

    @property
    def leverage(self) -> Array:
        """(rows,): the degrees of freedom that the fit takes from each."""
        return np.square(self.own_basis).sum(0) + np.square(self.basis).sum(0)

    def covariance(self, variance: Array) -> tuple[Array, Array]:
        """That of the shared parameters; and of each group's own with those, then each other.

        `variance` is that of each row's residual, weighted as the columns are.
        """
        size, every = len(self.own_basis), [*self.basis, *self.own_basis]
        shared = self.back @ (self.basis * variance) @ self.basis.T @ self.back.T
        moments = np.zeros((self.count, size, len(every)))
        for j, column in enumerate(self.own_basis):
            if variance.min() == variance.max():  # the basis is orthonormal
                moments[:, j, len(self.basis) + j] = variance[0] * self.own_free[:, j]
            else:
                moments[:, j] = self.sums(np.vstack(every) * (column * variance))
        across, within = np.split(self.own_back @ moments, [len(self.basis)], 2)
        across, follow = across @ self.back.T, self.follow
        mixed = across + follow @ shared
        own = within @ self.own_back.swapaxes(1, 2) + across @ follow.swapaxes(1, 2)
        own += follow @ mixed.swapaxes(1, 2)
        return (shared + shared.T) / 2, np.concatenate([mixed, own], 2)


class Joint(NamedTuple):
    """As `Estimate`. The parameters are the shared ones, and then a group's own."""

    blocks: Blocks
    covariance: Array | None  # (shared, shared)
    by_group: Array  # (groups, own, parameters)
    noises: list[float]  # of each target
    freedoms: list[float]

    def has_band(self, excused: np.ndarray | bool = False) -> np.ndarray:
        """(groups,): those whose rows determine as many constants as any's, but the `excused`."""
        ranks = (self.blocks.own_free | excused).sum(1)
        return (ranks == ranks.max()) & np.isfinite(self.by_group).all((1, 2))


@np.errstate(all="ignore")
def joint_estimate(
    jacobians: Tensor,
    targets: Sequence[Data],
    free: np.ndarray,
    own: int,
    group: np.ndarray,
    stands_for: Array | float = 1.0,
    precision: float | None = None,
    shares: Sequence[float] = (),
) -> Joint | None:
    """`jacobians` (outputs, 1 + parameters, rows) are on `targets`, or on one table of classes.

    `free` (groups, parameters) marks what was fitted, and the last `own` parameters are a group's.
    A row `stands_for` so many. A target's loss counts by its `shares`. None if a value is infinite.
    """
    values, slopes = host(jacobians[:, 0]), host(jacobians[:, 1:]) * free.T.take(group, 1)
    outputs, times = len(values), np.broadcast_to(stands_for, values.shape[1:])
    if is_softmax := outputs > len(targets):
        chance = host(jacobians[:, 0].softmax(0))
        slopes -= (chance[:, None] * slopes).sum(0)
        residuals, weights = np.zeros_like(values), row_weights(targets[0]) * chance
    else:
        residuals, weights = np.array(list(map(_squares, jacobians[:, 0], targets))).swapaxes(0, 1)
    factors = np.array(shares or [1.0] * outputs)[:, None]
    root = np.sqrt(weights * times * factors)
    group = np.tile(group, outputs)
    order = group.argsort(kind="stable")
    columns = np.hstack(list(slopes * root[:, None])).take(order, 1)
    if not np.isfinite(np.square(columns).sum() + values.sum()):
        return None
    first = len(columns) - own
    blocks = Blocks(columns[first:], columns[:first], group[order], len(free))
    leverage = np.empty(len(order))
    leverage[order] = blocks.leverage
    rows = ((weights > 0) * times).sum(1)
    freedoms = (rows - leverage.reshape(outputs, -1).sum(1)).round(6).tolist()

    noises, variance = [math.inf] * len(targets), np.full(values.shape, np.nan)
    if is_classifier := targets[0].loss is LOGISTIC:
        freedoms = [rows.max() - leverage.sum()]
        chosen = values.argmax(0) if is_softmax else values[0] > 0
        if (chosen != host(targets[0].target)).any():  # or else the likelihood has no maximum
            variance[:] = row_weights(targets[0])
    for place, data in enumerate(() if is_classifier else targets):
        fitted, found = rows[place] - freedoms[place], math.nan
        if precision is not None and data.loss is SQUARED:
            found = 1 / precision
        elif freedoms[place] > 0 and data.loss.value in LIKELIHOODS:
            found = (weights * times * residuals**2)[place].sum() / freedoms[place]
        elif freedoms[place] > 0:
            found = _robust_variance(jacobians[place, 0], data, round(fitted / times.mean()))
        variance[place] = found * factors[place]
        noises[place] = float(found) if data.loss is SQUARED else math.inf
    covariance, by_group = blocks.covariance(variance.ravel()[order])
    known = np.isfinite(variance.sum() + covariance.sum())
    return Joint(blocks, covariance if known else None, by_group, noises, freedoms)


def _squares(values: Tensor, data: Data) -> tuple[Array, Array]:
    """The residuals, and weights that are in proportion to the loss's expected curvature."""
    residual, stiffness = data.loss.near(values, data.target.to(values))
    if data.loss is LOGISTIC:
        stiffness = values.sigmoid() * (-values).sigmoid()
    elif data.loss.value not in LIKELIHOODS:
        return host(residual), row_weights(data) ** (2 / data.loss.degree)
    return host(residual), row_weights(data) * host(stiffness)


def _robust_variance(values: Tensor, data: Data, fitted: int) -> float:
    """The sandwich estimator with one curvature for all rows, as a group has too few for its own.

    A fit may pass through a row for each of its `fitted` constants, so those rows are left out.
    """
    y, weights = data.target.to(values), torch.from_numpy(row_weights(data))
    kept = (y - values).abs().argsort()[fitted * (data.loss.name != "huber") * data.loss.robust :]
    if (found := pull_and_curvature(values[kept], y[kept], weights[kept], data, 0)) is None:
        return math.nan
    pull, curvature = (weights[kept] * each for each in found)
    total = (weights[kept] ** (2 / data.loss.degree)).sum()
    return float(pull.square().sum() * total / curvature.sum() ** 2 * len(kept) / (len(y) - fitted))
