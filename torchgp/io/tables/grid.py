"""Text files and workbooks as rows of text cells, before anything is known of their layout."""

import csv
import math
import re
from dataclasses import dataclass
from io import BytesIO, StringIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from torchgp.errors import DataError
from torchgp.io.tables.dialect import find_separator

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ROWS = pa.large_list(pa.large_string())


@dataclass(frozen=True)
class Grid:
    cells: pa.Array  # every cell, trimmed, row after row
    starts: np.ndarray  # (rows + 1,) where each row begins in `cells`
    places: np.ndarray  # (rows,) the line or sheet row, counted from 1
    separator: str | None  # None in a workbook

    @classmethod
    def of(cls, rows: pa.Array, places: np.ndarray, separator: str | None) -> "Grid":
        return cls(
            pc.utf8_trim_whitespace(rows.values), np.asarray(rows.offsets), places, separator
        )

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def row(self, row: int) -> list[str]:
        return self.cells[self.starts[row] : self.starts[row + 1]].to_pylist()

    def column(self, column: int, rows: np.ndarray) -> pa.Array:
        """One cell of each of `rows`, empty where the row is too short."""
        at = self.starts[rows] + column
        return self.cells.take(pa.array(at, mask=at >= self.starts[rows + 1])).fill_null("")


def split_text(data: bytes, decimal: str | None) -> Grid:
    # A table is no prose, so readings are ranked by strictness, not by how natural they look.
    readings = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    match = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise DataError("this is no text in UTF-8, UTF-16 or Windows-1252, nor a known format")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise DataError("the file is empty")
    separator = find_separator(text, decimal)

    # Quotes need a real parser. Past the last of them, which is usually in the header if
    # anywhere, a vectorised split gives the same cells.
    cut = (text.find("\n", text.rfind('"')) + 1 or len(text)) if '"' in text else 0
    quoted, places = _split_quoted(text[:cut], separator)
    lines = pc.split_pattern(pa.array([text[cut:]], pa.large_string()), "\n").values
    if separator == " ":
        plain = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        plain = pc.split_pattern(lines, separator)
    rows = pa.concat_arrays([pa.array(quoted, ROWS), plain.cast(ROWS)])
    return Grid.of(rows, np.r_[places[:-1], places[-1] + np.arange(len(lines))], separator)


def _split_quoted(text: str, separator: str) -> tuple[list[list[str]], np.ndarray]:
    """The rows, and the line on which each begins followed by the line after the last."""
    lines = [line.strip(" \n") + "\n" for line in StringIO(text)]
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    rows, places = [], [1]
    try:
        for row in reader:
            rows.append(row or [""])
            places.append(reader.line_num + 1)
    except csv.Error as error:
        raise DataError(f"line {places[-1]}: {error}; is a quote left open?") from error
    if rows.pop() != [""]:  # the added empty line was swallowed
        raise DataError(f"line {places[-2]} opens a quote that is never closed")
    return rows, np.array(places[:-1])


def split_workbook(data: bytes, decimal: str | None) -> Grid:
    """The first visible sheet that holds a number."""
    book = CalamineWorkbook.from_filelike(BytesIO(data))
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            continue
        loaded = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        values = loaded.to_python(skip_empty_area=False)
        rows = [[_spell(value, decimal or ".") for value in row] for row in values]
        if any(re.fullmatch(r"-?\d[\d.,e+-]*", cell) for row in rows for cell in row):
            margin = min(j for row in rows for j, cell in enumerate(row) if cell)
            cells = pa.array([row[margin:] for row in rows], ROWS)
            return Grid.of(cells, np.arange(len(rows)) + 1, None)
    raise DataError("no sheet of the workbook holds numbers")


def _spell(value: object, decimal: str) -> str:
    """A stored value as text that reads back exactly."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return str(value)
