"""Runs the CUDA tests, then measures the GPU's kernels, and whole searches beside the CPU's."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import trees
from bench.timing import best_time
from torchgp import Expression, Population, Regression, Search, Settings, refine

LAW = Expression.parse("2.5*x0*x1*exp(-0.3*x2) + x3/x4")
TESTS = "cuda or triton or least_squares"
ROOT = Path(__file__).parents[1]


def seconds(call: Callable[[], Any], device: str) -> float:
    def finished() -> None:
        call()
        if device != "cpu":
            torch.cuda.synchronize()

    finished()  # compiles
    return best_time(finished)


def random_programs(
    count: int, rows: int, device: str
) -> tuple[Population, torch.Tensor, torch.Tensor]:
    formulas = trees.random_trees(
        count, trees.UNARY_SHARES["mixed"], *trees.data(trees.DISTINCT_ROWS)
    )
    programs = Population.parse([each.formula for each in formulas], trees.VARIABLES, device)
    X, y = (torch.from_numpy(each).to(device) for each in trees.data(rows))
    return programs, X, y


def timed_search(rows: int, noise: float, device: str, **limits: Any) -> str:
    """A search for `LAW` with the device's own defaults, from the table to the result."""
    rng = np.random.default_rng(0)
    X = 1 + 2 * rng.random((rows, 5), np.float32)
    y = LAW(X).astype(np.float32) + noise * rng.standard_normal(rows, np.float32)
    began = time.perf_counter()
    search = Search(Regression(X, y), Settings(seed=0, device=device, **limits))
    for _ in search:
        pass
    result = search.result()
    return (
        f"{time.perf_counter() - began:.1f} s, {result.evaluations:,} programs, "
        f"{result.stop_reason}: `{result.best.expression}`"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divides programs and rows, for a trial"
    )
    options = parser.parse_args()
    device, shrink = options.device, options.shrink
    count, rows, table = (n // shrink for n in (10_000, 10**6, 10**8))
    programs, X, y = random_programs(count, rows, device)
    if device != "cpu":
        command = [sys.executable, "-m", "pytest", "-q", "-k", TESTS]
        failed = subprocess.run(command, cwd=ROOT).returncode
        print(f"{torch.cuda.get_device_name()}: the tests {'FAILED' if failed else 'passed'}\n")

    rate = int(programs.sizes.sum()) * rows / seconds(lambda: programs.mse(X, y), device)
    refined = count / seconds(lambda: refine(programs, X[:1000], y[:1000], iterations=10), device)
    some = programs[: count // 10]
    fused, plain = (
        seconds(lambda name=name: some.mse(X[: rows // 10], y[: rows // 10], backend=name), device)
        for name in ("auto", "torch")
    )
    print("| | Measured | Target |\n|---|---|---|")
    print(f"| Scoring, {count:,} trees on {rows:,} rows | {rate:.3g} node-rows a second | 1e12 |")
    print(f"| Ten LM iterations at 1,000 rows | {refined:,.0f} trees a second | 500,000 |")
    print(f"| The fused kernel against the torch back end | {plain / fused:.1f} times | |")

    searches: dict[str, tuple[int, float, dict[str, Any]]] = {
        "40 generations on noisy rows": (rows // 100, 0.1, {"generations": 40}),
        "30 seconds on noisy rows": (rows, 0.1, {"max_time": 30 / shrink}),
        "The exact law (target: 30 s)": (table, 0.0, {"max_time": 60}),
    }
    print(f"\n| A whole search | Rows | {device} | This machine's CPU |\n|---|---|---|---|")
    for each in (device, "cpu"):
        timed_search(100, 0.1, each, generations=1)  # compiles
    for name, (length, noise, limits) in searches.items():
        both = (timed_search(length, noise, each, **limits) for each in (device, "cpu"))
        print(f"| {name} | {length:,} | {' | '.join(both)} |", flush=True)


if __name__ == "__main__":
    main()
