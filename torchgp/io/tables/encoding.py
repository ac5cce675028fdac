"""Text and dates as inputs. An input's name says how to make it, so a model needs nothing more.

"colour=red" is 1 where the column "colour" holds red, and "when [days]" counts days from 1970.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torchgp.errors import DataError
from torchgp.io.tables.dates import date_order, holds_dates, read_days
from torchgp.io.tables.labels import read_labels, unlabelled
from torchgp.io.tables.numbers import NumberReader, is_text
from torchgp.io.tables.table import Column, Table
from torchgp.language.front import group_name

MAX_CATEGORIES = 100
DAYS = re.compile(r"(.*) \[days(?:, (dmy|mdy))?\]", re.DOTALL)


def encoded(column: Column, numbers: NumberReader, dates: str | None) -> list[Column]:
    """The inputs that stand for a column of text or dates."""
    if holds_dates(column):
        order = date_order(column, dates)
        name = f"{column.name} [days, {order}]" if order else f"{column.name} [days]"
        return [replace(column, name=name, cells=read_days(column, order))]
    labels = read_labels(column, numbers)
    values = np.unique(labels[~unlabelled(labels)]).tolist()
    if not 0 < len(values) <= MAX_CATEGORIES:
        raise DataError(
            f'column "{column.name}" has {len(values):,} different values, '
            f"and --encode takes 1 to {MAX_CATEGORIES}"
        )
    return list(_indicators(column, numbers, [group_name(value) for value in values]))


def with_encoded(table: Table, numbers: NumberReader, names: Sequence[str]) -> Table:
    """`table`, and those of `names` that are made from its columns."""
    own = {column.name: column for column in table.columns}
    made: list[Column] = []
    categories: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for name in names if name not in own):
        sources = [name[:end] for end, mark in enumerate(name) if mark == "=" and name[:end] in own]
        if (match := DAYS.fullmatch(name)) and match[1] in own:
            column = own[match[1]]
            made.append(replace(column, name=name, cells=read_days(column, match[2])))
        elif sources:
            categories.setdefault(sources[-1], []).append(name[len(sources[-1]) + 1 :])
    for source, values in categories.items():
        made += _indicators(own[source], numbers, values)
    return replace(table, columns=[*made, *table.columns])  # the last is the default target


def _indicators(column: Column, numbers: NumberReader, values: list[str]) -> Iterator[Column]:
    labels = read_labels(column, numbers)
    different, places = np.unique(labels, return_inverse=True)
    names = np.array([group_name(label) for label in different.tolist()])
    # A few rows of a text column may all look like numbers, and 1.50 is then no longer "1.50".
    texts = np.asarray(column.cells) if is_text(column) else None
    for value in values:
        holds = (names == value)[places] | (False if texts is None else texts == value)
        cells = np.where(unlabelled(labels), np.nan, holds)
        yield replace(column, name=f"{column.name}={value}", cells=cells)
