"""Fitness as the error in predicting one column, or several."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import as_floats
from torchgp.engine.grammar import Grammar
from torchgp.errors import DataError
from torchgp.fitting.losses import resolve_loss
from torchgp.language.losses import AUTO
from torchgp.problems.problem import TableProblem, require_finite
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import GroupedTargetScorer, TargetScorer
from torchgp.settings import Settings

_LARGEST_TARGET = 1e150  # its square must fit in float64


class Regression(TableProblem):
    """Predict `y` (rows,) from `X` (rows, variables). A `y` of several columns makes a team.

    A row with a weight of zero is dropped. `sigma` is the standard error of each row's target.
    With `groups`, a label for each row, each group gets its own constants. `target` is the name of
    `y`, or of each of its columns. Arrays and tensors are used without a copy.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        variables: Sequence[str] | None = None,
        *,
        sigma: Any = None,
        groups: Any = None,
        target: str | Sequence[str] | None = None,
    ) -> None:
        if y is None:
            raise DataError("a regression needs a target y")
        values = as_floats(y, "y")
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim not in (1, 2) or values.shape[1:] == (0,):
            raise DataError(f"y must be (rows,) or (rows, targets), not {tuple(values.shape)}")
        self.outputs = _names(y, values, target)
        #: The factor from a weight to an inverse variance, where `sigma` is known.
        self.precision: float | None = None
        if sigma is not None:
            weights = _inverse_variances(sigma, weights, len(values))
            self.precision = float(weights.mean())
        self._take(X, values, weights, variables)
        columns = self.y.view(len(self), -1) if self.y.ndim == 1 else self.y
        require_finite(columns, self.outputs)
        for size in torch.maximum(columns.amax(0), -columns.amin(0)).tolist():
            if not 1 / _LARGEST_TARGET < (size or 1) < _LARGEST_TARGET:
                raise DataError("the squares of y are beyond float64; give it in other units")
        self._take_groups(groups)

    def subset(self, rows: Tensor | slice) -> "Regression":
        part = super().subset(rows)
        if self.precision is not None and self.weights is not None:
            part.precision = self.precision * float(self.weights[rows].mean())
        return part

    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        loss = resolve_loss(settings.loss, self.targets, settings.huber_delta, settings.quantile)
        table = self.data(grammar.device, loss)
        if self.precision is not None and table.weights is not None and loss.degree != 2:
            weights = table.weights ** (loss.degree / 2)  # the loss of an error over its sigma
            table = table.changed(weights=weights / weights.mean())
        variances = None if self.precision is None else (self.weights, self.precision)
        given = table, grammar, backend, variances
        scorer = (
            GroupedTargetScorer(*given, names=self.groups, settings=settings)
            if self.groups
            else TargetScorer(*given)
        )
        # Sigmas state the noise, and logic has none.
        scorer.learns_noise = settings.loss == AUTO and variances is None and scorer.repeats == 1
        return scorer


def _names(y: Any, values: Tensor, target: str | Sequence[str] | None) -> tuple[str, ...]:
    count = 1 if values.ndim == 1 else values.shape[1]
    if target is None:
        own = list(getattr(y, "columns", [getattr(y, "name", None)]))
        named = len(own) == count and all(isinstance(name, str) for name in own)
        target = own if named else ["y"] if count == 1 else [f"y{i}" for i in range(count)]
    names = (target,) if isinstance(target, str) else tuple(target)
    if len(set(names)) != count or len(names) != count:
        raise DataError(f"target must be {count} different name(s), one for each column of y")
    return names


def _inverse_variances(sigma: Any, weights: Any, rows: int) -> Tensor:
    if weights is not None:
        raise DataError("give weights or sigma, not both: a sigma is a weight of 1/sigma**2")
    errors = as_floats(sigma, "sigma").double().flatten()
    if len(errors) != rows:
        raise DataError(f"sigma must have one value for each of the {rows} rows, not {len(errors)}")
    usable = (errors > 1 / _LARGEST_TARGET) & (errors < _LARGEST_TARGET)
    if not usable.all():
        row = int((~usable).nonzero()[0])
        raise DataError(f"sigma must be above zero and finite, but is {errors[row]:g} in row {row}")
    return errors**-2
