"""Choosing a table's columns and rows, for training or for prediction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from torchgp.errors import DataError
from torchgp.io.tables.encoding import encoded, with_encoded
from torchgp.io.tables.formats import read_table, source_name
from torchgp.io.tables.labels import plainest, read_labels, unlabelled
from torchgp.io.tables.numbers import NumberReader
from torchgp.io.tables.roles import Roles
from torchgp.io.tables.table import Column, Table
from torchgp.io.tables.training import TrainingTable


def read_training_table(
    source: str | Path,
    *,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | Callable[[list[str]], Sequence[str]] | None = None,
    ignore: Sequence[str] = (),
    encode: Sequence[str] = (),
    remade: Sequence[str] = (),
    known: Sequence[str] = (),
    labels: Sequence[str] = (),
    weights: str | None = None,
    sigma: str | None = None,
    classes: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
) -> TrainingTable:
    """The complete rows of a table, split into inputs and targets. "-" is standard input.

    `features` may be a function that chooses among the columns' names, which end with the
    target's. With `classes`, the target holds labels of any kind. `remade` are inputs of an earlier
    fit: those that were encoded, such as "colour=red", are made again as columns. `known`
    is as in `read_inputs`.
    """
    named = [target] if isinstance(target, str) else target or ()
    with opened(source, decimal) as (table, numbers):
        table = with_encoded(table, numbers, remade, known)
        roles = Roles(named, None, ignore, encode, labels, weights, sigma, classes)
        if callable(features):
            last = named or roles.default_targets(table)
            features = features(sorted(table.names, key=last.__contains__))
        roles = replace(roles, features=features)
        chosen, targets, left_out = roles.choose(table)
        table = replace(table, notes=(*table.notes, *roles.notes(table, targets[0])))
        made = {c.name: encoded(c, numbers, dates) for c in chosen if c.name in encode}
        inputs = [each for column in chosen for each in made.get(column.name, [column])]
        # This also refuses a made name that the table has already.
        table = replace(table, columns=[*table.columns, *(c for cs in made.values() for c in cs)])

        weighing = table.pick([name for name in (weights, sigma) if name is not None])
        numeric = [*inputs, *([] if classes else targets), *weighing]
        values = {column.name: numbers.read(column) for column in numeric}
        tagged = [*table.pick(list(labels)), *(targets if classes else [])]
        tags = {column.name: read_labels(column, numbers) for column in tagged}
        empty = {name: np.isnan(each) for name, each in values.items() if np.isnan(each.min())}
        keep = _complete_rows(empty | {n: unlabelled(tag) for n, tag in tags.items()}, table.rows)
        for column in numeric:
            infinite = np.isinf(values[column.name]) & keep
            refuse(column, infinite, "is infinite; correct it, or empty it to drop the row")
        for column in weighing:
            check_weighing(column, values[column.name], keep, column.name == sigma)

    values = values if keep.all() else {name: each[keep] for name, each in values.items()}
    names = tuple(column.name for column in targets)
    if classes:
        y = plainest(tags[names[0]][keep])
    else:
        y = values[names[0]] if len(names) == 1 else _stack([values[name] for name in names])
    return TrainingTable(
        X=_stack([values[column.name] for column in inputs]),
        y=y,
        variables=tuple(column.name for column in inputs),
        target=names[0] if len(names) == 1 else names,
        labels={name: tags[name][keep] for name in labels},
        left_out=left_out,
        dropped_rows=int((~keep).sum()),
        places=None if keep.all() else np.flatnonzero(keep),
        weights=None if weights is None else values[weights],
        sigma=None if sigma is None else values[sigma],
        encoded={name: tuple(column.name for column in made[name]) for name in made},
        notes=(
            *table.notes,
            *(f"Weighed rows by {c.name}{', as a sigma' * (c.name == sigma)}" for c in weighing),
        ),
    )


def read_inputs(
    source: str | Path,
    variables: Sequence[str],
    *,
    decimal: str | None = None,
    width: int | None = None,
    known: Sequence[str] = (),
) -> np.ndarray:
    """The named columns as (rows, variables): every row, with NaN for empty cells.

    A variable that was encoded for training is made again from its column. With a model's
    `known_inputs` as `known`, a value that training never met gives NaN and a warning. `width` is
    the number of inputs in training, which tells how the `x` of an .npz file without a `y` lies.
    """
    with opened(source, decimal, width) as (table, numbers):
        return _inputs(table, numbers, variables, known)


def read_grouped_inputs(
    source: str | Path,
    variables: Sequence[str],
    group: str,
    *,
    decimal: str | None = None,
    known: Sequence[str] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """What `read_inputs` gives, and each row's label in the column `group`."""
    with opened(source, decimal) as (table, numbers):
        labels = read_labels(table.pick([group])[0], numbers)
        return _inputs(table, numbers, variables, known), labels


