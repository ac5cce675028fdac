"""Times a fit of 2,000 groups: `torchgp.tune` against a loop over SciPy's `curve_fit`.

    python scripts/global_fits.py

The loop gets a start, and gives constants and standard errors as `tune` does. `tune` is timed from
that start alone, with its default check of the worst groups, from no start, and with a shared
constant, which the loop cannot fit. Times are CPU seconds on one thread, the median of three.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import curve_fit

from torchgp import tune

FORMULA, START = "a*exp(-k*t) + c", {"a": 3.0, "k": 1.0, "c": 1.0}


def decay(t: np.ndarray, a: float, k: float, c: float) -> np.ndarray:
    return a * np.exp(-k * t) + c


def scipy_loop(t: np.ndarray, y: np.ndarray) -> float:
    rss = 0.0
    for own in y:
        info = curve_fit(decay, t, own, list(START.values()), full_output=True)[2]
        rss += info["fvec"] @ info["fvec"]
    return rss


def timed(fit: Callable[[], float]) -> tuple[float, float]:
    runs = []
    for _ in range(3):
        before = time.process_time()
        rss = fit()
        runs.append((time.process_time() - before, rss))
    return sorted(runs)[1]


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
        rows = {"t": np.tile(t, count)}, y.ravel()
        ours = partial(tune, FORMULA, *rows, group=np.repeat(range(count), len(t)), n_jobs=1)
        fits = {
            "from the same start": partial(ours, init=START, starts=1),
            "and random starts for the worst groups": partial(ours, init=START),
            "from no start": ours,
            "with `k` shared": partial(ours, init=START, shared="k"),
        }
        loop, rss = timed(partial(scipy_loop, t, y))
        print(f"| {count:,} | a loop over `curve_fit` | {loop:.3f} | 1 | {rss:.6f} |")
        for name, fit in fits.items():
            seconds, rss = timed(lambda fit=fit: fit().rss)
            print(f"| | `tune`, {name} | {seconds:.3f} | {loop / seconds:.1f} | {rss:.6f} |")


if __name__ == "__main__":
    main()
