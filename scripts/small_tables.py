"""Held-out error on small measured tables, over that of the model which their field fits."""

import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

import nist
from bench import datasets, formulas, judge, options, results
from bench.tools import TOOLS, Tool
from bench.workers import Record

FOLDS = 3
LEAST_ROWS = 14
POINTS = 100_000
IMPOSSIBLE = math.log(100)  # the error of a prediction that is undefined, or has no logarithm
PERIODIC = ("ENSO",)
#: The measured first-principles tables, whose laws are in the data's notes and not in its index.
MEASURED_LAWS = {
    "hubble": "a*x0",
    "leavitt": "a*x0 + b",
    "tully_fisher": "a*log(x0) + b",
    "supernovae_zg": "a/(b*exp(c*x0) + exp(-d*x0))",
}


class Table(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    variables: tuple[str, ...]
    usual_model: str
    logarithmic: bool = False  # whether the field fits it, and judges it, in logarithms
    start: dict[str, float] | None = None


def tables(data: Path) -> dict[str, Table]:
    """A table of groups is pooled."""
    found = {}
    for row in datasets.read_rows(data / "small" / "_index.csv"):
        if " " not in row["usual_model"]:  # the others are described in words
            frame = pd.read_csv(data / "small" / f"{row['name']}.csv")
            y = frame.pop(row["target"]).to_numpy(float)
            frame = frame.drop(columns=row["group"] or [])
            model = row["usual_model"], row["scale"] == "log"
            found[row["name"]] = Table(frame.to_numpy(float), y, tuple(frame), *model)
    for path in sorted((data / "nist").glob("*.dat")):
        text, problem = path.read_text(), nist.read(path)
        if "Observed" in text and len(problem.y) >= LEAST_ROWS and path.stem not in PERIODIC:
            X, formula, y = np.column_stack([*problem.columns.values()]), problem.formula, problem.y
            if logarithmic := bool(re.search(r"log\[y\]", text)):
                formula, y = f"exp({formula})", np.exp(y)
            start = dict(zip(problem.names, problem.constants, strict=True))
            found[path.stem] = Table(X, y, tuple(problem.columns), formula, logarithmic, start)
    for name, formula in MEASURED_LAWS.items():
        _, X, y = datasets.read_table(data / "first_principles" / f"{name}.csv")
        found[name] = Table(X, y, ("x0",), formula)
    # Misra's four files hold one table.
    return {name: table for name, table in found.items() if not re.fullmatch("Misra1[b-d]", name)}


def held_out_rows(name: str, count: int, fold: int, seed: int) -> np.ndarray:
    return datasets.generator(name, seed).permutation(count) % FOLDS == fold


def error(table: Table, y: np.ndarray, predicted: np.ndarray) -> float:
    """The sum of the absolute errors, on the table's own scale."""
    with np.errstate(all="ignore"):
        errors = np.abs(np.log(predicted / y) if table.logarithmic else predicted - y)
    worst = IMPOSSIBLE if table.logarithmic else 100 * np.abs(y)
    return float(np.where(np.isfinite(errors), errors, worst).sum())


def usual_predictions(table: Table, held: np.ndarray) -> np.ndarray:
    from torchgp import tune

    formula, y = table.usual_model, table.y
    if table.logarithmic:
        formula, y = f"log({formula})", np.log(y)
    fit = tune(formula, table.X[~held], y[~held], variables=table.variables, init=table.start)
    values = fit.model.evaluate(table.X[held])
    return np.exp(values) if table.logarithmic else values


def is_wild(predict, X: np.ndarray, y: np.ndarray) -> bool:
    """Whether a value between two rows is undefined, or twice the range from the target's mean."""
    rng = np.random.default_rng(0)
    first, second = X[rng.integers(len(X), size=(2, POINTS))]
    values = predict(first + rng.random((POINTS, 1)) * (second - first))
    return not (np.abs(values - y.mean()) <= 2 * np.ptp(y)).all()


def solve(task: tuple[str, int], known: dict[str, Table], tool: Tool, seed: int) -> Record:
    name, fold = task
    table = known[name]
    held = held_out_rows(name, len(table.y), fold, seed)
    X, y = table.X[~held], table.y[~held]
    fit, _ = tool.fit(X, y, seed + fold)
    return {
        "own_error": error(table, table.y[held], fit.predict(table.X[held])),
        "usual_error": error(table, table.y[held], usual_predictions(table, held)),
        "wave": judge.has_wave(fit.formula),
        "wild": is_wild(fit.predict, X, y),
        "formula": formulas.display(fit.formula, table.variables),
    }


def summary(records: list[Record]) -> str:
    by_table = defaultdict(list)
    for record in records:
        by_table[record["name"]].append(record)
    ratios = {
        name: sum(fit["own_error"] for fit in fits) / sum(fit["usual_error"] for fit in fits)
        for name, fits in by_table.items()
    }
    waves, wild = (sum(record[key] for record in records) for key in ("wave", "wild"))
    return "\n".join(f"{name:<15} {ratio:.2f}" for name, ratio in ratios.items()) + (
        f"\n\n{len(ratios)} tables: geometric mean {geometric_mean(ratios.values()):.3f}, "
        f"worst {max(ratios.values()):.2f}, "
        f"within 10% {sum(each <= 1.1 for each in ratios.values())}; "
        f"of {len(records)} picks, {waves} have a wave and {wild} are wild"
    )


def main() -> None:
    parser = options.parser(__doc__, seconds=5)
    parser.add_argument("--tool", choices=TOOLS, default="torchgp")
    args = parser.parse_args()
    if args.data is None:
        parser.error("--data is required")
    known = tables(args.data)
    tool = Tool(args.tool, args.seconds, dict(args.set), standardise=True)
    tasks = [(name, k) for name in options.select(list(known), args.only) for k in range(FOLDS)]
    work, records = partial(solve, known=known, tool=tool, seed=args.seed), []
    for (name, fold), outcome in options.run_fits(work, tasks, tool, args.jobs):
        if "error" in outcome:
            raise SystemExit(f"{name}, fold {fold}: {outcome['error']}")
        records.append({"name": name, "fold": fold, "tool": tool.name} | outcome)
        results.append(args.out, records[-1])
        marks = " wave" * outcome["wave"] + " WILD" * outcome["wild"]
        ratio = outcome["own_error"] / outcome["usual_error"]
        print(f"{name:<15} {ratio:5.2f}{marks}  {outcome['formula']}", flush=True)
    print(f"\n{summary(records)}")


if __name__ == "__main__":
    main()
