"""`torchgp predict`: a table in, CSV columns out."""

import csv
import sys
import warnings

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

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if model.task == "classification":
            columns, defined = _classes(model, X, proba)
        else:
            values = model.predict(X, groups).reshape(len(X), len(model.outputs))
            columns = list(zip(model.outputs, values.T, strict=True))
            defined = np.isfinite(values).all(1)
        columns += [] if band is None else _band(model, X, band, new_rows)
    _write(columns)
    if undefined := len(X) - np.count_nonzero(defined):
        complain("warning", f"the formula is undefined on {undefined:,} of {len(X):,} rows")
    if band is not None:
        complain("note", f"the {100 * band:g}% band is conditional on this formula being right")


def _classes(model: Model, X: np.ndarray, proba: bool) -> tuple[Columns, np.ndarray]:
    """The columns, where an undefined row has no class, and which rows are defined."""
    probabilities = model.predict_proba(X)
    defined = ~np.isnan(probabilities[:, 0])
    cells = {label: _text(label) if isinstance(label, str) else label for label in model.classes}
    labels = np.array([cells[label] for label in model.predict(X).tolist()], object)
    columns = [(model.target, np.where(defined, labels, ""))]
    if proba:
        columns += zip(map("P({})".format, model.classes), probabilities.T, strict=True)
    return columns, defined


def _band(model: Model, X: np.ndarray, level: float, new_rows: bool) -> Columns:
    name, (low, high) = model.target, model.prediction_band(X, level, new_rows)
    if model.task == "classification":
        name, (low, high) = f"P({model.classes[1]})", 1 / (1 + np.exp([-low, -high]))
    return [(f"{name}_low", low), (f"{name}_high", high)]


def _write(columns: Columns) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_text(name) for name, _ in columns)
    for start in range(0, len(columns[0][1]), CHUNK_ROWS):
        chunk = (values[start : start + CHUNK_ROWS].tolist() for _, values in columns)
        writer.writerows(zip(*chunk, strict=True))


def _text(text: str) -> str:
    return printable(as_text(text))
