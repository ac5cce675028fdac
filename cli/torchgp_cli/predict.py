"""`torchgp predict`: a table in, CSV columns out."""

import csv
import io
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from torchgp import Model, SettingsError, as_text, printable, read_grouped_inputs, read_inputs
from torchgp_cli.terminal import complain

CHUNK_ROWS = 65_536

Columns = list[tuple[str, np.ndarray]]


def predict_table(
    model: Model,
    source: str,
    decimal: str | None,
    *,
    proba: bool = False,
    band: float | None = None,
    new_rows: bool = False,
) -> None:
    if proba and model.task != "classification":
        raise SettingsError("--proba needs a classifier, and this model predicts numbers")
    if new_rows and band is None:
        raise SettingsError(
            "--new-rows widens a band; give --interval (or --band) too, such as 0.95"
        )
    width, model = len(model.variables), model.narrowed()  # the table needs no other columns
    if band is not None:  # whatever is wrong with it is said before a large table is read
        nothing = np.empty((0, len(model.variables)))
        _band(model, nothing, None if model.group is None else [], band, new_rows)

    is_classifier, groups = model.task == "classification", None
    reading: dict[str, Any] = {"decimal": decimal, "known": model.known_inputs}
    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        if model.group is None:
            X = read_inputs(source, model.variables, width=width, **reading)
        else:
            X, groups = read_grouped_inputs(source, model.variables, model.group, **reading)
        values = model.predict_proba(X, groups) if is_classifier else model.predict(X, groups)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if is_classifier:
            columns = _classes(model, model.predict(X, groups), values, proba)
        else:
            by_output = values.reshape(len(X), len(model.outputs)).T
            columns = list(zip(model.outputs, by_output, strict=True))
        columns += [] if band is None else _band(model, X, groups, band, new_rows)
    write_columns(columns)
    for warning in caught:
        complain("warning", str(warning.message))
    if band is not None:
        complain("note", f"the {100 * band:g}% band is conditional on this formula being right")


def _classes(model: Model, chosen: np.ndarray, probabilities: np.ndarray, proba: bool) -> Columns:
    """A row on which the formula is undefined has no class."""
    defined = ~np.isnan(probabilities[:, 0])
    cells = {label: _text(label) if isinstance(label, str) else label for label in model.classes}
    labels = np.array([cells[label] for label in chosen.tolist()], object)
    columns = [(model.target, np.where(defined, labels, ""))]
    if proba:
        columns += zip(map("P({})".format, model.classes), probabilities.T, strict=True)
    return columns


def _band(model: Model, X: np.ndarray, groups: Any, level: float, new_rows: bool) -> Columns:
    names, ends = model.outputs, np.array(model.prediction_band(X, level, new_rows, groups))
    if model.task == "classification":
        names, ends = tuple(f"P({name})" for name in names), 1 / (1 + np.exp(-ends))
    by_output = zip(names, ends.reshape(2, len(X), len(names)).transpose(2, 0, 1), strict=True)
    return [
        column
        for name, (low, high) in by_output
        for column in ((f"{name}_low", low), (f"{name}_high", high))
    ]


def write_columns(columns: Columns) -> None:
    _write_rows([[_text(name) for name, _ in columns]])
    for start in range(0, len(columns[0][1]), CHUNK_ROWS):
        chunk = (values[start : start + CHUNK_ROWS].tolist() for _, values in columns)
        _write_rows(zip(*chunk, strict=True))


def _write_rows(rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()  # an unbuffered stdout would take each row in a call of its own
    csv.writer(text, lineterminator="\n").writerows(rows)
    sys.stdout.write(text.getvalue())


def _text(text: str) -> str:
    return printable(as_text(text))
