"""What every format is read into: named columns whose cells are not yet interpreted."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from torchgp.errors import DataError, unknown

MAX_COLUMNS = 100_000


def limit_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"the table has {count:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "are its rows and columns swapped, or its line ends missing?"
        )


@dataclass(frozen=True)
class Column:
    name: str
    cells: Any  # an Arrow array of trimmed text, or a binary format's numbers in Arrow or NumPy
    places: np.ndarray | range  # (rows,) where each cell is in the file, counted from 1
    unit: str = "row"  # what `places` counts

    def quote(self, row: int) -> str:
        """A cell and its place, to open a message with."""
        return f'{self.unit} {self.places[row]}, column "{self.name}": "{self.cells[row]}"'


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    rows: int
    unnamed: dict[str, str] = field(default_factory=dict)  # never used: column -> reason
    separator: str | None = None
    targets: tuple[str, ...] = ()  # the columns that the file itself marks as targets
    notes: tuple[str, ...] = ()  # what the user should know of how it was read

    def __post_init__(self) -> None:
        for name, count in Counter(self.names).items():
            if count > 1:
                raise DataError(f'{count} columns are named "{name}"; give each its own name')
        if not self.rows:
            raise DataError("the table has no rows of data")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def pick(self, names: list[str]) -> list[Column]:
        """The columns with these names; the error names every one that is missing."""
        known = {column.name: column for column in self.columns}
        if missing := [name for name in names if name not in known]:
            others = ", ".join(f'"{name}"' for name in missing[1:])
            message = unknown("column", missing[0], known)
            if (state := missing[0].removesuffix("'")) in known:
                message = (
                    f'the formula needs a column "{missing[0]}" with the slope of "{state}"; '
                    "`simulate` solves a differential equation without one"
                )
            raise DataError(f"{message} (also missing: {others})" if others else message)
        return [known[name] for name in names]
