"""Choosing a table's columns and rows, for training or for prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from torchgp.errors import DataError
from torchgp.io.tables.formats import read_table
from torchgp.io.tables.numbers import NumberReader, is_text, matches, why_not_numeric
from torchgp.io.tables.table import Column, Table
from torchgp.io.tables.uncertainty import error_bars


@dataclass(frozen=True)
class TrainingTable:
    X: np.ndarray  # (rows, variables)
    y: np.ndarray  # (rows,)
    variables: tuple[str, ...]
    target: str
    labels: dict[str, np.ndarray]  # (rows,) each, of any type, and never inputs
    left_out: dict[str, str]  # column -> reason
    dropped_rows: int  # for an empty cell in a used column


def read_training_table(
    source: str | Path,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    labels: Sequence[str] = (),
    decimal: str | None = None,
) -> TrainingTable:
    """The complete rows of a table, split into inputs and a target. "-" is standard input."""
    with _opened(source, decimal) as (table, numbers):
        _check_roles(table, target, features or (), ignore, labels)
        output = _target(table, target, features or (), [*ignore, *labels])
        inputs, left_out = _inputs(table, features, ignore, [output.name, *labels])
        _refuse_error_bars(table, [] if features else inputs, None if target else output)

        used = [*inputs, output]
        values = [numbers.read(column) for column in used]
        tags = {column.name: _label(column, numbers) for column in table.pick(list(labels))}
        empty = {
            c.name: np.isnan(v) for c, v in zip(used, values, strict=True) if np.isnan(v.min())
        }
        empty |= {name: _unlabelled(tag) for name, tag in tags.items()}
        keep = _complete_rows(empty, table.rows)
        for column, value in zip(used, values, strict=True):
            if (infinite := np.isinf(value) & keep).any():
                cell = column.quote(int(infinite.argmax()))
                raise DataError(f"{cell} is infinite; correct it, or empty it to drop the row")

    values = values if keep.all() else [value[keep] for value in values]
    return TrainingTable(
        X=_stack(values[:-1]),
        y=values[-1],
        variables=tuple(column.name for column in inputs),
        target=output.name,
        labels={name: tag[keep] for name, tag in tags.items()},
        left_out=left_out,
        dropped_rows=int((~keep).sum()),
    )


def read_inputs(
    source: str | Path, variables: Sequence[str], *, decimal: str | None = None
) -> np.ndarray:
    """The named columns as (rows, variables): every row, with NaN for empty cells."""
    with _opened(source, decimal) as (table, numbers):
        values = [numbers.read(column) for column in table.pick(list(variables))]
    return _stack(values) if values else np.empty((table.rows, 0))


@contextmanager
def _opened(source: str | Path, decimal: str | None) -> Iterator[tuple[Table, NumberReader]]:
    """A table and its reader. Errors raised within are prefixed with the file's name."""
    if decimal not in (None, ".", ","):
        raise DataError(f'--decimal must be "." or ",", not "{decimal}"')
    try:
        table = read_table(source, decimal)
        yield table, NumberReader(table, decimal)
    except DataError as error:
        name = "standard input" if str(source) == "-" else source
        raise DataError(f"{name}: {error}") from None


def _check_roles(
    table: Table,
    target: str | None,
    features: Sequence[str],
    ignore: Sequence[str],
    labels: Sequence[str],
) -> None:
    roles = [(target, "the target")] if target is not None else []
    roles += [(name, "in --features") for name in features]
    roles += [(name, "a label" if name in labels else "in --ignore") for name in (*ignore, *labels)]
    seen: dict[str, str] = {}
    for name, role in roles:
        if seen.setdefault(name, role) != role:
            raise DataError(f'column "{name}" cannot be both {seen[name]} and {role}')
    table.pick(list(seen))


def _target(table: Table, name: str | None, features: Sequence[str], taken: list[str]) -> Column:
    if name is None:
        free = [name for name in table.names if name not in taken]
        if not free:
            raise DataError("no column is left to be the target")
        name = free[-1]
        if name in features:
            raise DataError(f'the last column, "{name}", is in --features; choose a --target')
    [column] = table.pick([name])
    if reason := why_not_numeric(column):
        raise DataError(f'the target "{name}" is not numeric ({reason}); choose one with --target')
    return column


def _inputs(
    table: Table, features: Sequence[str] | None, ignore: Sequence[str], taken: list[str]
) -> tuple[list[Column], dict[str, str]]:
    """The input columns, and the reason for leaving out each of the others."""
    reasons: dict[str, str | None] = {}
    for column in table.columns:
        if column.name in ignore:
            reasons[column.name] = "named in --ignore"
        elif features is not None and column.name not in features:
            reasons[column.name] = "not in --features"
        elif (reason := why_not_numeric(column)) and features is not None:
            raise DataError(f'column "{column.name}" of --features is not numeric ({reason})')
        else:
            reasons[column.name] = reason
    left_out = {name: why for name, why in reasons.items() if why and name not in taken}
    order = table.names if features is None else dict.fromkeys(features)
    inputs = table.pick([name for name in order if not reasons[name] and name not in taken])
    if not inputs:
        reasons_given = "".join(f'; "{name}" is left out ({why})' for name, why in left_out.items())
        raise DataError(f'no column is left as an input for "{taken[0]}"{reasons_given}')
    return inputs, table.unnamed | left_out


def _refuse_error_bars(table: Table, inputs: list[Column], target: Column | None) -> None:
    """Checks the columns that were given their role by default."""
    bars = error_bars(table.names)
    for column in [target, *inputs]:
        if column is not None and column.name in bars:
            role, option = (
                ("the target", "target") if column is target else ("an input", "features")
            )
            raise DataError(
                f'column "{column.name}" looks like the uncertainty of "{bars[column.name]}", but '
                f"would be {role}; leave it out with --ignore, or choose with --{option}"
            )


def _label(column: Column, numbers: NumberReader) -> np.ndarray:
    """Whole numbers stay integers, since float64 would merge long identifiers."""
    if not is_text(column):
        return np.asarray(column.cells)
    text = np.asarray(column.cells)
    if matches(column.cells, r"0|-?[1-9]\d{0,17}").all():
        return text.astype(np.int64)
    if matches(column.cells, r"0\d+|\d{16,}").any():
        return text.astype(str)
    try:
        return numbers.read(column)
    except DataError:
        return text.astype(str)


def _unlabelled(label: np.ndarray) -> np.ndarray:
    return label == "" if label.dtype.kind == "U" else np.isnan(label)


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
