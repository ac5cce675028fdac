"""Writes eight .npz problems of very different sizes and scales, and searches each."""

import tempfile
from pathlib import Path

import numpy as np

from torchgp import Expression, Job, Run

#: Each law, with its number of rows and the range of its variables.
LAWS = [
    ("x0*exp(-x0/3) + sin(x0)", 500, -3, 6),
    ("1.7*sin(1.3*x0 - 0.7*x1 + 0.45*x2)", 5_000, -3, 3),
    ("x1**x0", 1_000, 0.5, 5),
    ("x0**5 - 3*x1**2*x2**3 + 2*x3*x4**4 + 40*x0*x2*x4", 50_000, -20, 20),
    ("abs(x0)*sinh(x1)/(2 + cosh(x2))", 10_000, -3, 3),
    ("1e-10*x0*cos(x1)/(1 + x2**2)", 5_000, -2, 2),
    ("x0*x1/sqrt((x2 - x3)**2 + (x4 - x5)**2)", 20_000, 1, 5),
    ("3.2*log(x0*x1 + x2) - 0.8*x3", 2_000, 1, 10),
]


def written(number: int, folder: Path) -> Path:
    """`x` is stored as (variables, rows) or as (rows, variables), by turns."""
    text, rows, low, high = LAWS[number]
    variables = [f"x{i}" for i in range(len(Expression.parse(text).variables))]
    X = np.random.default_rng(number).uniform(low, high, (rows, len(variables)))
    path = folder / f"problem{number + 1}.npz"
    np.savez(path, x=X if number % 2 else X.T, y=Expression.parse(text, variables)(X))
    return path


def problem(number: int, seed: int = 0) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return Job.of({"data": written(number, Path(folder)), "max_time": 30, "seed": seed}).run()


if __name__ == "__main__":
    for number in range(len(LAWS)):
        model = problem(number).execute()
        print(f"{number + 1}. {model.stop_reason_}: {model.expression_.format(6)}")
