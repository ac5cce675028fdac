"""A finished search, ready to predict, export and save. Imports neither torch nor scikit-learn."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError, ModelFileError, SettingsError
from torchgp.io import model_file, predicting, simulating
from torchgp.io.contents import Contents
from torchgp.language import bands
from torchgp.language.arrays import without_torch
from torchgp.language.expression import Expression
from torchgp.language.front import Member, group_name
from torchgp.language.named_constants import named_constants, named_form, of_one_group
from torchgp.language.noise import Noise
from torchgp.language.operators import Operator
from torchgp.language.shapes import Shapes
from torchgp.language.system import Start, System

if TYPE_CHECKING:
    import sympy
    import torch

Floats = NDArray[np.float64]
T = TypeVar("T")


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

    @property
    def noise_(self) -> tuple[Noise, ...]:
        """The noise that was found, for each target; none under a named loss or sigmas."""
        return self._model().result.noise

    @property
    def outliers_(self) -> tuple[int, ...]:
        """The training rows that were set aside as gross errors, counted from 0."""
        return self._model().result.outliers

    @property
    def approximate_(self) -> bool:
        """Whether the formula evidently only approximates the law behind the data."""
        return self._model().result.approximate

    @property
    def shapes_(self) -> Shapes | None:
        """What is proved of every formula, if any shapes were asked for."""
        return self._model().result.shapes

    def with_size(self, size: int) -> "Model":
        """A model that uses the member of the front with `size` nodes."""
        model, sizes = self._model(), [member.size for member in self.front_]
        if size not in sizes:
            listed = ", ".join(map(str, sizes))
            raise SettingsError(f"the front has no formula of size {size}; choose from {listed}")
        result, pick = model.result, sizes.index(size)
        return replace(
            model, result=replace(result, pick=pick, ties=result.ties * (pick == result.pick))
        )

    def named_constants(self) -> dict[str, tuple[float, float | None]]:
        """The value and standard error of each constant that the user named, but a group's own."""
        return named_constants(self._model().result.best)

    def equation(self) -> str:
        """The formula as it was fitted: with its left side, and any names of its constants."""
        model = self._model()
        form, transform = named_form(model.result.best), model.result.best.transform
        if model.system is not None:
            return "; ".join(
                map("{} = {}".format, model.outputs, (m.format() for m in form.members))
            )
        if transform is None:
            return f"{model.target} = {form.format()}"
        return f"{transform.left} = {transform.right_side(form).format()}"

    def group_constants(self) -> dict[str, dict[str, float]]:
        """Each group's constants by name. `DataFrame.from_dict(..., "index")` makes a table."""
        return self._by_name(self._model().result.best.groups or {})

    def group_standard_errors(self) -> dict[str, dict[str, float | None]]:
        """Of `group_constants`, if the formula is right. None where one is not known."""
        return self._by_name(bands.group_standard_errors(self._model().result.best))

    def _by_name(self, groups: Mapping[str, tuple[T, ...]]) -> dict[str, dict[str, T]]:
        names = self.expression_.variables[len(self._model().variables) :]
        return {group: dict(zip(names, row, strict=True)) for group, row in groups.items()}

    def for_group(self, label: Any) -> "Model":
        """A plain model, with one group's constants. Its losses are still those of all groups."""
        model = self._model()
        model._require_groups()

        def plain(member: Member) -> Member:
            group = predicting.known_group(member.groups or {}, group_name(label))
            return of_one_group(member, group, model.variables)

        return replace(model, result=model.result.with_each(plain), group=None)

    def standard_errors(self) -> tuple[float | None, ...]:
        """Of `expression_.constants`, if the formula is right. None where one is not known."""
        return bands.standard_errors(self._model().result.best)

    def require_system(self) -> System:
        """The time, the states and the inputs of a model of differential equations."""
        if (system := self._model().system) is None:
            raise SettingsError("this model has no differential equations; fit --time finds those")
        return system

    def start(self, group: Any = None) -> Start:
        """The fitted start of the first trajectory, or of the one whose label is `group`."""
        system, starts = self.require_system(), self._model().result.best.starts
        if not starts:
            raise SettingsError("this model is of a search that failed, and has no fitted start")
        if group is not None and system.group is None:
            raise SettingsError("this model has one trajectory, and no groups")
        labels = dict.fromkeys(each.trajectory for each in starts)
        label = (
            starts[0].trajectory
            if group is None
            else predicting.known_group(labels, group_name(group))
        )
        own = [each for each in starts if each.trajectory == label]
        return replace(own[0], until=own[-1].until)

    def simulate(
        self,
        start: Any,
        t: Any,
        inputs: Any = None,
        *,
        method: str = "LSODA",
        tolerance: float = 1e-8,
    ) -> Floats:
        """(times, states): the solution of the differential equations, from `start` at `t[0]`.

        `start` has a value for each state. By name it may lack some, and as None all, which are
        then the fitted ones. `inputs` are those that drive the system: a function of time, a row
        for each of `t`, or a frame with a time column of its own. `method` is a solver of SciPy's;
        LSODA suits stiff systems too. A solution that blows up raises `SimulationError`.
        """
        system, starts = self.require_system(), self._model().result.best.starts
        values = simulating.start_values(system, start, starts[0].state if starts else ())
        return simulating.simulate(system, self.expression_, values, t, inputs, method, tolerance)

    def sympy(self) -> "sympy.Expr":
        """The formula in SymPy, unsimplified, with exact constants. A system's are a list."""
        from torchgp.export.symbolic import to_sympy

        formula = self.expression_
        return list(map(to_sympy, formula.members)) if self._model().system else to_sympy(formula)

    def latex(self, digits: int | None = None) -> str:
        """The formula in LaTeX, with constants exact or rounded to `digits` significant digits."""
        from torchgp.export.formats import faithful_digits
        from torchgp.export.latex import to_latex

        if self._model().system:
            return self.export("latex", digits).strip()
        return to_latex(self.expression_, faithful_digits(self._model(), digits))

    def to_torch(self) -> "torch.nn.Module":
        """The formula as a module whose constants are parameters."""
        from torchgp.export.module import to_torch

        return to_torch(self.expression_)

    def export(self, to: str, digits: int | None = None) -> str:
        """The text that `torchgp export --to` prints."""
        from torchgp.export.formats import export_model

        return export_model(self._model(), to, digits)

    def save_workbook(
        self,
        path: str | os.PathLike[str],
        data: str | os.PathLike[str] | None = None,
        *,
        decimal: str | None = None,
        digits: int | None = None,
    ) -> None:
        """Writes an .xlsx file of live formulas, filled with the rows of the table `data`."""
        from torchgp.io.workbook_file import save_workbook

        save_workbook(self._model().narrowed(), Path(path), data, decimal, digits)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the whole front to a JSON file that `load` reads."""
        model_file.write(Path(path), self._model())


@dataclass(frozen=True, repr=False)
class Model(Contents, Fitted):
    """The front of a search, with one member picked.

    Its methods match a DataFrame's columns by name, and those of anything else by position.
    """

    def _model(self) -> "Model":
        return self

    @property
    def measured(self) -> tuple[str, ...]:
        """What the scores and the noise are of: the outputs, or the quantities of a system."""
        return self.outputs if self.system is None else self.system.quantities

    def __repr__(self) -> str:
        if self.system is not None:
            return f"Model({self.equation()})"
        return f"Model({self.target} = {self.expression_.format()})"

    def _repr_latex_(self) -> str:
        return self.expression_._repr_latex_()

    def predict(self, X: Any, groups: Any = None) -> NDArray[Any]:
        """A value or a class for each row, or (rows, outputs) from a team.

        A model with groups needs each row's label, in `groups` or in the DataFrame's group column.
        """
        values = self.evaluate(X, groups)
        if self.task != "classification":
            predicting.warn_of_undefined(np.isfinite(values))
            return values
        predicting.warn_of_undefined(
            ~np.isnan(values), f", which get the class {self.classes[0]!r}"
        )
        kinds = {type(label) for label in self.classes}
        labels = np.array(
            self.classes, None if kinds in ({str}, {int}, {bool}, {float}) else object
        )
        if values.ndim == 1:
            return labels[(values > 0).astype(np.intp)]
        return labels[np.where(np.isnan(values).any(1), 0, values.argmax(1))]

    def predict_proba(self, X: Any, groups: Any = None) -> Floats:
        """(rows, classes), in the order of `classes`; NaN where a formula is undefined."""
        values = self._scores(X, groups)
        predicting.warn_of_undefined(~np.isnan(values))
        return predicting.probabilities(values)

    def decision_function(self, X: Any, groups: Any = None) -> Floats:
        """The log odds of the second of two classes, or else (rows, classes) of scores."""
        values = self._scores(X, groups)
        predicting.warn_of_undefined(~np.isnan(values))
        return values

    def evaluate(self, X: Any, groups: Any = None) -> Floats:
        """The formula's own values, whatever the task, with no warning."""
        formula, table, _ = self._inputs(X, groups)
        return formula(table)

    def prediction_band(
        self, X: Any, level: float = 0.95, new_rows: bool = False, groups: Any = None
    ) -> tuple[Floats, Floats]:
        """For each row, the ends of an interval for the formula's value, if the formula is right.

        With `new_rows` it is for a new measurement. A classifier's is for the log odds: of the
        second of two classes, or else (rows, classes) of each against the others.
        """
        formula, table, places = self._inputs(X, groups)
        member = replace(self.result.best, expression=formula)
        return bands.prediction_band(member, table, level, new_rows, self.result.noise, places)

    @property
    def known_inputs(self) -> tuple[str, ...]:
        """The variables, and the names that the other values of encoded columns would have."""
        return (*self.variables, *self.other_values)

    def narrowed(self) -> "Model":
        """A model of the picked formula alone, over only the variables that it uses."""
        formula, count = self.expression_, len(self.variables)
        used = [column for column in formula.used_columns if column < count]
        formula = predicting.narrowed(formula, [*used, *range(count, len(formula.variables))])
        alone = (replace(self.result.best, expression=formula),)
        result = replace(self.result, front=alone, pick=0, ties=(), guesses=())
        variables = formula.variables[: len(used)]
        others = tuple(name for name in self.known_inputs if "=" in name and name not in variables)
        return replace(self, result=result, variables=variables, other_values=others, system=None)

    def _scores(self, X: Any, groups: Any) -> Floats:
        if self.task != "classification":
            raise SettingsError("only a classifier has probabilities and scores; this is none")
        return self.evaluate(X, groups)

    def _require_groups(self) -> None:
        if self.group is None:
            rows = "rows" if self.system is None else "trajectories"
            raise SettingsError(f"this model has no groups: all {rows} share its constants")

    def _inputs(self, X: Any, groups: Any) -> tuple[Expression, NDArray[Any], Any]:
        """A formula, the table to call it on, and each row's place among the groups."""
        names, count = predicting.column_names(X), len(self.variables)
        if groups is not None:
            self._require_groups()
        elif self.group is None and not names:
            return self.expression_, np.asarray(without_torch(X)), None
        elif self.group is not None and self.group not in names:
            raise DataError(
                f'each "{self.group}" has its own constants; give that column, or a label for '
                "each row, or use for_group(label)"
            )
        used = [column for column in self.expression_.used_columns if column < count]
        if names:
            table = predicting.named_columns(X, self.variables, used, self.other_values)
        elif (table := np.asarray(without_torch(X))).shape[1:] == (count,):
            table = table[:, used]
        else:
            raise DataError(f"expected data of shape (rows, {count}), got {table.shape}")
        places = None
        if known := self.result.best.groups:
            labels = X[self.group] if groups is None else groups
            places, values = predicting.group_places(known, labels, len(table)), [*known.values()]
            table = np.hstack([table, np.array([*values, [np.nan] * len(values[0])])[places]])
        return self.narrowed().expression_, table, places


def load(path: str | os.PathLike[str], operators: Iterable[Operator] = ()) -> Model:
    """The model in a model file or a run folder. `operators` supplies any that it only names."""
    file = Path(path)
    if os.path.isdir(file):  # noqa: PTH112 (Path.is_dir raises on a folder it may not enter)
        file /= model_file.FILE_NAME
        if not os.path.lexists(file):
            raise ModelFileError(
                f"{path} has no {file.name}: it is not a finished run's folder; see an unfinished "
                "one with torchgp watch, or go on with torchgp resume"
            )
    return Model(**vars(model_file.read(file, operators)))
