"""Finding the table and its header among titles, comments, notes and empty rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchgp.errors import DataError
from torchgp.io.tables.grid import Grid
from torchgp.io.tables.numbers import MISSING, NUMBER_LIKE, is_missing, matches
from torchgp.io.tables.table import Column, Table

SAMPLE_ROWS = 200
NUMBER = re.compile(NUMBER_LIKE, re.IGNORECASE)
SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
BRACKETED = re.compile(r"\[.*\]|\(.*\)|-|")
INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|#|")
SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def find_table(grid: Grid) -> Table:
    layout = Layout(grid)
    first, last = layout.extent()
    rows = layout.body(first, last)
    names = layout.header(rows)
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
    return Table(columns, len(rows), unnamed, grid.separator)


class Layout:
    """The body shows the table's width and which columns hold numbers; the rest follows."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.widths = np.diff(grid.starts)  # (rows,) never zero
        filled = np.asarray(pc.not_equal(grid.cells, ""))
        self.blank = ~np.logical_or.reduceat(filled, grid.starts[:-1])
        leading = grid.cells.take(grid.starts[:-1])
        self.comment = np.array(pc.starts_with(leading, "#"))
        hashed = np.flatnonzero(self.comment)

        plain = np.flatnonzero(~self.blank & ~self.comment)
        sample = self._sample(plain if len(plain) > 1 else np.flatnonzero(~self.blank))
        # The widest of the commonest widths, since titles and notes are narrower than data.
        counts = np.bincount(self.widths[sample])
        self.width = int(np.flatnonzero(counts == counts.max())[-1])
        sample = sample[self.widths[sample] == self.width]
        self.numeric = {j for j in range(self.width) if _mostly_numbers(grid.column(j, sample))}

        # "#12" and "#N/A" open rows of data.
        cell_like = matches(leading.take(hashed), r"#\d+|#N/A|#[A-Z/0]+[!?]")
        self.comment[hashed] = ~(cell_like & (self.widths[hashed] == self.width))
        self.content = np.flatnonzero(~self.blank & ~self.comment)

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        """Rows from all over the file, those with numbers if there are any."""
        if not len(rows):
            raise DataError("the table has no rows of data")
        rows = rows[:: len(rows) // SAMPLE_ROWS + 1]
        numbers = [row for row in rows if any(map(NUMBER.fullmatch, self.grid.row(row)))]
        return np.array(
            [row for row in numbers if not _wordy(self.grid.row(row))] or numbers or rows
        )

    def _telling(self, row: int) -> list[str]:
        """The cells that set a row of data apart from a row of words."""
        cells = self.grid.row(row)
        return [cells[j] for j in self.numeric] if len(cells) == self.width else cells

    def _is_clean(self, row: int) -> bool:
        cells = [cell for cell in self._telling(row) if cell.lower() not in MISSING]
        return self.widths[row] == self.width and bool(cells) and all(map(NUMBER.fullmatch, cells))

    def _is_words(self, row: int) -> bool:
        cells = self.grid.row(row)
        lone_word = self.width > 1 and _wordy(cells[:1]) and not any(cells[1:])
        padded_title = lone_word and row == self.content[0]
        counted = cells == ["", *map(str, range(self.width - 1))]  # pandas' default header
        return _wordy(self._telling(row)) or padded_title or (counted and row == self.content[0])

    def extent(self) -> tuple[int, int]:
        """The first and last row of data. Faulty rows stay inside, so that they are reported."""
        rows = self.content
        clean = (i for i, row in enumerate(rows) if self._is_clean(row) and not self._is_words(row))
        first, last = next(clean, len(rows)), len(rows) - 1
        if not self.numeric:
            first = 1
        while first > 0 and self.numeric and not self._is_words(rows[first - 1]):
            first -= 1
        while last > first and self._is_note(rows[last]):
            last -= 1
        if first > last:
            raise DataError("the table has no rows of data")
        cells = self.grid.row(rows[last])
        if last > first and SUMMARY.fullmatch(cells[0]):
            raise DataError(
                f'{self.grid.place(rows[last])} looks like a summary ("{cells[0]}"), '
                "not data; delete it, or start it with #"
            )
        return rows[first], rows[last]

    def _is_note(self, row: int) -> bool:
        cells = self.grid.row(row)
        if len(cells) != self.width:
            return not NUMBER.fullmatch(cells[0]) and _wordy(cells)
        if self.grid.separator == " " and self.width > 1:
            return self.blank[row - 1] and _wordy(self._telling(row))
        return self.width > 1 and 0 in self.numeric and _wordy(cells) and not any(cells[1:])

    def body(self, first: int, last: int) -> np.ndarray:
        """The rows of data. Bare separators are a row of empty cells; an empty line is not."""
        keep = ~self.comment & (~self.blank | (self.widths == self.width))
        if self.grid.separator and self.width > 1:
            while first > 0 and self.blank[first - 1] and keep[first - 1]:
                first -= 1
        return first + np.flatnonzero(keep[first : last + 1])

    def header(self, rows: np.ndarray) -> list[str] | None:
        """The column names, or None for a table without any."""
        above = self.content[self.content < rows[0]]
        if not len(above):
            return self._commented_header(rows[0])
        # Units may stand under the names, and group names or a title over them.
        block = [above[-1]]
        while block[-1] - 1 in above:
            block.append(block[-1] - 1)
        fitting = {row: names for row in block if (names := self._as_names(row, rows))}
        best = max(map(_naming_power, fitting.values()), default=0)
        chosen = sorted(row for row, names in fitting.items() if _naming_power(names) == best)
        if len(chosen) > 1:
            raise DataError(
                f"{self.grid.place(chosen[-2])} and {self.grid.place(chosen[-1])} could each be "
                "the header; delete the one that is not, or start it with #"
            )
        if chosen:
            return fitting[chosen[0]]
        if names := self._commented_header(rows[0]):
            return names
        cells = self.grid.row(above[-1])
        apart = above[-1] + 1 < rows[0] and (self.grid.separator == " " or not any(cells[1:]))
        if apart or (not any(cells[1:]) and len(self.numeric) == self.width > 2):
            return None
        raise DataError(
            f"{self.grid.place(above[-1])} has {len(cells)} names, but the rows below have "
            f"{self.width} cells; put quotes around names and numbers that hold the separator, "
            'pass --decimal "," for one column with decimal commas, or start a title with #'
        )

    def _as_names(self, row: int, rows: np.ndarray) -> list[str] | None:
        """A row as the names of the columns of `rows`, if its length allows."""
        cells = self.grid.row(row)
        if self.width > 2 and not any(cells[1:]):
            return None
        if len(cells) >= self.width:
            return None if any(cells[self.width :]) else cells[: self.width]
        if len(cells) < self.width - 1:
            return None
        if not any(self.grid.column(self.width - 1, rows[:SAMPLE_ROWS]).to_pylist()):
            return cells
        # R and pandas print no cell above an index. With commas, a decimal comma looks the same.
        index = self.grid.column(0, rows[:SAMPLE_ROWS]).to_pylist()
        counts = index in ([str(i + start) for i in range(len(index))] for start in (0, 1))
        return ["", *cells] if counts and self.grid.separator != "," else None

    def _commented_header(self, first: int) -> list[str] | None:
        """NumPy writes the header as a comment, just above the data."""
        if first > 0 and self.comment[first - 1]:
            cells = self.grid.row(first - 1)
            cells[0] = cells[0].lstrip("# ")
            if self.grid.separator == " " and not cells[0]:
                del cells[0]
            if len(cells) == self.width and not any(map(NUMBER.fullmatch, cells)):
                return cells
        cells = self.grid.row(first)
        if self.width > 2 and cells == list(map(str, range(self.width))):
            following = self.grid.row(min(first + 1, len(self.widths) - 1))
            if all("." in cell for cell in following):
                raise DataError(
                    f"{self.grid.place(first)} (0, 1, 2, ...) could be column numbers or data; "
                    "name the columns in a header"
                )
        return None

    def refuse_ragged(self, rows: np.ndarray, names: list[str] | None) -> None:
        """Rows may differ in length only by empty cells past the last column."""
        width = self.width
        if names is not None:
            width = max((j + 1 for j, name in enumerate(names) if name), default=0)
        expected = self.width if names is None else len(names)
        for row in rows[self.widths[rows] != expected]:
            cells = self.grid.row(row)
            if len(cells) < width or any(cells[width:]):
                raise DataError(
                    f"{self.grid.place(row)} has {len(cells)} cells, but the table has {width} "
                    "columns; look for a missing or stray separator"
                )


def _mostly_numbers(cells: pa.Array) -> bool:
    numbers = matches(cells, NUMBER_LIKE).sum()
    return numbers > 0 and 2 * numbers >= (~is_missing(cells)).sum()


def _wordy(cells: list[str]) -> bool:
    """Whether words outnumber the cells that data could hold."""
    cells = [cell for cell in cells if cell.lower() not in MISSING]
    data = sum(bool(NUMBER.fullmatch(cell) or SHEET_ERROR.fullmatch(cell)) for cell in cells)
    return 2 * data < len(cells)


def _naming_power(cells: list[str]) -> int:
    """How many columns a row names. Units in brackets and "key:" cells name none."""
    if cells[0].endswith(":"):
        return 0
    return sum(not BRACKETED.fullmatch(cell) for cell in cells)
