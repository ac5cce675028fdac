"""Dates and times of day as numbers of days."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from torchgp.errors import DataError
from torchgp.io.tables.numbers import DATE, MONTHS, SPELT_DATE, is_missing, is_text, matches
from torchgp.io.tables.table import Column

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(.*))?")
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4})(?:[ T]+(.*))?")
SPELT = re.compile(rf"{SPELT_DATE}(?: +(.*))?", re.IGNORECASE)


def holds_dates(column: Column) -> bool:
    """Whether most of its cells are dates, so that the others are typos."""
    if not is_text(column):
        return False
    return bool(2 * matches(column.cells, DATE).sum() > (~is_missing(column.cells)).sum())


def date_order(column: Column, given: str | None) -> str | None:
    """Whether dates with the year last are "dmy" or "mdy". None if there are no such dates."""
    cells = column.cells.filter(matches(column.cells, YEAR_LAST.pattern)).unique().to_pylist()
    found = list(filter(None, map(YEAR_LAST.fullmatch, cells)))
    if not found:
        return None
    if given:
        return given
    if any(int(match[1]) > 12 or match[2] == "." for match in found):
        return "dmy"
    if any(int(match[3]) > 12 for match in found):
        return "mdy"
    raise DataError(
        f"{column.quote(column.cells.index(found[0][0]).as_py())} is ambiguous; "
        "fit with --dates dmy if the day comes first, or --dates mdy if the month does"
    )


def read_days(column: Column, order: str | None) -> np.ndarray:
    """Days since 1970 began, or since midnight for a bare time. NaN where a cell is empty."""
    if not is_text(column):
        raise DataError(f'column "{column.name}" holds numbers, where dates are expected')
    order, coded = date_order(column, order), column.cells.dictionary_encode()
    days = np.full(len(coded.dictionary), np.nan)
    for place in np.flatnonzero(~is_missing(coded.dictionary)):
        cell = coded.dictionary[place].as_py()
        try:
            days[place] = _days(cell, order)
        except ValueError:
            raise DataError(
                f"{column.quote(column.cells.index(cell).as_py())} is not a date; "
                "write it as in 2024-03-31 or 2024-03-31 14:30, or empty it"
            ) from None
    return days[np.asarray(coded.indices)]


def _days(cell: str, order: str | None) -> float:
    if match := YEAR_FIRST.fullmatch(cell):
        year, month, day, clock = match.groups()
    elif match := YEAR_LAST.fullmatch(cell):
        day, _, month, year, clock = match.groups()
        day, month = (month, day) if order == "mdy" else (day, month)
    elif match := SPELT.fullmatch(cell):
        day, year, clock = match[1] or match[4], match[5], match[6]
        month = str(MONTHS.index((match[2] or match[3]).lower()) + 1)
    elif ":" in cell:
        year, month, day, clock = "1970", "1", "1", cell
    else:
        raise ValueError(cell)
    clock, hours = re.sub(r"^(?=\d:)", "0", (clock or "00:00").upper()), 0
    if clock.endswith(("AM", "PM")):
        hours = 12 * clock.endswith("PM") - 12 * clock.startswith("12")
        clock = clock[:-2].rstrip()
    moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / timedelta(days=1) + hours / 24
