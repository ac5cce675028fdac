"""The one path from a configuration to a run, for `fit`, `resume` and sweeps alike."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.language.operators import Operator
from torchgp.runs.config import from_options, located, read_toml, understood
from torchgp.runs.recording import recorded, restored
from torchgp.settings import Settings
from torchgp.settings.table import STDIN, OutputOptions, TableOptions

if TYPE_CHECKING:
    from torchgp.io.tables import TrainingTable
    from torchgp.problems.problem import TableProblem
    from torchgp.runs.driver import Run

Say = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    """A table and the settings to search it with: `Job.of(Job.read_config(path)).run()`."""

    table: TableOptions
    settings: Settings
    output: OutputOptions

    @staticmethod
    def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
        """The values in a TOML file. Its relative paths start from its own folder."""
        return located(read_toml(path), path)

    @staticmethod
    def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a command line's options, of which None marks those left out."""
        return from_options(given)

    @classmethod
    def of(cls, values: Mapping[str, Any], operators: Iterable[Operator] = ()) -> Self:
        """Checks `values`: `data`, table options and settings. `operators` are added to them."""
        values = understood(values)
        if "data" not in values:
            raise SettingsError("name the table to read, as in: torchgp fit data.csv")
        table, output = TableOptions.taken_from(values), OutputOptions.taken_from(values)
        table.refuse_conflicts()
        settings = restored(values, operators)
        if settings.units:
            from torchgp.language.units import exponents

            exponents(settings.units, settings.unitless_constants)
        return cls(table, settings, output)

    def changed(self, **values: Any) -> Self:
        """This job with other `values`, which are checked."""
        output = self.output.model_dump(by_alias=True)
        return self.of(dict(self.table) | output | self.settings.given() | understood(values))

    def config(self, run: "Run | None" = None) -> dict[str, Any]:
        """Plain data that repeats this job from any folder; with `run`, on its seed and target."""
        table = self.table.model_dump(mode="json", exclude_none=True)
        if self.table.data != STDIN:
            table["data"] = str(Path(self.table.data).resolve())
        if run is not None:
            names = run.system.quantities if run.system else run.problem.outputs
            table["target"] = [run.target] if self.table.classifies else list(names)
        if len(table["target"]) == 1:
            [table["target"]] = table["target"]
        return table | recorded(run.settings if run else self.settings)

    def problem(self, say: Say = lambda text: None) -> "TableProblem":
        """Reads the table, and says what it read."""
        return self._problem(self._read(say)) if self.table.time is None else self._series(say)[0]

    def run(self, say: Say = lambda text: None, **keywords: Any) -> "Run":
        """Reads the table, and prepares its search. `keywords` go to `Run`."""
        options = self.table
        table = self._read(say) if options.time is None else self._series(say)

        from torchgp.runs.driver import Run  # after the table's mistakes, as torch is slow to load

        if isinstance(table, tuple):
            return Run(*table, **keywords)
        keywords["encoded"] = tuple(table.encoded)
        if options.group is not None:
            keywords["group"] = options.group
        if options.validation_group is not None:
            keywords["validation_groups"] = table.labels[options.validation_group]
        if (name := options.validation_extrapolate) is not None:
            if name not in (columns := table.columns()):
                raise DataError(
                    f"--validation-extrapolate: {unknown('input or target', name, columns)}"
                )
            keywords["extrapolate"] = columns[name]
        return Run(
            self._problem(table), self._without([*table.left_out, *table.labels]), **keywords
        )

    def _series(self, say: Say) -> tuple["TableProblem", Settings]:
        from torchgp.io.tables import read_series

        own = {"time", "target", "features", "ignore", "encode", "group", "weights", "sigma"}
        options = self.table.model_dump(include=own | {"decimal", "dates"})
        table = read_series(self.table.data, **options)
        self._describe(table.describe(), say)

        from torchgp.dynamics.problem import Dynamics

        problem = Dynamics(
            table.t, table.X, table.inputs, order=self.table.order or 1, **table.options
        )
        return problem, self._without(table.unused)

    def _without(self, columns: Iterable[str]) -> Settings:
        """A configuration may give the units and types of columns that this run does not use."""
        unused = {*columns, self.table.weights, self.table.sigma}
        described = {"units": self.settings.units, "types": self.settings.types}
        used = {
            key: {name: value for name, value in by_column.items() if name not in unused}
            for key, by_column in described.items()
        }
        return self.settings.model_copy(update=used)

    def _read(self, say: Say) -> "TrainingTable":
        from torchgp.io.tables import read_training_table

        options = self.table
        table = read_training_table(
            options.data,
            labels=[name for name in (options.group, options.validation_group) if name is not None],
            classes=options.classifies,
            **options.model_dump(
                include={"target", "features", "ignore", "encode", "weights", "sigma"}
                | {"decimal", "dates"}
            ),
        )
        self._describe(table.describe(), say)
        return table

    def _describe(self, lines: Iterable[str], say: Say) -> None:
        for line in lines:
            say(line)
        if units := self.settings.units:
            from torchgp.language.units import spelt_out

            say("Units: " + ", ".join(f"{name} in {spelt_out(units[name])}" for name in units))

    def _problem(self, table: "TrainingTable") -> "TableProblem":
        from torchgp.problems.classification import Classification
        from torchgp.problems.regression import Regression

        rows, options = (table.X, table.y, table.weights, table.variables), self.table
        groups = None if options.group is None else table.labels[options.group]
        if not options.classifies:
            problem = Regression(*rows, sigma=table.sigma, groups=groups, target=table.target)
            if table.places is not None:
                problem.numbers = table.places[problem.numbered(range(len(problem))),]
            return problem
        class_weight: Any = options.class_weight
        if isinstance(class_weight, dict):  # its keys are text, and labels may be numbers
            labels = {str(label): label for label in set(table.y.tolist())}
            class_weight = {labels.get(name, name): each for name, each in class_weight.items()}
        return Classification(
            *rows, class_weight=class_weight, groups=groups, target=str(table.target)
        )
