"""`torchgp predict`: a table in, CSV columns out."""

import csv
import io
import sys
import warnings
from collections.abc import Iterable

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
        raise SettingsError("--new-rows widens a band; give --band too, such as --band 0.95")
    width, model = len(model.variables), model.narrowed()  # the table needs no other columns
    if band is not None:  # whatever is wrong with it is said before a large table is read
        _band(model, np.empty((0, len(model.variables))), band, new_rows)
    if model.group is None:
        X, groups = read_inputs(source, model.variables, decimal=decimal, width=width), None
    else:
        X, groups = read_grouped_inputs(source, model.variables, model.group, decimal=decimal)

    is_classifier = model.task == "classification"
    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        values = model.predict_proba(X, groups) if is_classifier else model.predict(X, groups)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if is_classifier:
            columns = _classes(model, model.predict(X, groups), values, proba)
        else:
            by_output = values.reshape(len(X), len(model.outputs)).T
            columns = list(zip(model.outputs, by_output, strict=True))
        columns += [] if band is None else _band(model, X, band, new_rows)
    _write(columns)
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


def _band(model: Model, X: np.ndarray, level: float, new_rows: bool) -> Columns:
    name, (low, high) = model.target, model.prediction_band(X, level, new_rows)
    if model.task == "classification":
        name, (low, high) = f"P({model.classes[1]})", 1 / (1 + np.exp([-low, -high]))
    return [(f"{name}_low", low), (f"{name}_high", high)]


def _write(columns: Columns) -> None:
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
