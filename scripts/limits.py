"""Time and peak memory at ten times the usual sizes, and of the cases too large for the tests."""

import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from bench import trees, workers
from bench.workers import Record

USUAL = {"rows": 10_000, "columns": 10, "population_size": 320, "max_size": 56}


def fit(rows: int, columns: int, refits: int = 1, **settings: object) -> Callable[[], object]:
    from torchgp import SymbolicRegressor

    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (rows, columns))
    y = np.sin(X[:, 0] * X[:, 1]) / (X[:, 2] + np.cos(3 * X[:, 3]) / 2) + 0.1 * rng.normal(
        size=rows
    )
    model = SymbolicRegressor(**{"generations": 20, "random_state": 0, "n_jobs": 1} | settings)
    return lambda: [model.fit(X, y) for _ in range(refits)]


def score(programs: int, rows: int) -> Callable[[], object]:
    from torchgp import Population

    X, y = trees.data(rows)
    texts = [tree.formula for tree in trees.random_trees(100, 0.25, X[:1000], y[:1000])]
    population = Population.parse(texts, trees.VARIABLES)[np.arange(programs) % len(texts)]
    return lambda: population.mse(X, y)


#: Each makes its data, and gives the work to be timed.
CASES = {
    "The usual search": partial(fit, **USUAL),
    **{
        f"Ten times `{key}`": partial(fit, **USUAL | {key: 10 * size})
        for key, size in USUAL.items()
    },
    "A million rows, `max_time=2`": partial(fit, 10**6, 10, generations=None, max_time=2),
    "20 fits of two generations": partial(fit, **USUAL, refits=20, generations=2),
    "Scoring 10,000 programs on a million rows": partial(score, 10_000, 10**6),
}


def measured(name: str) -> Record:
    work = CASES[name]()
    began = time.perf_counter()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": time.perf_counter() - began, "megabytes": peak}


def warm_up() -> None:
    fit(100, 4, generations=2)()


if __name__ == "__main__":
    print("| Case | Seconds | Peak MB |\n|---|---|---|")
    for case in CASES:  # each in a new process, whose peak is its own
        ((_, found),) = workers.run(measured, [case], warm_up=warm_up, jobs=1, timeout=300)
        print(f"| {case} | {found['seconds']:.1f} | {found['megabytes']:.0f} |", flush=True)
