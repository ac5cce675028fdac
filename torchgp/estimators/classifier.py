"""Symbolic classification as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from torchgp.estimators.base import SymbolicEstimator, name_of, row_values, without_groups
from torchgp.io.model import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicClassifier(ClassifierMixin, SymbolicEstimator):
    """Finds a short formula for the log odds of the second of two classes, or a score for each.

    It has the parameters and attributes of `SymbolicRegressor`, but `loss` is always the log loss.
    `class_weight` is "balanced", or a weight by label.
    """

    class_weight: str | Mapping[Any, float] | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        constants_by: Any = None,
    ) -> Self:
        """Searches. With `groups`, a label for each row, `validation` holds out whole groups.

        `constants_by` gives each group of rows its own constants: it is a label for each row, or
        the name of the column of `X` with them.
        """
        from torchgp.problems.classification import Classification

        (X, labels, group), target = without_groups(X, constants_by), name_of(y, "y")
        X, y = self._training(X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        problem = Classification(
            X,
            y,
            row_values(sample_weight),
            self._variables(),
            class_weight=self.class_weight,
            groups=labels,
            target=target,
        )
        self._search(problem, X, groups, group=group)
        return self

    def predict(self, X: Any, constants_by: Any = None) -> NDArray[Any]:
        """The likeliest class of each row; the first, with a warning, where that is undefined."""
        labels = self._model().predict(*self._grouped_rows(X, constants_by))
        return labels.astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any, constants_by: Any = None) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        return self._model().predict_proba(*self._grouped_rows(X, constants_by))

    def decision_function(self, X: Any, constants_by: Any = None) -> Floats:
        """The log odds of the second of two classes, or else (rows, classes) of scores."""
        return self._model().decision_function(*self._grouped_rows(X, constants_by))

    def prediction_band(
        self, X: Any, level: float = 0.95, constants_by: Any = None
    ) -> tuple[Floats, Floats]:
        """For each row, the ends of an interval for the log odds, if the formula is right."""
        rows, groups = self._grouped_rows(X, constants_by)
        return self._model().prediction_band(rows, level, groups=groups)
