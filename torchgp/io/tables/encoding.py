"""Text and dates as inputs. An input's name says how to make it, so a model needs nothing more.

"colour=red" is 1 where the column "colour" holds red, and "when [days]" counts days from 1970.
"""

import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchgp.errors import DataError
from torchgp.export.plain import counted
from torchgp.io.tables.arrays import read_frame
from torchgp.io.tables.dates import date_order, holds_dates, read_days
from torchgp.io.tables.labels import read_labels, unlabelled
from torchgp.io.tables.numbers import NumberReader, is_text
from torchgp.io.tables.table import Column, Table
from torchgp.language.front import group_name, label_among

MAX_CATEGORIES = 100
LISTED = 5  # new values, in a warning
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


def source_of(name: str, columns: Collection[str]) -> str | None:
    """The column from which the input `name` is made, if any."""
    if (match := DAYS.fullmatch(name)) and match[1] in columns:
        return match[1]
    starts = [name[:end] for end, mark in enumerate(name) if mark == "=" and name[:end] in columns]
    return starts[-1] if starts else None


def with_encoded(
    table: Table, numbers: NumberReader, names: Sequence[str], known: Sequence[str] = ()
) -> Table:
    """`table`, and those of `names` that are made from its columns.

    `known` has an input for every value that training met. A row with another is left empty.
    """
    own = {column.name: column for column in table.columns}
    made: list[Column] = []
    categories: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for name in names if name not in own):
        if (source := source_of(name, own)) is None:
            continue
        if (match := DAYS.fullmatch(name)) and match[1] == source:
            made.append(replace(own[source], name=name, cells=read_days(own[source], match[2])))
        else:
            categories.setdefault(source, []).append(name[len(source) + 1 :])
    for source, values in categories.items():
        met = [name[len(source) + 1 :] for name in known if name.startswith(f"{source}=")]
        made += _indicators(own[source], numbers, values, met)
    return replace(table, columns=[*made, *table.columns])  # the last is the default target


def remade_in_frame(
    frame: Any, names: Sequence[str], known: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Those of `names` that can be made from the columns of a DataFrame."""
    own = set(getattr(frame, "columns", frame))
    if not (sources := {source_of(name, own) or "" for name in names} - {""}):
        return {}
    table = read_frame(frame, sorted(sources))
    made = with_encoded(table, NumberReader(table, "."), names, known).columns
    return {column.name: column.cells for column in made if column.name in names}


def encoded_in_frame(frame: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The inputs that stand for some columns of a DataFrame."""
    table = read_frame(frame, names)
    numbers = NumberReader(table, ".")
    return {c.name: c.cells for column in table.columns for c in encoded(column, numbers, None)}


def _indicators(
    column: Column, numbers: NumberReader, values: list[str], known: Sequence[str] = ()
) -> Iterator[Column]:
    labels, every = read_labels(column, numbers), dict.fromkeys((*values, *known))
    # A few rows of a text column may all look like numbers, and 1.50 is then no longer "1.50".
    cells = np.asarray(column.cells).astype(str) if is_text(column) else labels
    spellings, first, places = np.unique(cells, return_index=True, return_inverse=True)
    pairs = zip(map(group_name, spellings.tolist()), labels[first].tolist(), strict=True)
    meant = [label_among(text, every) or label_among(group_name(n), every) for text, n in pairs]
    empty = unlabelled(labels[first])
    new = np.array([each is None for each in meant]) & ~empty & bool(known)
    if new.any():
        shown = ", ".join(f'"{group_name(each)}"' for each in spellings[new][:LISTED].tolist())
        warnings.warn(
            f'column "{column.name}" holds {shown}{", ..." * int(new.sum() > LISTED)}, which the '
            f"model has never met, so it has no value on {counted(int(new[places].sum()), 'row')}",
            RuntimeWarning,
            stacklevel=2,
        )
    for value in values:
        holds = np.where(empty | new, np.nan, [each == value for each in meant])
        yield replace(column, name=f"{column.name}={value}", cells=holds[places])