def read_columns(
    source: str | Path, names: Sequence[str], labels: Sequence[str], decimal: str | None
) -> list[np.ndarray]:
    """Each of `names` by itself: as labels if it is among those, and else as an input."""
    with opened(source, decimal) as (table, numbers):
        columns = with_encoded(table, numbers, names).pick(list(names))
        return [read_labels(c, numbers) if c.name in labels else numbers.read(c) for c in columns]


def _inputs(
    table: Table, numbers: NumberReader, variables: Sequence[str], known: Sequence[str]
) -> np.ndarray:
    columns = with_encoded(table, numbers, variables, known).pick(list(variables))
    return _stack(list(map(numbers.read, columns))) if columns else np.empty((table.rows, 0))


@contextmanager
def opened(
    source: str | Path, decimal: str | None, width: int | None = None
) -> Iterator[tuple[Table, NumberReader]]:
    """A table and its reader. Errors raised within are prefixed with the file's name."""
    if decimal not in (None, ".", ","):
        raise DataError(f'--decimal must be "." or ",", not "{decimal}"')
    try:
        table = read_table(source, decimal, width)
        yield table, NumberReader(table, decimal)
    except DataError as error:
        raise DataError(f"{source_name(source)}: {error}") from None


def check_weighing(column: Column, values: np.ndarray, keep: np.ndarray, is_sigma: bool) -> None:
    """Refuses weights or sigmas that cannot be, on the rows to `keep`."""
    if is_sigma:
        remedy = "correct it, or empty it to drop the row"
        refuse(column, (values <= 0) & keep, f"is a sigma, which must be above zero; {remedy}")
    refuse(column, (values < 0) & keep, "is a negative weight; a weight of 0 drops the row")
    if not values[keep].any():
        raise DataError(f'the weights in column "{column.name}" are all zero')


def refuse(column: Column, wrong: np.ndarray, complaint: str) -> None:
    """Raises `DataError`, which quotes the first cell that is `wrong`, if any is."""
    if wrong.any():
        raise DataError(f"{column.quote(int(wrong.argmax()))} {complaint}")


def _complete_rows(empty: dict[str, np.ndarray], rows: int) -> np.ndarray:
    keep = ~reduce(np.logical_or, empty.values(), np.zeros(rows, bool))
    if not keep.any():
        worst = max(empty, key=lambda name: empty[name].sum())
        raise DataError(
            f'no rows are left, as each has an empty cell; "{worst}" has the most '
            f"({empty[worst].sum()} of {len(keep)}), and --ignore leaves a column out"
        )
    return keep


def _stack(columns: list[np.ndarray]) -> np.ndarray:
    """Float32 data stays float32, beside any columns that it holds exactly, such as counts.

    Neighbouring columns of one array are not copied.
    """
    first, steps = columns[0], set(np.diff([column.ctypes.data for column in columns]).tolist())
    layouts = {(id(each.base), each.dtype, each.strides) for each in columns}
    if first.base is not None and len(layouts) == len(steps) == 1 and (step := steps.pop()) > 0:
        return as_strided(first, (len(first), len(columns)), (first.strides[0], step))
    with np.errstate(over="ignore"):
        narrow = any(column.dtype == np.float32 for column in columns) and all(
            np.array_equal(column.astype(np.float32), column, equal_nan=True) for column in columns
        )
    return np.stack(columns, axis=1, dtype=np.float32 if narrow else np.float64)
