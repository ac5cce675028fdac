"""Times one formula from 1,000 starts on 200 rows: `torchgp.tune` against a loop over SciPy.

    python scripts/multistart.py

SciPy gets the same starts, MINPACK's Levenberg-Marquardt and a hand-written Jacobian. It takes each
start to its end, while `tune` drops the worst as it goes. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from torchgp import Regression, tune
from torchgp.language.losses import SQUARED
from torchgp.tuning.naming import name_text, plan
from torchgp.tuning.starts import draw_starts

FORMULA = "a*exp(-b*t)*cos(w*t + p) + c"
ROWS, REPEATS = 200, 3

t = np.linspace(0, 10, ROWS)
y = 2 * np.exp(-0.3 * t) * np.cos(3 * t + 0.5) + 1 + np.random.default_rng(0).normal(0, 0.05, ROWS)


def residuals(constants: np.ndarray) -> np.ndarray:
    a, b, w, p, c = constants
    return a * np.exp(-b * t) * np.cos(w * t + p) + c - y


def jacobian(constants: np.ndarray) -> np.ndarray:
    a, b, w, p, _ = constants
    decay = np.exp(-b * t)
    cosine, sine = decay * np.cos(w * t + p), -a * decay * np.sin(w * t + p)
    return np.column_stack([cosine, -a * t * cosine, t * sine, sine, np.ones(ROWS)])


@np.errstate(all="ignore")
def scipy_loop(starts: np.ndarray) -> float:
    defined = (start for start in starts if np.isfinite(residuals(start)).all())
    return 2 * np.nanmin([least_squares(residuals, s, jacobian, method="lm").cost for s in defined])


def timed(fit: Callable[[], float]) -> tuple[float, float]:
    before = time.process_time()
    rss = fit()
    return time.process_time() - before, rss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--starts", type=int, default=1000)
    count = parser.parse_args().starts

    def ours() -> float:
        return tune(FORMULA, {"t": t}, y, starts=count, seed=0, n_jobs=1).rss

    unaided = plan(name_text(FORMULA, ["t"], (), {}, ()), {}, {}, {})
    data = Regression(t[:, None], y).data("cpu", SQUARED)
    starts = draw_starts(unaided, data, count, np.random.default_rng(0))
    ours()  # loads the kernels
    seconds, rss = sorted(timed(ours) for _ in range(REPEATS))[REPEATS // 2]
    their_seconds, their_rss = timed(lambda: scipy_loop(starts))
    print(f"{FORMULA}, {count:,} starts, {ROWS} rows, CPU seconds")
    print(f"torchgp.tune  {seconds:7.3f}  rss {rss:.9g}")
    print(f"SciPy loop    {their_seconds:7.3f}  rss {their_rss:.9g}")
    optimum = "the same" if np.isclose(rss, their_rss, rtol=1e-6, atol=0) else "another"
    print(f"{their_seconds / seconds:.1f} times as fast, to {optimum} optimum")


if __name__ == "__main__":
    main()
