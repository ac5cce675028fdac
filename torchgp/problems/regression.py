"""Fitness as the error in predicting one column, or several."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data, as_floats
from torchgp.engine.grammar import Grammar
from torchgp.errors import DataError
from torchgp.fitting.losses import resolve_loss
from torchgp.language.front import Member
from torchgp.language.losses import AUTO, SQUARED, Loss
from torchgp.problems.problem import TableProblem, require_finite
from torchgp.problems.rescaling import LARGEST, scale_for
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import GroupedTargetScorer, TargetScorer
from torchgp.settings import Settings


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
        #: For each target, what a search divides it by: 1, unless its squares overflow.
        self.scales = tuple(map(scale_for, columns.T))
        self._take_groups(groups)

    def subset(self, rows: Tensor | slice) -> "Regression":
        part = super().subset(rows)
        if self.precision is not None and self.weights is not None:
            part.precision = self.precision * float(self.weights[rows].mean())
        return part

    def data(self, device: torch.device, loss: Loss = SQUARED) -> Data:
        data, scales = super().data(device, loss), self.scales + (1.0,) * bool(self.groups)
        return data.changed(y=self.y / self.y.new_tensor(scales)) if self.is_rescaled else data

    def predictions(self, member: Member) -> Tensor:
        values = super().predictions(member)
        return values / values.new_tensor(self.scales)[:, None]

    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        if settings.template or settings.target_range or settings.huber_delta or self.precision:
            self.require_ordinary("a template, target_range, huber_delta or sigma")
        table = self.data(grammar.device)
        targets = table.target[:, :-1].squeeze(1) if self.groups else table.target
        loss = resolve_loss(settings.loss, targets, settings.huber_delta, settings.quantile)
        table = table.changed(loss=loss)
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
        scorer.scales = self.scales
        return scorer

    @property
    def is_rescaled(self) -> bool:
        """Whether a search sees some target in another unit."""
        return any(scale != 1 for scale in self.scales)

    def require_ordinary(self, feature: str) -> None:
        """Raises `DataError` for a `feature` that cannot follow the target into another unit."""
        if self.is_rescaled:
            raise DataError(
                f"the squares of {', '.join(self.outputs)} are beyond float64, which {feature} "
                "cannot handle; give it in other units, or take its logarithm"
            )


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
    usable = (errors > 1 / LARGEST) & (errors < LARGEST)
    if not usable.all():
        row = int((~usable).nonzero()[0])
        if 0 < (error := float(errors[row])) < torch.inf:
            raise DataError(
                f"the square of a sigma of {error:g} is beyond float64; use other units"
            )
        raise DataError(f"sigma must be above zero and finite, but is {error:g} in row {row}")
    return errors**-2
