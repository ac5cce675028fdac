"""The rows of data that a fit is scored and drawn on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError, unknown
from torchgp.io.model import Model
from torchgp.io.predicting import probabilities
from torchgp.language.front import group_name

MAX_ROWS = 2000  # more dots than this hide each other

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rows:
    X: Floats  # (rows, variables)
    y: Floats  # (rows, targets), or (rows, classes) with a 1 at each row's class
    groups: NDArray[np.str_] | None  # (rows,)
    sigma: Floats | None  # (rows,)
    weights: Floats | None  # (rows,); with sigmas, their inverse squares
    numbers: NDArray[np.int64] | None  # (rows,): places in the user's table, from 0
    set_aside: NDArray[np.bool_]  # (rows,): the search's gross errors
    total: int  # how many rows these were drawn from
    table: str | None = None  # its name, unless they are the run's own training rows
    most: int = MAX_ROWS  # that are drawn

    @classmethod
    def of(
        cls,
        model: Model,
        X: NDArray[Any],
        y: NDArray[Any],
        groups: Any = None,
        sigma: Any = None,
        weights: Any = None,
    ) -> "Rows":
        """Those that have no empty cell. The columns are in the model's order."""
        if X.ndim != 2 or X.shape[1] != len(model.variables) or not len(X):
            raise DataError(f"expected X of shape (rows, {len(model.variables)}), got {X.shape}")
        count, targets = len(X), 1 if model.classes else len(model.outputs)
        if y.shape[:1] != (count,) or y.size != count * targets:
            raise DataError(f"expected y of shape ({count}, {targets}), got {y.shape}")
        for name, given in {"group": groups, "sigma": sigma, "weight": weights}.items():
            if given is not None and np.shape(given) != (count,):
                raise DataError(
                    f"expected a {name} for each of {count} rows, got {np.shape(given)}"
                )
        if sigma is not None and (weights is not None or model.classes):
            raise DataError("a sigma goes with neither weights nor a classifier; leave it out")
        X, y = _numbers(X), y.reshape(count, targets)
        y = _one_hot(model, y[:, 0]) if model.classes else _numbers(y)
        whole: Any = np.isfinite(X).all(1) & np.isfinite(y).all(1)
        if sigma is not None:
            if ((sigma := _numbers(sigma)) <= 0).any():
                raise DataError(f"the sigma of row {np.argmax(sigma <= 0) + 1} is not above zero")
            weights = (np.fmin.reduce(sigma) / sigma) ** 2
        if weights is not None:
            if ((weights := _numbers(weights)) < 0).any():
                raise DataError(f"the weight of row {np.argmax(weights < 0) + 1} is negative")
            whole &= np.isfinite(weights) & (weights > 0)
        if not whole.any():
            raise DataError("there is no row to plot: each has an empty or infinite cell")
        groups = None if groups is None else _names(groups)
        marks = np.zeros(count, bool)
        rows = cls(X, y, groups, sigma, weights, np.arange(count), marks, int(whole.sum()))
        return rows if whole.all() else rows.subset(whole)

    def __len__(self) -> int:
        return len(self.X)

    def subset(self, kept: NDArray[Any]) -> "Rows":
        """Those at some places, or where a mask is true."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return Rows(**own | {k: v[kept] for k, v in own.items() if isinstance(v, np.ndarray)})

    def marked(self, outliers: tuple[int, ...]) -> "Rows":
        """With the rows of these numbers set aside."""
        if self.numbers is None:
            return self
        return replace(self, set_aside=np.isin(self.numbers, outliers))

    @cached_property
    def drawn(self) -> "Rows":
        """At most `most` of them at random, with those set aside first."""
        if len(self) <= self.most:
            return self
        turns = np.random.default_rng(0).random(len(self))
        turns[np.flatnonzero(self.set_aside)[: self.most // 10]] = -1
        return self.subset(np.sort(np.argpartition(turns, self.most)[: self.most]))

    @cached_property
    def by_group(self) -> dict[str | None, NDArray[np.intp]]:
        """The places of each group's rows. Without groups, None has them all."""
        if self.groups is None:
            return {None: np.arange(len(self))}
        names = dict.fromkeys(self.groups.tolist())
        return {name: np.flatnonzero(self.groups == name) for name in names}

    @cached_property
    def medians(self) -> Floats:
        """Like `X`: the median inputs of each row's group. Each is a value that occurs."""
        found = np.empty_like(self.X)
        for places in self.by_group.values():
            found[places] = np.sort(self.X[places], axis=0)[len(places) // 2]
        return found


def predictions(model: Model, X: NDArray[Any], groups: Any = None) -> Floats:
    """Shaped like `Rows.y`, with NaN where the formula is undefined."""
    values = model.evaluate(X, groups)
    values = probabilities(values) if model.classes else values
    return np.where(np.isfinite(values), values, np.nan).reshape(len(X), -1)


def used_inputs(model: Model, output: int | None = None) -> list[int]:
    """The table's columns in the formula, or in one member of a team."""
    formula = model.expression_ if output is None else model.expression_.members[output]
    return [column for column in formula.used_columns if column < len(model.variables)]


def _numbers(values: Any) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"the data to plot is not numeric: {error}") from None


def _names(labels: Any) -> NDArray[np.str_]:
    listed = np.asarray(labels).tolist()
    names = {label: group_name(label) for label in set(listed)}
    return np.array([names[label] for label in listed])


def _one_hot(model: Model, labels: NDArray[Any]) -> Floats:
    classes, names = [group_name(each) for each in model.classes], _names(labels)
    marks = names[:, None] == np.array(classes)
    if not (known := marks.any(1)).all():
        raise DataError(unknown("class", str(names[known.argmin()]), classes))
    return marks.astype(np.float64)
