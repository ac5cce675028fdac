"""Times a fit of 2,000 groups: `torchgp.tune` against a loop over SciPy's `curve_fit`.

    python scripts/global_fits.py

Both go from one data frame to constants and standard errors by label. The loop gets a start, and is
also timed on arrays that are split beforehand. `tune` is timed from that start alone, with its
default check of the worst groups, from no start, and with a shared constant, which the loop cannot
fit. Times are CPU seconds on one thread, the median of five.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

from torchgp import tune

FORMULA, START = "a*exp(-k*t) + c", {"a": 3.0, "k": 1.0, "c": 1.0}


def decay(t: np.ndarray, a: float, k: float, c: float) -> np.ndarray:
    return a * np.exp(-k * t) + c


def scipy_loop(groups: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> float:
    rss, fits = 0.0, {}
    for label, t, y in groups:
        best, covariance, info, *_ = curve_fit(decay, t, y, list(START.values()), full_output=True)
        fits[label] = best, np.sqrt(covariance.diagonal())
        rss += info["fvec"] @ info["fvec"]
    return rss


def split(table: pd.DataFrame) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    for label, rows in table.groupby("run"):
        yield label, rows["t"].to_numpy(), rows["y"].to_numpy()


def tuned(table: pd.DataFrame, **options: object) -> float:
    return tune(FORMULA, table, table["y"], group="run", n_jobs=1, **options).rss


def timed(fit: Callable[[], float]) -> tuple[float, float]:
    runs = []
    for _ in range(5):
        before = time.process_time()
        rss = fit()
        runs.append((time.process_time() - before, rss))
    return sorted(runs)[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--groups", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--rows", type=int, default=20, help="of each group")
    options = parser.parse_args()
    print("| Groups | Fit | Seconds | Times as fast | RSS |\n|--:|---|--:|--:|--:|")
    for count in options.groups:
        rng, t = np.random.default_rng(0), np.linspace(0, 5, options.rows)
        truth = (rng.uniform(*ends, (count, 1)) for ends in ((1, 10), (0.3, 2), (0, 2)))
        y = decay(t, *truth) + rng.normal(0, 0.05, (count, len(t)))
        runs = np.repeat(range(count), len(t))
        table = pd.DataFrame({"run": runs, "t": np.tile(t, count), "y": y.ravel()})
        ours = partial(tuned, table)
        fits = {
            "a loop over `curve_fit`": lambda table=table: scipy_loop(split(table)),
            "the same on arrays split beforehand": partial(scipy_loop, list(split(table))),
            "`tune` from the same start alone": partial(ours, init=START, starts=1),
            "`tune` from that start, as by default": partial(ours, init=START),
            "`tune` from no start": ours,
            "`tune` with `k` shared": partial(ours, init=START, shared="k"),
        }
        times = {name: timed(fit) for name, fit in fits.items()}
        loop = next(iter(times.values()))[0]
        for name, (seconds, rss) in times.items():
            print(f"| {count:,} | {name} | {seconds:.3f} | {loop / seconds:.1f} | {rss:.6f} |")


if __name__ == "__main__":
    main()
