"""Fitness as the error in predicting a column."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data, checked_data
from torchgp.engine.linking import link
from torchgp.engine.trees import Trees
from torchgp.errors import DataError
from torchgp.problems.rounding import Rounding

_CHUNK_ROWS = 1 << 18
_INSPECTED_ROWS = 4096
#: Float32 serves columns of these sizes, whose spread is at least this share of their size.
_SINGLE_SIZES, _SINGLE_SPREAD = (1e-4, 1e5), 1e-3
_LARGEST_TARGET = 1e150  # its square must fit in float64


class Regression:
    """Predict `y` (rows,) from `X` (rows, variables), with the least mean squared error.

    A row with a weight of zero is dropped. Arrays and tensors are used without a copy.
    """

    def __init__(
        self, X: Any, y: Any, weights: Any = None, variables: Sequence[str] | None = None
    ) -> None:
        if y is None:
            raise DataError("a regression needs a target y")
        data = checked_data(X, y, weights)
        self.X, self.y, self.weights = data.X, data.target, data.weights
        if variables is None and all(isinstance(name, str) for name in getattr(X, "columns", [0])):
            variables = list(X.columns)
        count = self.X.shape[1]
        self.variables = tuple([f"x{i}" for i in range(count)] if variables is None else variables)
        if count == 0:
            raise DataError("X has no columns")
        if len(set(self.variables)) != count or len(self.variables) != count:
            raise DataError(f"variables must be {count} different names, one for each column of X")
        _require_finite(self.X, self.variables)
        _require_finite(self.y[:, None], ["y"])
        if (
            not 1 / _LARGEST_TARGET
            < (max(abs(float(end)) for end in self.y.aminmax()) or 1)
            < _LARGEST_TARGET
        ):
            raise DataError("the squares of y are beyond float64; give it in other units")

    def __len__(self) -> int:
        return len(self.y)

    def data(self, device: torch.device) -> Data:
        """All the rows, in float64."""
        return Data(self.X, self.y, self.weights, dtype=torch.float64, device=device)

    def _average(self, centre: float, power: int) -> float:
        total = 0.0
        for rows in self.data(self.X.device).pieces():
            terms = (rows.target.double() - centre) ** power
            total += float((terms if rows.weights is None else terms * rows.weights).sum())
        return total / len(self)

    @cached_property
    def positive_columns(self) -> frozenset[int]:
        return frozenset((self.X.amin(0) >= 0).nonzero()[:, 0].tolist())

    @cached_property
    def mean(self) -> float:
        first = float(self.y[0])  # measured from one value, a constant target's mean is exact
        return first + self._average(first, 1)

    @cached_property
    def variance(self) -> float:
        return self._average(self.mean, 2)

    def r2(self, loss: float) -> float:
        return 1 - loss / self.variance if self.variance else float(loss == 0)

    @cached_property
    def suits_float32(self) -> bool:
        stride = max(len(self) // _INSPECTED_ROWS, 1)
        columns = torch.column_stack([self.X[::stride].double(), self.y[::stride].double()])
        size, spread = columns.abs().amax(0), columns.amax(0) - columns.amin(0)
        held = (size > _SINGLE_SIZES[0]) & (size < _SINGLE_SIZES[1])
        return bool((held & (spread > _SINGLE_SPREAD * size) | (spread == 0)).all())

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding.of(self.y)

    def _target_error(self, y: Tensor) -> Tensor:
        # A small target can be the difference of terms of ordinary size, and have their error.
        ordinary = float(self.y[:: max(len(self) // _INSPECTED_ROWS, 1)].abs().median())
        ordinary = ordinary or math.sqrt(self.variance) or 1e-100
        return self._rounding.error(y.double()) + self._rounding.relative * ordinary

    @cached_property
    def least_loss(self) -> float:
        """Below this, losses differ by the target's rounding alone."""
        y = self.y[:: max(len(self) // _INSPECTED_ROWS, 1)]
        return max(float(self._target_error(y).square().mean()), 1e-300)

    def tolerance(self, program: Trees, data: Data, backend: Backend) -> Tensor:
        """(rows,): the residuals that the rounding of `data` explains, for one program."""
        linked, X = link(program), data.X.to(data.device, torch.float64)
        values = backend.values(linked, Data(X))[0]
        total = self._target_error(data.target.to(data.device))
        for column in program.expressions()[0].used_columns:
            nudged = X.clone()
            nudged[:, column] += Rounding.of(self.X[:, column]).error(X[:, column])
            change = backend.values(linked, Data(nudged))[0] - values
            total += change.abs().nan_to_num(0.0, 0.0)
        return total


def _require_finite(table: Tensor, names: Sequence[str]) -> None:
    if table.sum().isfinite():
        return
    for start in range(0, len(table), _CHUNK_ROWS):
        bad = (~table[start : start + _CHUNK_ROWS].isfinite()).nonzero()
        if len(bad):
            row, column = start + int(bad[0, 0]), int(bad[0, 1])
            raise DataError(
                f'"{names[column]}" is {float(table[row, column])} in row {row}; '
                "drop or fill the rows with NaN or infinity"
            )
