"""Runs the CUDA tests, then measures the GPU path and prints a table of it."""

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


def generation_seconds(programs: int, device: str) -> float:
    X = np.random.default_rng(0).uniform(1, 3, (1000, 5)).astype(np.float32)
    problem = Regression(X, np.sin(X.prod(1)))
    fixed = {"refine_iterations": 0, "guided_sites": 0, "sample_rows": 1000, "generations": 20}
    search = Search(problem, Settings(population_size=programs, seed=0, device=device, **fixed))
    return float(np.median(np.diff([search.elapsed for _ in search])))


def law_seconds(rows: int, device: str) -> str:
    X = 1 + 2 * np.random.default_rng(0).random((rows, 5), np.float32)
    y = LAW(X).astype(np.float32)
    began = time.perf_counter()
    search = Search(Regression(X, y), Settings(max_time=60, seed=0, device=device))
    for _ in search:
        pass
    result = search.result()
    return f"{time.perf_counter() - began:.1f} s, {result.stop_reason}: `{result.best.expression}`"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divides programs and rows, for a trial"
    )
    options = parser.parse_args()
    device, shrink = options.device, options.shrink
    count, rows, crowd, table = (n // shrink for n in (10_000, 10**6, 100_000, 10**8))
    programs, X, y = random_programs(count, rows, device)
    if device != "cpu":
        command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda or triton or search"]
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
    milliseconds = 1e3 * generation_seconds(crowd, device)
    print(f"| A generation of {crowd:,}, unrefined | {milliseconds:.0f} ms | 20 ms |")
    print(f"| A five-variable law from {table:,} rows | {law_seconds(table, device)} | 30 s |")
    print(f"| The fused kernel against the torch back end | {plain / fused:.1f} times | |")


if __name__ == "__main__":
    main()
