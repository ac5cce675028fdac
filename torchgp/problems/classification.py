"""Fitness as the log loss in predicting a label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.expansion import Nodes
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.primitives import LOG_SUM, PRIMITIVES
from torchgp.errors import DataError, SettingsError, unknown
from torchgp.language.front import Member
from torchgp.language.losses import AUTO, LOGISTIC
from torchgp.problems.groups import GroupScorer
from torchgp.problems.labels import encoded
from torchgp.problems.problem import TableProblem
from torchgp.problems.rows import RowScorer, Subproblem
from torchgp.problems.scorer import TRUTH, Scorer
from torchgp.settings import Settings

MAX_CLASSES = 50
SURE = 1e-3  # a log loss that says that every row is on its side, and far from the border


class Classification(TableProblem):
    """Predict the labels `y` (rows,), of any kind, from `X` (rows, variables).

    For two classes a formula gives the log odds of the second. For more, a team gives a score for
    each, and their softmax the probabilities. `class_weight` is "balanced", or a weight by label.
    With `groups`, a label for each row, each group gets its own constants.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        variables: Sequence[str] | None = None,
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        groups: Any = None,
        target: str = "y",
    ) -> None:
        self.target = target
        self.classes, places = encoded(y, "y")
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise DataError(
                f'a classification needs 2 to {MAX_CLASSES} classes, but "{target}" has '
                + ("only one class" if len(self.classes) == 1 else f"{len(self.classes):,}")
            )
        self._take(X, places, weights, variables)
        if class_weight is not None:
            weights = self._class_weights(class_weight)[self.y.long()]
            weights = weights if self.weights is None else weights * self.weights
            self.weights = weights / weights.mean()
        self.outputs = tuple(map(str, self.classes[len(self.classes) == 2 :]))
        self._take_groups(groups)

    def _class_weights(self, given: str | Mapping[Any, float]) -> Tensor:
        if given == "balanced":
            return 1 / _totals(self.y, self.weights, len(self.classes))
        if not isinstance(given, Mapping):
            raise SettingsError(f'class_weight must be "balanced" or a mapping, not {given!r}')
        for label, weight in given.items():
            if label not in self.classes:
                raise SettingsError(
                    f"class_weight: {unknown('class', str(label), map(str, self.classes))}"
                )
            if not 0 < weight < math.inf:
                raise SettingsError(f"class_weight: that of {label!r} must be above zero")
        return self.y.new_tensor([given.get(label, 1.0) for label in self.classes])

    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        if settings.loss not in (AUTO, "squared"):
            raise SettingsError("loss: a classification minimises the log loss; leave it unset")
        given = self.data(grammar.device, LOGISTIC), grammar, backend, len(self.classes)
        if self.groups:
            return GroupedClassScorer(*given, names=self.groups, settings=settings)
        return ClassScorer(*given)


class ClassScorer(RowScorer):
    """A softmax's loss on a row is the logistic loss of its class's lead over the others.

    So each class has a subproblem of its rows, and every back end's kernel serves.
    """

    def __init__(self, table: Data, grammar: Grammar, backend: Backend, classes: int) -> None:
        super().__init__(table, grammar, backend)
        self.classes = classes
        counts = _totals(self.targets(table)[0], table.weights, classes)
        self.priors = (counts / counts.sum()).clamp(min=1e-12)
        self.baseline = float(-(self.priors * self.priors.log()).sum())
        self.least_loss = min(SURE, 0.1 / len(table))
        self.repeats = TRUTH if _is_truth_table(table.X) else 1
        if classes > 2:
            self.predictors = tuple(_lead(self.architecture.outputs, own) for own in range(classes))

    def labelled(self, data: Data) -> Data:
        """`data` with each row's class as its one target."""
        return data.changed(y=self.targets(data)[0])

    def divide(self, data: Data) -> list[Subproblem]:
        data = self.labelled(data)
        if self.classes == 2:
            return [Subproblem(slice(None), data)]
        certain = data.changed(y=torch.ones_like(data.target))
        rows = [(data.target == own).nonzero()[:, 0] for own in range(self.classes)]
        return [Subproblem(each.to(data.device), certain[each]) for each in rows]

    def constants(self) -> list[float]:
        ones, scores = super().constants(), self.priors.log()
        scores = scores.diff() if self.classes == 2 else scores
        return (
            ones
            if self.architecture.is_template
            else ones[: self.architecture.subroutines] + scores.tolist()
        )

    def _scores(self, outputs: Tensor) -> Tensor:
        """(..., classes, rows), from the outputs."""
        return outputs if self.classes > 2 else torch.cat([torch.zeros_like(outputs), outputs], -2)

    def clues(self, leader: Population, data: Data) -> Tensor:
        truth = one_hot(self.targets(data)[0].long(), self.classes).T.double()
        return torch.cat([truth, truth - self._scores(self.outputs(leader, data)[0]).softmax(0)])

    def information(
        self, programs: Population, data: Data, tuned: Tensor, fitted: Population
    ) -> Tensor:
        return 2 * torch.stack(self.grams(programs, data, tuned)).sum(0)[:, 1:, 1:]

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        pieces = [data]
        if self.rows_apart:
            pieces = [data[start : start + (1 << 14)] for start in range(0, len(data), 1 << 14)]
        right = torch.zeros_like(loss)
        for rows in pieces:
            found = self._scores(self.fitted_values(programs, rows)).max(1).indices
            right += (found == self.targets(rows).to(data.device)).sum(1)
        pairs = zip(super().members(programs, loss, data), right.tolist(), strict=True)
        return [replace(member, accuracy=count / len(data)) for member, count in pairs]

    def loss_of(self, predictions: Tensor, data: Data) -> float:
        labels = self.targets(data)[0].long()
        losses = cross_entropy(self._scores(predictions).T, labels, reduction="none")
        losses = losses.nan_to_num(math.inf, math.inf)
        return float((losses if data.weights is None else losses * data.weights).mean())


class GroupedClassScorer(GroupScorer, ClassScorer):
    """A classification with constants for each group."""


def _totals(labels: Tensor, weights: Tensor | None, classes: int) -> Tensor:
    """(classes,): the weight of each. A weighted `bincount` would not repeat on a GPU."""
    if weights is None:
        return labels.long().bincount(minlength=classes).double()
    return torch.stack([weights[labels == own].sum(dtype=torch.float64) for own in range(classes)])


def _is_truth_table(X: Tensor) -> bool:
    """Whether each combination of two-valued inputs occurs once, so none is left to predict."""
    if len(X) != 2 ** X.shape[1]:
        return False
    high = X.amax(0) == X
    return bool((high | (X.amin(0) == X)).all()) and len(high.unique(dim=0)) == len(X)


def _lead(scores: Sequence[Nodes], own: int) -> Nodes:
    """The log odds of one class against all others."""
    first, *others = (each for place, each in enumerate(scores) if place != own)
    rest = (*first, *(node for each in others for node in (*each, LOG_SUM)))
    return (*scores[own], *rest, PRIMITIVES["sub"])
