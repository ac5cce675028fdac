"""Naming the columns of a grid, from the rows above its data."""

import re

import numpy as np
import pyarrow.compute as pc

from torchgp.errors import DataError
from torchgp.export.plain import counted
from torchgp.io.tables.grid import Grid
from torchgp.io.tables.layout import NUMBER, SAMPLE_ROWS, Layout
from torchgp.io.tables.table import Column, Table

BRACKETED = re.compile(r"\[.*\]|\(.*\)|:?-+:?|")
INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|#|")


def find_table(grid: Grid) -> Table:
    layout = Layout(grid)
    first, last = layout.extent()
    rows = layout.body(first, last)
    names = _header(layout, rows)
    width = layout.width if names is None else len(names)
    layout.refuse_ragged(rows, names)

    columns, unnamed, places = [], {}, grid.places[rows]
    for j in range(width):
        cells = grid.column(j, rows)
        blank = not pc.any(pc.not_equal(cells, "")).as_py()
        if names is None and not (blank and j == width - 1):
            columns.append(Column(f"x{j}", cells, places, grid.unit))
        elif names is not None and not INDEX_NAME.fullmatch(names[j]):
            columns.append(Column(names[j], cells, places, grid.unit))
        elif not blank:
            unnamed[f"column {j + 1}"] = "it has no name" if columns else "an unnamed index"
    skipped = f"Skipped {counted(layout.commented_out, 'row')} commented out with #"
    notes = (skipped,) if layout.commented_out else ()
    return Table(columns, len(rows), unnamed, grid.separator, notes=notes)


def _header(layout: Layout, rows: np.ndarray) -> list[str] | None:
    """The column names, or None for a table without any."""
    above = layout.content[layout.content < rows[0]]
    if not len(above):
        if (names := _commented_header(layout, rows[0])) is None:
            _refuse_numbers_as_names(layout, rows)
        return names
    # Units may stand under the names, and group names or a title over them.
    block = [above[-1]]
    while block[-1] - 1 in above:
        block.append(block[-1] - 1)
    fitting = {row: names for row in block if (names := _as_names(layout, row, rows))}
    best = max(map(_naming_power, fitting.values()), default=0)
    chosen = sorted(row for row, names in fitting.items() if _naming_power(names) == best)
    if len(chosen) > 1:
        raise DataError(
            f"{layout.grid.place(chosen[-2])} and {layout.grid.place(chosen[-1])} could each be "
            "the header; delete the one that is not, or start it with #"
        )
    if chosen:
        return fitting[chosen[0]]
    if names := _commented_header(layout, rows[0]):
        return names
    cells = layout.grid.row(above[-1])
    prose = layout.grid.separator == " " or " " in cells[0] or not any(cells[1:])
    apart = prose and above[-1] + 1 < rows[0]
    if apart or (not any(cells[1:]) and len(layout.numeric) == layout.width > 2):
        return None
    raise DataError(
        f"{layout.grid.place(above[-1])} has {len(cells)} names, but the rows below have "
        f"{layout.width} cells; put quotes around names and numbers that hold the separator, "
        'pass --decimal "," for one column with decimal commas, or start a title with #'
    )


def _as_names(layout: Layout, row: int, rows: np.ndarray) -> list[str] | None:
    """A row as the names of the columns of `rows`, if its length allows."""
    cells = layout.grid.row(row)
    if layout.width > 2 and not any(cells[1:]):
        return None
    if len(cells) == layout.width + 1 and cells[0].endswith(":") and cells[-1]:
        return cells[1:]  # "Data:  y  x"
    if len(cells) >= layout.width:
        return None if any(cells[layout.width :]) else cells[: layout.width]
    if len(cells) < layout.width - 1:
        return None
    if not any(layout.grid.column(layout.width - 1, rows[:SAMPLE_ROWS]).to_pylist()):
        return cells
    # R and pandas print no cell above an index. With commas, a decimal comma looks the same.
    index = layout.grid.column(0, rows[:SAMPLE_ROWS]).to_pylist()
    counts = index in ([str(i + start) for i in range(len(index))] for start in (0, 1))
    return ["", *cells] if counts and layout.grid.separator != "," else None


def _commented_header(layout: Layout, first: int) -> list[str] | None:
    """NumPy writes the header as a comment, just above the data."""
    if first > 0 and layout.comment[first - 1]:
        cells = layout.grid.row(first - 1)
        cells[0] = cells[0].lstrip("# ")
        if layout.grid.separator == " " and not cells[0]:
            del cells[0]
        if len(cells) == layout.width and not any(map(NUMBER.fullmatch, cells)):
            return cells
    return None


def _refuse_numbers_as_names(layout: Layout, rows: np.ndarray) -> None:
    """Headers such as 0, 1, 2 and id, 2020, 2021 would pass for a row of data."""
    cells = layout.telling(rows[0])
    if len(cells) < 2 or len(rows) < 2 or not all(map(str.isdecimal, cells)):
        return
    steps = set(np.diff([float(cell) for cell in cells]))
    fractions = all("." in cell for cell in layout.telling(rows[1]))
    counts = layout.width > 2 and cells[0] == "0" and steps == {1} and fractions
    named = any(layout.grid.row(rows[0])[j] for j in set(range(layout.width)) - layout.numeric)
    if counts or (named and len(steps) == 1 and min(steps) >= 1 and len(cells[0]) > 2):
        raise DataError(
            f"{layout.grid.place(rows[0])} could be column numbers or data; "
            "give the table a header whose names hold letters"
        )


def _naming_power(cells: list[str]) -> int:
    """How many columns a row names. Units in brackets and "key:" cells name none."""
    if cells[0].endswith(":"):
        return 0
    return sum(not BRACKETED.fullmatch(cell) for cell in cells)
