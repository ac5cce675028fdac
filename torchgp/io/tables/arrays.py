"""Formats whose columns are typed already: Parquet, .npy and .npz."""

import re
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from torchgp.errors import DataError
from torchgp.io.tables.table import Column, Table

INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: \d+|")


def read_parquet(data: bytes) -> Table:
    stored = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    columns = [column.combine_chunks() for column in stored.columns]
    return _table(list(zip(stored.column_names, columns, strict=True)))


def read_numpy(data: bytes) -> Table:
    stored = np.load(BytesIO(data), allow_pickle=False)
    arrays = {"x": stored} if isinstance(stored, np.ndarray) else dict(stored)
    if any(array.ndim not in (1, 2) for array in arrays.values()) or (
        len({len(array) for array in arrays.values()}) > 1
    ):
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise DataError(f"arrays must be (rows,) or (rows, columns), with equal rows; {shapes}")

    named: list[tuple[str, np.ndarray]] = []
    unnamed = 0
    # `y` goes last, so that it is the default target in whatever order it was saved.
    for key, array in sorted(arrays.items(), key=lambda item: item[0] in ("y", "Y")):
        columns = list(array.T) if array.ndim == 2 else [array]
        if array.dtype.names:
            named += [(name, array[name]) for name in array.dtype.names]
        elif array is stored or key.startswith("arr_") or (key in ("x", "X") and array.ndim == 2):
            named += [(f"x{unnamed + j}", column) for j, column in enumerate(columns)]
            unnamed += len(columns)
        elif len(columns) == 1:
            named.append((key, columns[0]))
        else:
            named += [(f"{key}{j}", column) for j, column in enumerate(columns)]
    return _table([(name, _to_arrow(name, values)) for name, values in named])


def _to_arrow(name: str, values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "c":
        raise DataError(f'column "{name}" is complex; save its real and imaginary parts apart')
    if values.dtype == np.longdouble:
        values = values.astype(np.float64)
    return pa.array(values.astype(values.dtype.newbyteorder("=")))


def _table(named: list[tuple[str, pa.Array]]) -> Table:
    places = np.arange(len(named[0][1]) if named else 0) + 1
    columns, unnamed = [], {}
    for j, (name, cells) in enumerate(named):
        if INDEX_NAME.fullmatch(name.strip()):
            unnamed[f"column {j + 1}"] = "an unnamed index"
        else:
            columns.append(Column(name.strip(), _plain(cells), places))
    return Table(columns, len(places), unnamed)


def _plain(cells: pa.Array) -> pa.Array:
    """Machine numbers as they are; anything else as text, to be judged like a text file's."""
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
