"""`torchgp predict`: a table in, one CSV column out."""

import csv
import sys
import warnings

import numpy as np

from torchgp import Model, read_inputs
from torchgp_cli.terminal import complain, printable

CHUNK_ROWS = 65_536


def predict_table(model: Model, source: str, decimal: str | None) -> None:
    # The table needs only the columns that the formula uses.
    expression = model.expression_
    used = list(expression.used_columns)
    inputs = read_inputs(source, [expression.variables[i] for i in used], decimal=decimal)
    X = np.zeros((len(inputs), len(expression.variables)), order="F")
    X[:, used] = inputs
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = model.predict(X)
    csv.writer(sys.stdout, lineterminator="\n").writerow([_header(model.target)])
    for start in range(0, len(values), CHUNK_ROWS):
        print("\n".join(map(repr, values[start : start + CHUNK_ROWS].tolist())))
    for warning in caught:
        complain("warning", str(warning.message))


def _header(name: str) -> str:
    """The name, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + printable(name)
