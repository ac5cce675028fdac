"""Finding the rows of data among titles, comments, notes and empty rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchgp.errors import DataError
from torchgp.io.tables.grid import Grid
from torchgp.io.tables.numbers import MISSING, NUMBER_LIKE, is_missing, matches
from torchgp.io.tables.table import limit_columns

SAMPLE_ROWS = 200
NUMBER = re.compile(NUMBER_LIKE, re.IGNORECASE)
SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


class Layout:
    """The body shows the table's width and which columns hold numbers; the rest follows."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.widths = np.diff(grid.starts)  # (rows,) never zero
        limit_columns(int(self.widths.max()))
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

        # "#N/A" opens a row of data, and so does "#12" unless its column holds numbers.
        whole, starts = self.widths[hashed] == self.width, leading.take(hashed)
        numbered = whole & matches(starts, rf"#\s*({NUMBER_LIKE})")
        labelled = whole & matches(starts, r"#\d+") & (0 not in self.numeric)
        self.comment[hashed] = ~(labelled | whole & matches(starts, r"#N/A|#[A-Z/0]+[!?]"))
        self.commented_out = int((numbered & ~labelled).sum())  # rows of data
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

    def telling(self, row: int) -> list[str]:
        """The cells that set a row of data apart from a row of words."""
        cells = self.grid.row(row)
        return [cells[j] for j in sorted(self.numeric)] if len(cells) == self.width else cells

    def _is_clean(self, row: int) -> bool:
        cells = [cell for cell in self.telling(row) if cell.lower() not in MISSING]
        return self.widths[row] == self.width and bool(cells) and all(map(NUMBER.fullmatch, cells))

    def _is_words(self, row: int) -> bool:
        cells = self.grid.row(row)
        lone_word = self.width > 1 and _wordy(cells[:1]) and not any(cells[1:])
        padded_title = lone_word and row == self.content[0]
        counted = cells == ["", *map(str, range(self.width - 1))]  # pandas' default header
        return _wordy(self.telling(row)) or padded_title or (counted and row == self.content[0])

    def extent(self) -> tuple[int, int]:
        """The first and last row of data. Faulty rows stay inside, so that they are reported."""
        rows = self.content.tolist()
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
            return self.blank[row - 1] and _wordy(self.telling(row))
        prose = self.blank[row - 1] or (0 in self.numeric and " " in cells[0])
        return self.width > 1 and prose and _wordy(cells) and not any(cells[1:])

    def body(self, first: int, last: int) -> np.ndarray:
        """The rows of data. Bare separators are a row of empty cells; an empty line is not."""
        keep = ~self.comment & (~self.blank | (self.widths == self.width))
        if self.grid.separator and self.width > 1:
            while first > 0 and self.blank[first - 1] and keep[first - 1]:
                first -= 1
        return first + np.flatnonzero(keep[first : last + 1])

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
