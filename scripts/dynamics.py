"""Differential equations from one noisy trajectory: the 63 systems of ODEBench.

Each is integrated from its first start over 150 even times from 0 to 10, and each value is
multiplied by 1 + 0.03 N(0, 1). The search sees that alone. Its equations are then integrated from
a true start, and follow the true trajectory if the variance-weighted R² exceeds 0.9. The second
start is the unseen one.
"""

import json
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy.integrate import solve_ivp

from bench import options, results, workers
from bench.workers import Record

TIMES = np.linspace(0, 10, 150)
FOLLOWS, MOST_CALLS = 0.9, 200_000


class Task(NamedTuple):
    system: dict[str, Any]
    seed: int
    noise: float
    settings: dict[str, Any]


def integrated(equations: list[Any], start: list[float]) -> np.ndarray:
    """(times, states); NaN if there is no solution. It shares no code with the search."""
    slopes: Callable[..., Any] = sympy.lambdify([sympy.symbols(f"x0:{len(start)}")], equations)
    calls = iter(range(MOST_CALLS))
    failed = np.full((len(TIMES), len(start)), np.nan)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            found = solve_ivp(
                lambda _, x: (next(calls), slopes(x))[1],
                TIMES[[0, -1]],
                np.array(start, float),
                method="LSODA",
                t_eval=TIMES,
                rtol=1e-9,
                atol=1e-11,
            )
        except StopIteration:
            return failed
    return found.y.T if found.success else failed


def explained(truth: np.ndarray, found: np.ndarray) -> float:
    """The variance-weighted R², or -1 at least."""
    with np.errstate(all="ignore"):
        share = np.square(truth - found).sum() / np.square(truth - truth.mean(0)).sum()
    return float(1 - share) if share < 2 else -1.0


def fit(task: Task) -> Record:
    from torchgp import SymbolicDynamics

    system, starts = task.system, task.system["initial_conditions"]
    truths = [integrated(list(map(sympy.sympify, system["rhs"])), each) for each in starts]
    errors = np.random.default_rng([task.seed, system["id"]]).normal(size=truths[0].shape)
    model = SymbolicDynamics(random_state=task.seed, device="cpu", n_jobs=1, **task.settings)
    began = time.perf_counter()
    model.fit(TIMES, truths[0] * (1 + task.noise * errors))
    seconds, equations = time.perf_counter() - began, model.sympy()
    seen, unseen = map(explained, truths, map(partial(integrated, equations), starts))
    formula = model.expression_
    scores = {"seen": seen, "unseen": unseen, "nodes": formula.size, "seconds": seconds}
    return scores | {"generations": model.generations_, "formula": formula.format(3)}


def warm_up() -> None:
    from torchgp import SymbolicDynamics

    SymbolicDynamics(generations=2, n_jobs=1).fit(TIMES, np.exp(-TIMES))


def main() -> None:
    parser = options.parser(__doc__, seconds=10)
    parser.add_argument("--workers", dest="jobs", type=options.positive, help="as --jobs")
    parser.add_argument("--every", type=options.positive, default=1, help="every so-manyth system")
    parser.add_argument("--first", type=options.positive, default=1, help="of those, from 1")
    parser.add_argument("--noise", type=float, default=0.03, help="as a share of each value")
    given = parser.parse_args()
    if given.data is None:
        parser.error("--data must name the folder that holds suites/odebench.json")
    systems = json.loads((given.data / "suites" / "odebench.json").read_text(encoding="utf-8"))
    chosen = options.select([str(each["id"]) for each in systems], given.only)
    settings = {"max_time": given.seconds, **dict(given.set)}
    tasks = [
        Task(system, given.seed, given.noise, settings)
        for system in systems[given.first - 1 :: given.every]
        if str(system["id"]) in chosen
    ]
    done, limit = [], 3 * given.seconds + 60
    for task, record in workers.run(fit, tasks, warm_up=warm_up, jobs=given.jobs, timeout=limit):
        results.append(given.out, {"id": task.system["id"], "seed": task.seed, **record})
        if "error" in record:
            line = results.error_line(record)
        else:
            done.append(record)
            line = "{seen:5.2f} {unseen:5.2f} {nodes:3} {seconds:5.1f} s  {formula}".format(
                **record
            )
        print(f"{task.system['id']:3} {line}", flush=True)
    seen, unseen = (sum(each[key] > FOLLOWS for each in done) for key in ("seen", "unseen"))
    nodes, seconds = (
        statistics.median([r[key] for r in done] or [0]) for key in ("nodes", "seconds")
    )
    print(
        f"Of {len(tasks)} systems, {seen} follow the seen trajectory and {unseen} the unseen one; "
        f"median {nodes:g} nodes and {seconds:.1f} s"
    )


if __name__ == "__main__":
    main()
