"""A finished search, ready to predict, export and save. Imports neither torch nor scikit-learn."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError, ModelFileError, SettingsError
from torchgp.io import model_file
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.language.operators import Operator

if TYPE_CHECKING:
    import sympy
    import torch


class Fitted:
    """What a loaded model and a fitted estimator have in common."""

    def _model(self) -> "Model":
        raise NotImplementedError

    @property
    def expression_(self) -> Expression:
        """The formula that `predict` uses."""
        return self._model().result.best.expression

    @property
    def front_(self) -> tuple[Member, ...]:
        """The best formula of each size, smallest first."""
        return self._model().result.front

    @property
    def generations_(self) -> int:
        return self._model().result.generations

    @property
    def seed_(self) -> int:
        return self._model().result.seed

    @property
    def stop_reason_(self) -> str:
        return self._model().result.stop_reason

    def with_size(self, size: int) -> "Model":
        """A model that uses the member of the front with `size` nodes."""
        model, sizes = self._model(), [member.size for member in self.front_]
        if size not in sizes:
            listed = ", ".join(map(str, sizes))
            raise SettingsError(f"the front has no formula of size {size}; choose from {listed}")
        return replace(model, result=replace(model.result, pick=sizes.index(size)))

    def sympy(self) -> "sympy.Expr":
        """The formula in SymPy, unsimplified, with exact constants."""
        from torchgp.export.symbolic import to_sympy

        return to_sympy(self.expression_)

    def latex(self, digits: int | None = None) -> str:
        """The formula in LaTeX, with constants exact or rounded to `digits` significant digits."""
        from torchgp.export.latex import to_latex

        return to_latex(self.expression_, digits)

    def to_torch(self) -> "torch.nn.Module":
        """The formula as a module whose constants are parameters."""
        from torchgp.export.module import to_torch

        return to_torch(self.expression_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the whole front to a JSON file that `load` reads."""
        model_file.write(Path(path), self._model())

    def _evaluate(self, X: NDArray[Any]) -> NDArray[np.float64]:
        values = self.expression_(X)
        if undefined := len(values) - np.count_nonzero(np.isfinite(values)):
            message = f"the formula is undefined on {undefined:,} of {len(values):,} rows"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return values


@dataclass(frozen=True, repr=False)
class Model(model_file.Contents, Fitted):
    """The front of a search, with one member picked."""

    def _model(self) -> "Model":
        return self

    def __repr__(self) -> str:
        return f"Model({self.target} = {self.expression_})"

    def predict(self, X: Any) -> NDArray[np.float64]:
        """One value for each row. Named columns are matched by name, and others by position."""
        names = list(getattr(X, "columns", ()))
        if any(isinstance(name, str) for name in names):
            variables = list(self.expression_.variables)
            if missing := sorted(set(variables).difference(names)):
                raise DataError(
                    f"the data lacks the column(s) {', '.join(map(repr, missing))}; "
                    "pass an array to match columns by position"
                )
            X = X[variables]
        return self._evaluate(np.asarray(without_torch(X)))


def load(path: str | os.PathLike[str], operators: Iterable[Operator] = ()) -> Model:
    """The model in a model file or a run folder. `operators` supplies any that it only names."""
    file = Path(path)
    if os.path.isdir(file):  # noqa: PTH112 (Path.is_dir raises on a folder it may not enter)
        file /= model_file.FILE_NAME
        if not os.path.lexists(file):
            raise ModelFileError(f"{path} has no {file.name}: it is not a finished run's folder")
    return Model(**vars(model_file.read(file, operators)))


def without_torch(data: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    return data.numpy(force=True) if hasattr(data, "detach") else data
