"""Formats whose columns are typed already: Parquet, .npy and .npz."""

import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from torchgp.errors import DataError
from torchgp.io.tables.packed import limit_unpacked
from torchgp.io.tables.table import Column, Table, limit_columns

INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: \d+|")
INPUTS, OUTPUTS = ("x", "X"), ("y", "Y")


def read_parquet(source: bytes | Path) -> Table:
    """Columns of floats go, a batch at a time, into one array for each precision."""
    file = pq.ParquetFile(
        pa.BufferReader(source) if isinstance(source, bytes) else source,
        buffer_size=1 << 20,
        pre_buffer=False,
    )
    kinds, rows = file.schema_arrow.types, file.metadata.num_rows
    limit_columns(len(kinds))
    stored = len(source) if isinstance(source, bytes) else source.stat().st_size
    limit_unpacked(2 * rows * len(kinds), stored)  # as the shortest text: a digit and a comma
    floats: dict[int, np.ndarray] = {}
    for kind in (pa.float32(), pa.float64()):
        places = [j for j, each in enumerate(kinds) if each == kind]
        floats |= dict(
            zip(places, np.empty((len(places), rows), f"f{kind.byte_width}"), strict=True)
        )
    others: dict[int, list[pa.Array]] = {j: [] for j in range(len(kinds)) if j not in floats}
    start = 0
    for batch in file.iter_batches(use_threads=False):
        for j, column in floats.items():
            column[start : start + len(batch)] = batch.column(j)
        for j, chunks in others.items():
            chunks.append(batch.column(j))
        start += len(batch)
    columns = floats | {
        j: pa.chunked_array(chunks, kinds[j]).combine_chunks() for j, chunks in others.items()
    }
    return _table([(name, columns[j]) for j, name in enumerate(file.schema_arrow.names)])


def read_numpy(source: bytes | Path, width: int | None = None) -> Table:
    """A .npy file on disk is mapped into memory, and never written to.

    `width` is the number of variables that are expected, which tells how an `x` without a `y` lies.
    """
    try:
        if isinstance(source, bytes):
            stored = np.load(BytesIO(source), allow_pickle=False)
        else:
            stored = np.asarray(np.load(source, mmap_mode="c", allow_pickle=False))
        arrays = {"x": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise DataError(
            "it holds pickled objects, which are never loaded because they can run code; "
            "save arrays of numbers or of text instead"
        ) from None
    notes = () if isinstance(stored, np.ndarray) else _turn_upright(arrays, width)
    if any(array.ndim not in (1, 2) for array in arrays.values()) or (
        len({len(array) for array in arrays.values()}) > 1
    ):
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise DataError(f"arrays must be (rows,) or (rows, columns), with equal rows; {shapes}")
    limit_columns(sum(array.shape[1] if array.ndim == 2 else 1 for array in arrays.values()))

    named: list[tuple[str, np.ndarray]] = []
    unnamed, targets = 0, tuple[str, ...]()
    # `y` goes last, so that it is the default target in whatever order it was saved.
    for key, array in sorted(arrays.items(), key=lambda item: item[0] in OUTPUTS):
        columns = list(array.T) if array.ndim == 2 else [array]
        if array.dtype.names:
            named += [(name, array[name]) for name in array.dtype.names]
        elif array is stored or key.startswith("arr_") or (key in INPUTS and array.ndim == 2):
            named += [(f"x{unnamed + j}", column) for j, column in enumerate(columns)]
            unnamed += len(columns)
        elif len(columns) == 1:
            named.append((key, columns[0]))
        else:
            names = tuple(f"{key}{j}" for j in range(len(columns)))
            named += zip(names, columns, strict=True)
            targets = names if key in OUTPUTS else targets
    table = _table([(name, _cells(name, values)) for name, values in named])
    return replace(table, targets=targets, notes=notes)


def read_frame(frame: Any, names: Sequence[str]) -> Table:
    """Some columns of a DataFrame, or of a mapping."""
    named = []
    for name in names:
        try:
            named.append((name, pa.array(frame[name], from_pandas=True)))
        except pa.ArrowException as error:
            raise DataError(f'column "{name}" mixes values of several kinds: {error}') from None
    return _table(named)


def _turn_upright(arrays: dict[str, np.ndarray], width: int | None) -> tuple[str, ...]:
    """Makes `x` and `y` (rows, columns), and gives what is worth saying of that."""
    x, y = (next((key for key in keys if key in arrays), "") for keys in (INPUTS, OUTPUTS))
    if not x or arrays[x].ndim not in (1, 2):
        return ()
    shape = arrays[x].shape
    if y and arrays[y].ndim == 2 and arrays[y].shape[0] == 1 and arrays[y].size in shape:
        arrays[y] = arrays[y][0]
    if len(shape) == 1:
        return ()
    if not y:
        upright, lying = shape[1] == width, shape[0] == width
    elif arrays[y].ndim == 1 or arrays[y].shape[1:] == (1,):
        upright, lying = (side == len(arrays[y]) for side in shape)
    else:
        upright, lying = arrays[y].shape[:1] == shape[:1], arrays[y].shape[1:] == shape[1:]
        arrays[y] = arrays[y].T if lying and not upright else arrays[y]
    if lying and not upright:
        arrays[x] = arrays[x].T
        return (f"Took {x}, of the shape {shape}, as (variables, rows)",)
    if lying and shape != (1, 1):
        return (
            f"The shape {shape} of {x} is ambiguous, and was taken as (rows, variables); "
            "if it is (variables, rows), save its transpose",
        )
    return ()


def _cells(name: str, values: np.ndarray) -> pa.Array | np.ndarray:
    if values.dtype in (np.float32, np.float64):
        return values
    if values.dtype.kind == "c":
        raise DataError(f'column "{name}" is complex; save its real and imaginary parts apart')
    if values.dtype == np.longdouble:
        values = values.astype(np.float64)
    return pa.array(values.astype(values.dtype.newbyteorder("=")))


def _table(named: list[tuple[str, pa.Array | np.ndarray]]) -> Table:
    places = range(1, 1 + (len(named[0][1]) if named else 0))
    columns, unnamed = [], {}
    for j, (name, cells) in enumerate(named):
        if INDEX_NAME.fullmatch(name.strip()):
            unnamed[f"column {j + 1}"] = "an unnamed index"
        else:
            columns.append(Column(name.strip(), _plain(cells), places))
    return Table(columns, len(places), unnamed)


def _plain(cells: pa.Array | np.ndarray) -> pa.Array | np.ndarray:
    """Machine numbers as they are; anything else as text, to be judged like a text file's."""
    if isinstance(cells, np.ndarray):
        return cells
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_duration(cells.type):  # a bare count would hide its unit
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    except pa.ArrowException:
        return pa.array(map(str, cells.to_pylist()), pa.large_string())
