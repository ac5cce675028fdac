"""Fits NIST's nonlinear regression problems with `torchgp.tune`, beside SciPy's `least_squares`.

    python scripts/nist.py --data FOLDER

The folder holds the .dat files of NIST's Statistical Reference Datasets. A figure is the number of
digits in which the worst constant, or standard error, agrees with the certified one.
"""

import argparse
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.optimize import least_squares

from torchgp import Expression, tune

CERTIFIED_DIGITS = 11
CONSTANT_DIGITS, ERROR_DIGITS, RSS_DIGITS = 6, 4, 6
EXACT = 1e-20  # of the target's squares: below it, the residuals are the data's own rounding


class Problem(NamedTuple):
    name: str
    formula: str
    columns: dict[str, np.ndarray]
    y: np.ndarray
    names: list[str]
    starts: np.ndarray  # (2, constants)
    constants: np.ndarray
    errors: np.ndarray
    rss: float


def read(path: Path) -> Problem:
    text = path.read_text()
    left, right = re.search(r"^ +(y|log\[y\]) += (.*?)\+ +e *$", text, re.M | re.S).groups()
    rows = [line.split() for line in re.findall(r"^ +b\d+ *=.*", text, re.M)]
    first, second, constants, errors = np.array([row[-4:] for row in rows], float).T
    header, *lines = text[text.rindex("Data:") :].splitlines()
    columns = dict(zip(header.split()[1:], np.loadtxt(lines).T, strict=True))
    y = Expression.parse(left, ["y"])(columns.pop("y")[:, None])
    rss = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    names, starts = [row[0] for row in rows], np.array([first, second])
    return Problem(path.stem, right, columns, y, names, starts, constants, errors, rss)


def digits(found, certified) -> float:
    error = np.abs(np.array(found, float) / certified - 1).max()
    return max(-np.log10(max(error, 10.0**-CERTIFIED_DIGITS)), 0) if np.isfinite(error) else 0.0


def ours(problem: Problem, start: np.ndarray) -> tuple[float, float]:
    init = dict(zip(problem.names, start, strict=True))
    fit = tune(problem.formula, problem.columns, problem.y, init=init)
    return (
        digits([fit.constants[name] for name in problem.names], problem.constants),
        digits([fit.standard_errors[name] for name in problem.names], problem.errors),
    )


def scipys(problem: Problem, start: np.ndarray, **options) -> tuple[float, float]:
    formula = Expression.parse(problem.formula, [*problem.columns, *problem.names])
    X = np.column_stack(list(problem.columns.values()))

    def residuals(constants: np.ndarray) -> np.ndarray:
        return formula(np.hstack([X, np.tile(constants, (len(X), 1))])) - problem.y

    fit = least_squares(residuals, start, **options)
    lengths = np.linalg.norm(fit.jac, axis=0).clip(min=1e-300)
    errors = np.linalg.norm(np.linalg.pinv(fit.jac / lengths), axis=1) / lengths
    errors *= np.sqrt(2 * fit.cost / (len(X) - len(start)))
    return digits(fit.x, problem.constants), digits(errors, problem.errors)


def tight_scipys(problem: Problem, start: np.ndarray) -> tuple[float, float]:
    tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    return scipys(problem, start, jac="3-point", x_scale="jac", max_nfev=10_000, **tolerances)


def solved_unaided(problem: Problem, seed: int) -> bool:
    """Judged by the sum of squares, since terms of one kind may come out in any order."""
    rss = tune(problem.formula, problem.columns, problem.y, seed=seed).rss
    return digits(rss, problem.rss) >= RSS_DIGITS or rss < EXACT * (problem.y @ problem.y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of .dat files")
    parser.add_argument("--seeds", type=int, default=1, help="of the fits with no start")
    options = parser.parse_args()
    problems = [read(path) for path in sorted(options.data.glob("*.dat"))]
    if not problems:
        parser.error(f"{options.data} holds no .dat file")
    warnings.simplefilter("ignore", RuntimeWarning)

    fitters = {"torchgp": ours, "SciPy": scipys, "SciPy, tight": tight_scipys}
    scores = {
        name: np.array([[fit(each, start) for start in each.starts] for each in problems])
        for name, fit in fitters.items()
    }
    unaided = np.array([[solved_unaided(p, s) for s in range(options.seeds)] for p in problems])
    table = Table("", *fitters, "no start", title="Digits of constants/errors, from each start")
    for place, problem in enumerate(problems):
        cells = ("  ".join(f"{c:4.1f}/{e:4.1f}" for c, e in s[place]) for s in scores.values())
        table.add_row(problem.name, *cells, f"{unaided[place].sum()} of {options.seeds}")
    Console(width=110).print(table)

    noisy = np.array([each.rss > EXACT * (each.y @ each.y) for each in problems])
    for name, score in scores.items():
        constants, errors = score[..., 0] >= CONSTANT_DIGITS, score[noisy, :, 1] >= ERROR_DIGITS
        print(
            f"{name}: constants to {CONSTANT_DIGITS} digits in {constants.sum()} of "
            f"{constants.size}, errors to {ERROR_DIGITS} in {errors.sum()} of {errors.size}"
        )
    print(f"torchgp with no start, by seed: {unaided.sum(0).tolist()} of {len(problems)}")


if __name__ == "__main__":
    main()
