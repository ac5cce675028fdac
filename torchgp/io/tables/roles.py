"""Which of a table's columns are the targets and the inputs, and why the others are not."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchgp.errors import DataError
from torchgp.io.tables.numbers import why_not_numeric
from torchgp.io.tables.table import Column, Table
from torchgp.io.tables.uncertainty import error_bars


@dataclass(frozen=True)
class Roles:
    """The columns that the user named for each part."""

    targets: Sequence[str]
    features: Sequence[str] | None
    ignore: Sequence[str]
    encode: Sequence[str]
    labels: Sequence[str]
    weights: str | None
    sigma: str | None
    classes: bool  # the target holds labels

    def choose(self, table: Table) -> tuple[list[Column], list[Column], dict[str, str]]:
        """The inputs, the targets, and the reason for leaving out each column without a part."""
        self._check(table)
        targets = self._targets(table)
        inputs, left_out = self._inputs(table, [*(each.name for each in targets), *self._aside])
        self._refuse_error_bars(table, inputs, targets)
        return inputs, targets, left_out

    def default_targets(self, table: Table) -> list[str]:
        """Those that the file marks, or else the last that could be one and leaves an input."""
        free = self._free(table)
        usable = (c.name for c in free[:0:-1] if self.classes or not why_not_numeric(c))
        marked = [column.name for column in free if column.name in table.targets]
        return marked or ([next(usable, free[-1].name)] if free else [])

    def notes(self, table: Table, target: Column) -> list[str]:
        """Says why the target is not the last column, if the user did not choose it."""
        if self.targets or table.targets or (last := self._free(table)[-1]).name == target.name:
            return []
        reason = why_not_numeric(last) or ""
        return [
            f'Took the last numeric column, "{target.name}", as the target; --target names another'
            + f', and fit --task classification takes "{last.name}"' * reason.startswith("text")
        ]

    @property
    def _aside(self) -> list[str]:
        return [name for name in (*self.labels, self.weights, self.sigma) if name is not None]

    def _free(self, table: Table) -> list[Column]:
        taken = {*self.ignore, *self.encode, *self._aside}
        return [column for column in table.columns if column.name not in taken]

    def _check(self, table: Table) -> None:
        parts = {
            "the target": self.targets,
            "in --features": self.features or (),
            "in --encode": [name for name in self.encode if name not in (self.features or ())],
            "a label": self.labels,
            "the --weights": [] if self.weights is None else [self.weights],
            "the --sigma": [] if self.sigma is None else [self.sigma],
        }
        # To ignore a column that is no input anyway does no harm.
        parts["in --ignore"] = [name for name in self.ignore if name not in self._aside]
        seen: dict[str, str] = {}
        for part, names in parts.items():
            for name in names:
                if seen.setdefault(name, part) != part:
                    raise DataError(f'column "{name}" cannot be both {seen[name]} and {part}')
        for name in set(self.targets) - set(table.names):
            if {each.strip() for each in name.split(",")} <= set(table.names) and "," in name:
                raise DataError(f'no column is named "{name}"; repeat --target for each column')
        table.pick(list(seen))

    def _targets(self, table: Table) -> list[Column]:
        names = list(self.targets) or self.default_targets(table)
        if not names:
            raise DataError("no column is left to be the target")
        if set(names) & set(self.features or ()):
            raise DataError(f'the last column, "{names[-1]}", is in --features; choose a --target')
        columns = table.pick(names)
        for column in columns:
            if not self.classes and (reason := why_not_numeric(column)):
                labels = ", or pass --task classification" if reason.startswith("text") else ""
                raise DataError(
                    f'the target "{column.name}" is not numeric ({reason}); '
                    f"choose one with --target{labels}"
                )
        return columns

    def _inputs(self, table: Table, taken: list[str]) -> tuple[list[Column], dict[str, str]]:
        order = dict.fromkeys(
            table.names if self.features is None else (*self.features, *self.encode)
        )
        left_out: dict[str, str] = {}
        for column in table.columns:
            if column.name in taken or column.name in self.encode:
                continue
            if column.name in self.ignore:
                left_out[column.name] = "named in --ignore"
            elif column.name not in order:
                left_out[column.name] = "not in --features"
            elif (reason := why_not_numeric(column)) and self.features is not None:
                raise DataError(
                    f'column "{column.name}" of --features is not numeric ({reason})'
                    + "; name it in --encode too" * (reason != "empty")
                )
            elif reason:
                left_out[column.name] = reason
        inputs = table.pick([name for name in order if name not in left_out and name not in taken])
        if not inputs:
            reasons = "".join(f'; "{name}" is left out ({why})' for name, why in left_out.items())
            raise DataError(f'no column is left as an input for "{taken[0]}"{reasons}')
        return inputs, table.unnamed | left_out

    def _refuse_error_bars(self, table: Table, inputs: list[Column], targets: list[Column]) -> None:
        """Checks the columns that were given their part by default."""
        bars = error_bars(table.names)
        for columns, named, part, option in (
            (targets, self.targets, "the target", "--target"),
            (inputs, self.features, "an input", "--features"),
        ):
            for name in (column.name for column in columns):
                if name in bars and not named and name not in self.encode:
                    raise DataError(
                        f'column "{name}" looks like the uncertainty of "{bars[name]}", but would '
                        f"be {part}; name it in --sigma or --weights, leave it out with --ignore, "
                        f"or choose with {option}"
                    )
