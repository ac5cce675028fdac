"""Symbolic regression as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from torchgp.errors import SettingsError, unknown
from torchgp.estimators.parameters import Parameters, settings_of
from torchgp.io.model import Fitted, Model
from torchgp.language.arrays import without_torch

_DTYPES = [np.float64, np.float32]  # anything else is converted to the first


class SymbolicRegressor(Parameters, Fitted, RegressorMixin, BaseEstimator):
    """Finds a short formula for `y` in terms of the columns of `X`.

    Every field of `Settings` is a keyword parameter, with `random_state` for `seed`. With
    `validation_extrapolate`, a column's name or position, `validation` holds out the rows that
    are highest in that column.

    After `fit`, `expression_` is the formula that `predict` uses, and `front_` has the best
    formula of each size.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches. With `groups`, a label for each row, `validation` holds out whole groups."""
        # Imported here, so that a pickled estimator predicts without loading torch.
        from torchgp.problems.regression import Regression
        from torchgp.runs.driver import Run

        settings = settings_of(self)
        target = getattr(y, "name", None)
        self.__dict__.pop("model_", None)  # a failed refit must not pair it with new columns
        X, y = validate_data(
            self, without_torch(X), without_torch(y), dtype=_DTYPES, y_numeric=True
        )
        names = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(X.shape[1]))))
        weights = None if sample_weight is None else np.asarray(without_torch(sample_weight))
        run = Run(
            Regression(X, y, weights, names, target=target if isinstance(target, str) else "y"),
            settings,
            validation_groups=without_torch(groups),
            extrapolate=self._column_to_extrapolate(X, names),
        )
        self.model_ = run.execute()
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """One value for each row; not finite, with a warning, where the formula is undefined."""
        check_is_fitted(self)
        return self._evaluate(validate_data(self, without_torch(X), dtype=_DTYPES, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _column_to_extrapolate(self, X: NDArray[Any], names: list[str]) -> NDArray[Any] | None:
        column = self.validation_extrapolate
        if column is None:
            return None
        if column in names:
            return X[:, names.index(column)]
        if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
            return X[:, column]
        raise SettingsError(f"validation_extrapolate: {unknown('column', str(column), names)}")
