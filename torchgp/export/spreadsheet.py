"""Users' text in a CSV file."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

#: A spreadsheet runs a cell that starts with one of these, even after white space.
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" * text.lstrip().startswith(_FORMULA_STARTS) + text


def from_text(cell: str) -> str:
    """The text that `as_text` was given."""
    return cell[1:] if cell == as_text(cell[1:]) else cell


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """A table with a header. A missing value is an empty cell."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for cells in (columns, *([row.get(name) for name in columns] for row in rows)):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return file.getvalue()
