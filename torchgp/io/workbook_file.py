"""Saving a model as a workbook, with the rows of a table in it."""

import os
from pathlib import Path
from typing import Any

from torchgp.errors import DataError, ModelFileError
from torchgp.export.excel import FIRST_DAY_OF_1970, Input, as_cell, inputs_of
from torchgp.export.formats import faithful_digits
from torchgp.export.subject import Subject
from torchgp.export.workbook import workbook
from torchgp.io.writing import write_then_rename

MAX_ROWS = 100_000


def save_workbook(
    model: Subject,
    path: Path,
    data: str | os.PathLike[str] | None,
    decimal: str | None,
    digits: int | None,
) -> None:
    """`model` has no variable that its formula does not use."""
    digits, inputs = faithful_digits(model, digits), inputs_of(model)
    rows = [] if data is None else _rows(Path(data), inputs, decimal)
    try:
        write_then_rename(path, workbook(model, inputs, rows, digits))
    except OSError as error:
        raise ModelFileError(f"cannot save {path}: {error.strerror}") from None


def _rows(data: Path, inputs: list[Input], decimal: str | None) -> list[tuple[object, ...]]:
    from torchgp.io.tables.selection import read_columns  # slow to import

    names = [each.name if each.labels else each.variables[0] for each in inputs]
    columns = read_columns(data, names, [each.name for each in inputs if each.labels], decimal)
    if columns and len(columns[0]) > MAX_ROWS:
        raise DataError(f"a workbook takes {MAX_ROWS:,} rows at most; use predict for {data}")

    def cell(value: Any, column: Input) -> object:
        if value == "" or value != value:
            return None
        is_day = column.is_date and not 0 <= value < 1
        return value + FIRST_DAY_OF_1970 if is_day else as_cell(value)

    by_row = zip(*(column.tolist() for column in columns), strict=True)
    return [tuple(map(cell, row, inputs)) for row in by_row]
