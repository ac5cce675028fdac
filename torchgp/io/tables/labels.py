"""Columns that name things, such as groups and classes, and so may hold anything."""

import numpy as np

from torchgp.errors import DataError
from torchgp.io.tables.numbers import TRUTH, NumberReader, is_text, matches
from torchgp.io.tables.table import Column


def read_labels(column: Column, numbers: NumberReader) -> np.ndarray:
    """Whole numbers stay integers, since float64 would merge long identifiers."""
    cells = np.asarray(column.cells)
    if not is_text(column):
        return cells
    if matches(column.cells, r"0|-?[1-9]\d{0,17}").all():
        return cells.astype(np.int64)
    if matches(column.cells, "|".join([r"0\d+|\d{16,}", *TRUTH])).any():
        return cells.astype(str)
    try:
        return numbers.read(column)
    except DataError:
        return cells.astype(str)


def unlabelled(labels: np.ndarray) -> np.ndarray:
    return labels == "" if labels.dtype.kind == "U" else np.isnan(labels)


def plainest(labels: np.ndarray) -> np.ndarray:
    """Labels without gaps, as integers if only a gap or their format had made them floats."""
    whole = labels.dtype.kind == "f" and ((labels == labels.round()) & (abs(labels) < 2**53)).all()
    return labels.astype(np.int64) if whole else labels
