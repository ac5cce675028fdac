"""The rows of data that a fit is drawn on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError, unknown
from torchgp.io.model import Model
from torchgp.io.predicting import probabilities
from torchgp.language.front import group_name

MAX_ROWS = 2000  # more dots than this hide each other


@dataclass(frozen=True)
class Rows:
    X: NDArray[np.float64]  # (rows, variables)
    y: NDArray[np.float64]  # (rows, targets), or (rows, classes) with a 1 at each row's class
    groups: NDArray[np.str_] | None  # (rows,)
    total: int  # how many rows these were drawn from

    @classmethod
    def of(cls, model: Model, X: NDArray[Any], y: NDArray[Any], groups: Any = None) -> "Rows":
        """A sample of the rows, whose columns are in the model's order."""
        if X.ndim != 2 or X.shape[1] != len(model.variables) or not len(X):
            raise DataError(f"expected X of shape (rows, {len(model.variables)}), got {X.shape}")
        targets = 1 if model.classes else len(model.outputs)
        if y.shape[:1] != X.shape[:1] or y.size != len(X) * targets:
            raise DataError(f"expected y of shape ({len(X)}, {targets}), got {y.shape}")
        if groups is not None and np.shape(groups) != (len(X),):
            raise DataError(f"expected a group for each of {len(X)} rows, got {np.shape(groups)}")
        kept = _drawn(len(X), MAX_ROWS)
        y = y[kept].reshape(len(kept), targets)
        inputs = _numbers(X[kept])
        y = _one_hot(model, y[:, 0]) if model.classes else _numbers(y)
        whole = np.isfinite(inputs).all(1) & np.isfinite(y).all(1)
        if not whole.any():
            raise DataError("there is no row to plot: each has an empty or infinite cell")
        if groups is not None:
            labels = np.asarray(groups)[kept][whole].tolist()
            groups = np.array([group_name(each) for each in labels])
        total = len(X) if len(kept) < len(X) else int(whole.sum())
        return cls(inputs[whole], y[whole], groups, total)

    def __len__(self) -> int:
        return len(self.X)

    def at_most(self, count: int) -> "Rows":
        kept = _drawn(len(self), count)
        groups = None if self.groups is None else self.groups[kept]
        return replace(self, X=self.X[kept], y=self.y[kept], groups=groups)


def predictions(model: Model, X: NDArray[Any], groups: Any = None) -> NDArray[np.float64]:
    """Shaped like `Rows.y`, with NaN where the formula is undefined."""
    values = model.evaluate(X, groups)
    values = probabilities(values) if model.classes else values
    return np.where(np.isfinite(values), values, np.nan).reshape(len(X), -1)


def used_inputs(model: Model, output: int | None = None) -> list[int]:
    """The table's columns in the formula, or in one member of a team."""
    formula = model.expression_ if output is None else model.expression_.members[output]
    return [column for column in formula.used_columns if column < len(model.variables)]


def _drawn(rows: int, most: int) -> NDArray[np.intp]:
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"the data to plot is not numeric: {error}") from None


def _one_hot(model: Model, labels: NDArray[Any]) -> NDArray[np.float64]:
    names = [group_name(each) for each in model.classes]
    places = {name: place for place, name in enumerate(names)}
    try:
        return np.eye(len(names))[[places[group_name(each)] for each in labels.tolist()]]
    except KeyError as error:
        raise DataError(unknown("class", error.args[0], names)) from None
