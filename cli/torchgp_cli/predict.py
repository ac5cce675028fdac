"""`torchgp predict`: a table in, one CSV column out."""

import csv
import sys

import numpy as np

from torchgp import Model, read_inputs
from torchgp_cli.terminal import complain, printable

CHUNK_ROWS = 65_536


def predict_table(model: Model, source: str, decimal: str | None) -> None:
    # The table needs only the columns that the formula uses.
    expression = model.expression_
    used = list(expression.used_columns)
    inputs = read_inputs(source, [expression.variables[i] for i in used], decimal=decimal)
    csv.writer(sys.stdout, lineterminator="\n").writerow([_header(model.target)])
    undefined = 0
    for start in range(0, len(inputs), CHUNK_ROWS):
        chunk = inputs[start : start + CHUNK_ROWS]
        X = np.zeros((len(chunk), len(expression.variables)), order="F")
        X[:, used] = chunk
        values = expression(X)
        undefined += int(np.count_nonzero(~np.isfinite(values)))
        print("\n".join(map(repr, values.tolist())))
    if undefined:
        complain("warning", f"the formula is undefined on {undefined:,} of {len(inputs):,} rows")


def _header(name: str) -> str:
    """The name, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + printable(name)
