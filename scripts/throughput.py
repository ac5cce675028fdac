"""Scoring and refinement rates on random trees, beside Operon's."""

import argparse
from typing import NamedTuple

import numpy as np
import torch

from bench import operon_speed, options, timing, trees
from bench.trees import VARIABLES, Tree
from torchgp import Population, refine

ROWS = (256, 1_000, 20_000, 1_000_000)
MAX_REFINED_ROWS = 20_000
GAIN_ROWS = 20_000
TREE_ROWS = 10**8  # longer tables get fewer trees, or Operon alone would take minutes
ITERATIONS = 10
ROUNDING = 1e-5  # a relative change of a float32 loss that means nothing


class Rates(NamedTuple):
    ours: float
    theirs: float
    cells: list[str]


def scoring(forest: list[Tree], X: np.ndarray, y: np.ndarray, threads: int) -> Rates:
    programs = Population.parse([tree.formula for tree in forest], variables=VARIABLES)
    tensors = torch.from_numpy(X), torch.from_numpy(y)
    losses = as_array(programs.mse(*tensors))  # also loads the kernels
    if len(y) % trees.DISTINCT_ROWS == 0:
        errors = np.abs(losses / [tree.loss for tree in forest] - 1)
        if not np.median(errors) < 1e-3:
            raise RuntimeError("torchgp's losses are not NumPy's, so its rate means nothing")
    work = sum(tree.nodes for tree in forest) * len(y) / 1e9
    ours = work / timing.best_time(lambda: programs.mse(*tensors))
    theirs = work / operon_speed.scoring_time(forest, X, y, threads)
    return Rates(ours, theirs, [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"])


def refinement(forest: list[Tree], X: np.ndarray, y: np.ndarray, threads: int) -> Rates:
    programs = Population.parse([tree.formula for tree in forest], variables=VARIABLES)
    tensors = torch.from_numpy(X), torch.from_numpy(y)

    def tune() -> Population:
        return refine(programs, *tensors, method="lm", iterations=ITERATIONS)

    before, after = as_array(programs.mse(*tensors)), as_array(tune().mse(*tensors))
    ours = len(forest) / timing.best_time(tune)
    seconds, formulas = operon_speed.refinement(forest, X, y, threads, ITERATIONS)
    theirs = len(forest) / seconds
    operon_after = as_array(Population.parse(formulas, variables=VARIABLES).mse(*tensors))
    with np.errstate(all="ignore"):
        loss_ratio = np.nanmedian(after / operon_after)
    worse = np.sum(after > before * (1 + ROUNDING))
    rates = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"]
    return Rates(ours, theirs, [*rates, f"{loss_ratio:.4f}", str(worse)])


def as_array(losses: torch.Tensor) -> np.ndarray:
    """The losses in float64, infinite where they have no value."""
    values = losses.detach().double().numpy()
    return np.where(np.isnan(values), np.inf, values)


BENCHMARKS = {
    "scoring": (scoring, "10⁹ node-rows a second", []),
    "refinement": (refinement, "trees a second", ["Median loss ratio", "Made worse"]),
}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(name: str, forests: dict[str, list[Tree]], args: argparse.Namespace) -> None:
    measure, unit, extra = BENCHMARKS[name]
    header = ["Operators", "Rows", "Trees", "Threads", "torchgp", "Operon", "Ratio", *extra]
    print(f"{name.capitalize()}, {unit}\n")
    print_row(*header)
    print_row(*["---"] * len(header))
    gains = []
    for operators, forest in forests.items():
        for rows in args.rows or [n for n in ROWS if name == "scoring" or n <= MAX_REFINED_ROWS]:
            some = forest if args.all_trees else forest[: max(1, TREE_ROWS // rows)]
            rates = {}
            for threads in args.threads:
                torch.set_num_threads(threads)
                rates[threads] = measure(some, *trees.data(rows), threads)
                print_row(operators, f"{rows:,}", len(some), threads, *rates[threads].cells)
            if rows == GAIN_ROWS and {1, 2} <= rates.keys():
                gains.append(
                    f"- Two threads against one, {operators}, {rows:,} rows:"
                    f" torchgp {rates[2].ours / rates[1].ours:.2f},"
                    f" Operon {rates[2].theirs / rates[1].theirs:.2f}"
                )
    print("", *gains, "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", type=options.positive, nargs="+")
    add("--threads", type=options.positive, nargs="+", default=[1, 2])
    add("--only", choices=BENCHMARKS)
    add("--trees", type=options.positive, default=1_000)
    add("--all-trees", action="store_true", help="use every tree on the longest tables too")
    args = parser.parse_args()

    X, y = trees.data(trees.DISTINCT_ROWS)
    forests = {
        operators: trees.random_trees(args.trees, share, X, y)
        for operators, share in trees.UNARY_SHARES.items()
    }
    for name in [args.only] if args.only else BENCHMARKS:
        print_table(name, forests, args)


if __name__ == "__main__":
    main()
