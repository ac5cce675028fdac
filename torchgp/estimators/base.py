"""What the estimators share: their parameters, their input checks and the search itself.

Whatever needs torch is imported where it is used, so a pickled estimator predicts without it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.estimators.parameters import NAMES, Parameters, settings_of
from torchgp.export.plain import printable
from torchgp.io.model import Fitted, Model
from torchgp.io.predicting import column_names
from torchgp.language.arrays import without_torch

if TYPE_CHECKING:
    from torchgp.problems.problem import TableProblem
    from torchgp.runs.driver import Run

_DTYPES = [np.float64, np.float32]  # anything else is converted to the first


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicEstimator(Parameters, Fitted, BaseEstimator):
    validation_extrapolate: str | int | None = None
    verbose: bool = False
    callbacks: Sequence[Callable[..., Any]] | Callable[..., Any] | None = None
    warm_start: bool = False

    # `optimiser="lm"` must win over a preset, although it is the default. So the estimator
    # remembers which parameters were named.

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        estimator = super().__new__(cls)
        estimator._named = _chosen(parameters)
        return estimator

    def set_params(self, **parameters: Any) -> Self:
        super().set_params(**parameters)
        self._named: frozenset[str] = self._named | _chosen(parameters)
        return self

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        copy._named = self._named
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _training(self, X: Any, y: Any, **checks: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        self.__dict__.pop("model_", None)  # a failed refit must not pair it with new columns
        return validate_data(self, without_torch(X), without_torch(y), dtype=_DTYPES, **checks)

    def _rows(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return validate_data(self, without_torch(X), dtype=_DTYPES, reset=False)

    def _grouped_rows(self, X: Any, constants_by: Any) -> tuple[NDArray[Any], Any]:
        """The inputs, and each row's group: `constants_by`, or else the model's column of `X`."""
        model = self._model()
        if model.group in column_names(X) and model.group not in model.variables:
            labels = X[model.group] if constants_by is None else constants_by
            X, constants_by = X.drop(columns=model.group), labels
        return self._rows(X), constants_by

    def _variables(self) -> list[str]:
        unnamed = (f"x{i}" for i in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", unnamed))

    def _search(self, problem: "TableProblem", X: NDArray[Any], groups: Any, **more: Any) -> None:
        from torchgp.runs.driver import Run

        checkpoint = getattr(self, "_checkpoint", None) if self.warm_start else None
        run = Run(
            problem,
            settings_of(self, self._named, checkpoint is not None),
            validation_groups=without_torch(groups),
            extrapolate=self._column_to_extrapolate(X),
            resume=checkpoint,
            **more,
        )
        callbacks = self._callbacks()
        try:
            model = _watched(run, callbacks) if self.verbose else run.execute(*callbacks)
        except Exception:
            if run.partial is not None:
                self._keep(run.partial, run)
            raise
        self._keep(model, run)

    def _keep(self, model: Model, run: "Run") -> None:
        self.model_, self.history_, self._checkpoint = model, run.history, run.checkpoint()

    def _callbacks(self) -> list[Callable[..., Any]]:
        given: Any = self.callbacks or ()
        callbacks = list(given) if isinstance(given, list | tuple) else [given]
        if not all(map(callable, callbacks)):
            raise SettingsError(f"callbacks: must be a function or a list of them, not {given!r}")
        return callbacks

    def _column_to_extrapolate(self, X: NDArray[Any]) -> NDArray[Any] | None:
        column, names = self.validation_extrapolate, self._variables()
        if column is None:
            return None
        if column in names:
            return X[:, names.index(column)]
        if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
            return X[:, column]
        raise SettingsError(f"validation_extrapolate: {unknown('column', str(column), names)}")


def _watched(run: "Run", callbacks: list[Callable[..., Any]]) -> Model:
    """Executes `run` under the dashboard, and leaves its front on the screen."""
    from rich.console import Console

    from torchgp.display import noise_lines, summary_table, watching

    screen = Console(stderr=True)
    with watching(screen) as show:
        model = run.execute(*callbacks, show)
    screen.print(summary_table(model.result, screen))
    proved = model.result.shapes.lines() if model.result.shapes else []
    for line in (*noise_lines(model.result, model.measured), *proved):
        screen.print(printable(line, screen.encoding), markup=False, soft_wrap=True)
    return model


def _chosen(parameters: dict[str, Any]) -> frozenset[str]:
    """Their names, unless they are all there: that is a copy of `get_params()`, not a choice."""
    return frozenset(() if parameters.keys() >= set(NAMES.values()) else parameters)


def row_values(values: Any) -> NDArray[Any] | None:
    return None if values is None else np.asarray(without_torch(values))


def without_groups(X: Any, constants_by: Any) -> tuple[Any, NDArray[Any] | None, str]:
    """`X` less the column that `constants_by` may name, each row's group, and that name."""
    if not isinstance(constants_by, str):
        return X, row_values(constants_by), name_of(constants_by, "group")
    if constants_by not in (names := column_names(X)):
        raise DataError(f"constants_by: {unknown('column', constants_by, map(str, names))}")
    return X.drop(columns=constants_by), row_values(X[constants_by]), constants_by


def name_of(column: Any, otherwise: str) -> str:
    """The name of a Series."""
    return name if isinstance(name := getattr(column, "name", None), str) else otherwise


def target_names(y: Any) -> list[str] | None:
    """The name of a Series, or those of a DataFrame's columns."""
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else None
