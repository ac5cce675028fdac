"""The time of `predict`, as a share of that of the same formula written in NumPy.

`predict` computes in float64, so NumPy does too: it is given each column once, converted if need
be. `evaluate` is `predict` without its count of the undefined rows, which NumPy does not make.
The last column is against NumPy left in the table's float32, which gives half the digits.
"""

import argparse
import time
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy import cos, exp, log, sin, sqrt, where

from torchgp import Expression, Member, Model, Result

FORMULAS: dict[str, tuple[str, Callable[..., Any]]] = {
    "arithmetic": (
        "2.5*a*b + c/(d + 1.5) - 0.3*a*d",
        lambda a, b, c, d: 2.5 * a * b + c / (d + 1.5) - 0.3 * a * d,
    ),
    "exp, log": (
        "a*exp(-0.3*b) + log(c + d)/sqrt(a + 2)",
        lambda a, b, c, d: a * exp(-0.3 * b) + log(c + d) / sqrt(a + 2),
    ),
    "sin, cos": (
        "2.5*sin(a*b) + c*cos(3*d + 1) - a",
        lambda a, b, c, d: 2.5 * sin(a * b) + c * cos(3 * d + 1) - a,
    ),
    "powers": (
        "a**2*b**1.7 + c**0.5/d**3 - 2**a",
        lambda a, b, c, d: a**2 * b**1.7 + c**0.5 / d**3 - 2**a,
    ),
    "conditionals": (
        "if(a < b and c > 1.5, a*d + 2, b/c - d)",
        lambda a, b, c, d: where((a < b) & (c > 1.5), a * d + 2, b / c - d),
    ),
}
TABLES = [(100_000, 4), (100_000, 100), (1_000_000, 4)]


def least_times(calls: list[Callable[[], Any]], runs: int) -> list[float]:
    """The least CPU time of each call. They take turns, so that they meet the same conditions."""
    times = np.empty((runs, len(calls)))
    for run, (place, call) in product(range(runs), enumerate(calls)):
        start = time.process_time()
        call()
        times[run, place] = time.process_time() - start
    return times.min(0).tolist()


def compared(name: str, X: np.ndarray, runs: int) -> str:
    text, function = FORMULAS[name]
    used = np.linspace(0, X.shape[1] - 1, 4).astype(int).tolist()
    variables = tuple("abcd"[used.index(i)] if i in used else f"x{i}" for i in range(X.shape[1]))
    member = Member(Expression.parse(text, variables), 0.0, 1.0)
    model = Model(Result((member,), 0, 0, 0, 0, ""), "y", {}, variables, ("y",))
    calls = [
        lambda: model.predict(X),
        lambda: function(*(np.asarray(X[:, i], np.float64) for i in used)),
        lambda: function(*(X[:, i] for i in used)),
        lambda: model.evaluate(X),
    ]
    np.testing.assert_allclose(calls[0](), calls[1](), rtol=1e-9, atol=1e-12)
    ours, theirs, narrow, bare = least_times(calls, runs)
    last = f"{ours / narrow:.2f}" if X.dtype == np.float32 else ""
    return f"{member.size} | {ours * 1e3:.2f} | {ours / theirs:.2f} | {bare / theirs:.2f} | {last}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    print("| Formula | Table | Nodes | ms | predict/NumPy | evaluate/NumPy | predict/float32 |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for shape, dtype, order in product(TABLES, ("float64", "float32"), "CF"):
        X = np.array(np.random.default_rng(0).uniform(1, 3, shape), dtype, order=order)
        for name in FORMULAS:
            table = f"{shape[0]:,} by {shape[1]}, {dtype}, {order}"
            print(f"| {name} | {table} | {compared(name, X, runs)} |", flush=True)


if __name__ == "__main__":
    main()
