"""A search's best distinct formulas as features, for a scikit-learn pipeline."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.estimators.base import SymbolicEstimator, name_of, row_values, target_names
from torchgp.estimators.features import distinct_formulas
from torchgp.io.model import Floats, Model
from torchgp.io.predicting import warn_of_undefined

if TYPE_CHECKING:
    from torchgp.runs.driver import Run

TASKS = ("auto", "regression", "classification")
MOST_CODED_CLASSES = 10  # integers with more values than this are taken for a quantity


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicTransformer(TransformerMixin, SymbolicEstimator):
    """Searches for formulas that explain `y`, and gives the best distinct ones as new columns.

    There are `n_components` at most, and no two are as alike as `max_correlation`. With
    `task="auto"`, text, booleans and integers of up to ten values are classes. Its other parameters
    are those of `SymbolicRegressor`. After `fit`, `formulas_` has the columns' formulas.
    """

    n_components: int = 5
    max_correlation: float = 0.99
    task: Literal["auto", "regression", "classification"] = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches. With `groups`, a label for each row, `validation` holds out whole groups."""
        from torchgp.problems.classification import Classification
        from torchgp.problems.regression import Regression

        self._check_parameters()
        name, names = name_of(y, "y"), target_names(y)
        X, y = self._training(X, y, multi_output=True)
        given = row_values(sample_weight), self._variables()
        if self.task == "classification" or (self.task == "auto" and _are_classes(y)):
            self._search(Classification(X, y, *given, target=name), X, groups)
        else:
            y = y.astype(np.float64) if y.dtype == object else y
            self._search(Regression(X, y, *given, target=names), X, groups)
        return self

    def transform(self, X: Any) -> Floats:
        """(rows, formulas); NaN, with a warning, where a formula is undefined."""
        rows = self._rows(X)
        values = np.array([formula(rows) for formula in self.formulas_]).T
        warn_of_undefined(defined := np.isfinite(values))
        values[~defined] = np.nan  # which an imputer can fill, unlike infinity
        return values

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The formulas as text. `input_features` names the columns of an array."""
        check_is_fitted(self)
        names = self._variables() if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and names != self._variables():
            raise DataError("input_features is not equal to feature_names_in_")
        if len(names) != self.n_features_in_:
            raise DataError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}"
            )
        variables = tuple(map(str, names))
        return np.array([str(replace(f, variables=variables)) for f in self.formulas_], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _keep(self, model: Model, run: "Run") -> None:
        super()._keep(model, run)
        searched = run.problem.X.numpy(force=True)
        self.formulas_ = distinct_formulas(
            model.result, searched, self.n_components, self.max_correlation
        )

    def _check_parameters(self) -> None:
        count, alike = self.n_components, self.max_correlation
        if self.task not in TASKS:
            raise SettingsError(f"task: {unknown('task', str(self.task), TASKS)}")
        if not (isinstance(count, Integral) and count >= 1):
            raise SettingsError(f"n_components: should be a whole number from 1, not {count!r}")
        if not (isinstance(alike, Real) and 0 < alike <= 1):
            raise SettingsError(f"max_correlation: should be above 0 and at most 1, not {alike!r}")


def _are_classes(y: NDArray[Any]) -> bool:
    if y.size > len(y):
        return False
    if y.dtype == object:
        y = np.array(y.tolist())
    if y.dtype.kind in "iub":
        return 2 <= len(np.unique(y)) <= MOST_CODED_CLASSES
    return y.dtype.kind != "f"
