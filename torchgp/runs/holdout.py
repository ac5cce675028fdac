"""Rows that the search never sees, and the loss of a formula on them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import DataError
from torchgp.language.expression import Expression


class Rows(NamedTuple):
    X: NDArray[Any]  # (rows, variables)
    y: NDArray[Any]  # (rows,)
    weights: NDArray[Any] | None  # (rows,)

    def take(self, rows: NDArray[Any]) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.X[rows], self.y[rows], weights)

    def loss(self, expression: Expression) -> float:
        """The mean squared error; infinite if the formula is undefined on any row."""
        with np.errstate(all="ignore"):
            loss = np.average((expression(self.X) - self.y) ** 2, weights=self.weights)
        return float(loss) if math.isfinite(loss) else math.inf


def split(
    rows: Rows,
    share: float,
    seed: int,
    groups: ArrayLike | None = None,
    extrapolate: ArrayLike | None = None,
) -> tuple[Rows, Rows]:
    """The training rows and the held-out rows, each in their order and neither empty.

    The held-out rows are random, or whole `groups`, or those highest in `extrapolate`. Rows of
    weight 0 are in neither part.
    """
    count = len(rows.y)
    kept = np.arange(count) if rows.weights is None else np.flatnonzero(rows.weights)
    rng = np.random.default_rng(seed)
    # Rows are held out in turns. Those that must stay together share a turn.
    if extrapolate is not None:
        ranks = _ranks(extrapolate, count, kept)
        turns, units = ranks.max() - ranks, "different values in the column to extrapolate"
    elif groups is not None:
        ranks = _ranks(groups, count, kept)
        turns, units = rng.permutation(ranks.max() + 1)[ranks], "groups"
    else:
        turns, units = rng.permutation(len(kept)), "rows"
    held_after = np.bincount(turns).cumsum()[:-1]
    if not len(held_after):
        raise DataError(f"validation needs at least two {units}")
    held = turns <= np.abs(held_after - share * len(kept)).argmin()
    return rows.take(kept[~held]), rows.take(kept[held])


def _ranks(labels: ArrayLike, count: int, kept: NDArray[np.intp]) -> NDArray[np.intp]:
    values = np.asarray(labels)
    if values.shape != (count,):
        raise DataError(f"expected one label for each of {count} rows, got shape {values.shape}")
    sortable = values.astype(str) if values.dtype == object else values
    return np.unique(sortable[kept], return_inverse=True)[1]
