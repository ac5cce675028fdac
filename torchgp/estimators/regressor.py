"""Symbolic regression as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import MultiOutputMixin, RegressorMixin

from torchgp.estimators.base import SymbolicEstimator, row_values, target_names, without_groups
from torchgp.io.model import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicRegressor(MultiOutputMixin, RegressorMixin, SymbolicEstimator):
    """Finds a short formula for `y`, or for each of its columns, in terms of the columns of `X`.

    Every field of `Settings` is a keyword parameter, with `random_state` for `seed`. With
    `validation_extrapolate`, a column's name or position, `validation` holds out the rows that
    are highest in that column. `verbose` shows the dashboard, `callbacks` are called after each
    generation, and with `warm_start` each `fit` goes on from the last.

    After `fit`, `expression_` is the formula that `predict` uses, and `front_` has the best
    formula of each size.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        sigma: Any = None,
        constants_by: Any = None,
    ) -> Self:
        """Searches. With `groups`, a label for each row, `validation` holds out whole groups.

        `sigma` is the standard error of each row's target. `constants_by` gives each group of rows
        its own constants: it is a label for each row, or the name of the column of `X` with them.
        """
        from torchgp.problems.regression import Regression

        (X, labels, group), target = without_groups(X, constants_by), target_names(y)
        X, y = self._training(X, y, y_numeric=True, multi_output=True)
        problem = Regression(
            X,
            y,
            row_values(sample_weight),
            self._variables(),
            sigma=row_values(sigma),
            groups=labels,
            target=target,
        )
        self._search(problem, X, groups, group=group)
        return self

    def predict(self, X: Any, constants_by: Any = None) -> Floats:
        """A value for each row and target; not finite, with a warning, where it is undefined."""
        return self._model().predict(*self._grouped_rows(X, constants_by))

    def prediction_band(
        self, X: Any, level: float = 0.95, new_rows: bool = False, constants_by: Any = None
    ) -> tuple[Floats, Floats]:
        """For each row, the ends of an interval for the formula's value, if the formula is right.

        With `new_rows` it is for a new measurement.
        """
        rows, groups = self._grouped_rows(X, constants_by)
        return self._model().prediction_band(rows, level, new_rows, groups)
