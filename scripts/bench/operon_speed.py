"""Operon's side of the throughput benchmark.

`Evaluator` and `CoefficientOptimizer` hold Python's lock, so processes stand in for their threads.
"""

import numpy as np
import pyoperon

from bench import operon, timing
from bench.trees import Tree

BUFFER_VALUES = 25_000_000  # `EvaluateTrees` writes every value of every tree it is given


def scoring_time(trees: list[Tree], X: np.ndarray, y: np.ndarray, threads: int) -> float:
    """The faster of `Evaluator` and `EvaluateTrees`, which is not charged for the MSE."""
    data, metric, rng = operon.Data(X, y), pyoperon.MSE(), pyoperon.RandomGenerator(0)
    parsed = _parse(trees, data)
    individuals = [operon.individual(tree) for tree in parsed]
    evaluator = pyoperon.Evaluator(data.problem, data.dispatch, metric, False)
    batch = min(len(trees), max(threads, BUFFER_VALUES // len(y)))
    buffer = np.ones(batch * len(y), dtype=np.float32)

    def evaluate_trees() -> None:
        for start in range(0, len(parsed), batch):
            some = parsed[start : start + batch]
            values = buffer[: len(some) * len(y)]
            pyoperon.EvaluateTrees(some, data.dataset, data.rows, values, threads)

    with timing.spread(lambda i: evaluator(rng, individuals[i])[0], len(trees), threads) as score:
        evaluator_time = timing.best_time(score)
    return min(evaluator_time, timing.best_time(evaluate_trees))


def refinement(
    trees: list[Tree], X: np.ndarray, y: np.ndarray, threads: int, iterations: int
) -> tuple[float, list[str]]:
    """The time that LM takes, and the tuned formulas."""
    data, rng = operon.Data(X, y), pyoperon.RandomGenerator(0)
    parsed = _parse(trees, data)
    lm = pyoperon.LMOptimizer(data.dispatch, data.problem, max_iter=iterations, batch_size=0)
    optimizer = pyoperon.CoefficientOptimizer(lm)
    runs = []

    def tune(index: int) -> list[float]:
        return list(optimizer(rng, parsed[index])[0].GetCoefficients())

    with timing.spread(tune, len(trees), threads) as tune_all:
        seconds = timing.best_time(lambda: runs.append(tune_all()))
    for tree, constants in zip(parsed, runs[-1], strict=True):
        tree.SetCoefficients(np.array(constants, dtype=np.float32))
    return seconds, [data.infix(tree) for tree in parsed]


def _parse(trees: list[Tree], data: operon.Data) -> list[pyoperon.Tree]:
    parsed = [data.parse(tree.formula) for tree in trees]
    if [tree.Length for tree in parsed] != [tree.nodes for tree in trees]:
        raise RuntimeError("Operon's parser changed the node counts, so the rates do not compare")
    return parsed
