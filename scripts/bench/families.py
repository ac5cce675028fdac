"""The known laws of the `first_principles` sets, and whether a formula is one of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import exp, expm1, log
from scipy.optimize import least_squares

TOLERANCE = 1e-6  # of the spread of a formula's predictions
MAX_LOSS_RATIO = 2  # to the fitted law's MSE; leaves room for rounded constants
PROBES = 300


@dataclass(frozen=True)
class Family:
    """A law as a function of its columns, then its constants, then its exponents."""

    function: Callable[..., np.ndarray]
    constants: tuple[float, ...]  # where a fit starts
    exponents: tuple[float, ...] = ()  # as the law states them

    def fit(self, X: np.ndarray, y: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
        """The fitted values and their MSE. Exponents are free if `start` includes them."""
        fixed = self.exponents if len(start) == len(self.constants) else ()
        unit = np.abs(np.array(self.constants + self.exponents)[: len(start)])

        def residuals(scaled: np.ndarray) -> np.ndarray:
            return (self.function(*X.T, *(scaled * unit), *fixed) - y) / y.std()

        try:
            with np.errstate(all="ignore"):
                fit = least_squares(
                    residuals, start / unit, xtol=1e-15, ftol=1e-12, gtol=None, max_nfev=200
                )
        except (ValueError, np.linalg.LinAlgError):  # not finite at or beside the start
            return start, np.inf
        return fit.x * unit, float(np.mean(fit.fun**2) * y.var())


def _planck(nu: np.ndarray, T: np.ndarray, a: float, b: float, p: float) -> np.ndarray:
    z = b * nu / T  # reaches 1,400, where exp(z) overflows
    return a + p * log(nu) - z - log(-expm1(-z))


_BAZIN = Family(lambda t, a, b, c, d: a / (b * exp(c * t) + exp(-d * t)), (1, 1, 0.05, 0.3))

FAMILIES = {
    "hubble": Family(lambda D, a: a * D, (400,)),
    "leavitt": Family(lambda logP, a, b: a * logP + b, (-2, 15)),
    "tully_fisher": Family(lambda DV, a, b: a * log(DV) + b, (-2.5, -5)),
    "kepler": Family(lambda a, k, p: k * a**p, (365,), (1.5,)),
    "bode": Family(lambda n, a, b, base: a + b * base**n, (0.4, 0.3), (2,)),
    "supernovae_zg": _BAZIN,
    "supernovae_zr": _BAZIN,
    "newton": Family(
        lambda r, m1, m2, a, p, q, s: a + p * log(m1) + q * log(m2) + s * log(r), (-23,), (1, 1, -2)
    ),
    "planck": Family(_planck, (-115, 4.8e-11), (3,)),
    "schechter": Family(lambda L, a, b, c: a + b * log(L) + c * L, (-2, -1.2, -4e-9)),
    "ideal_gas": Family(
        lambda n, T, V, a, p, q, s: a + p * log(n) + q * log(T) + s * log(V), (2,), (1, 1, -1)
    ),
    "rydberg": Family(lambda n1, n2, a, p, q: a + p * log(n1**q - n2**q), (-16,), (-1, -2)),
}


def is_law(
    formula: Callable[[np.ndarray], np.ndarray],
    family: Family,
    X: np.ndarray,
    y: np.ndarray,
    *,
    free_exponents: bool = False,
) -> bool:
    """Whether the formula is in the family, and fits the data about as well as the law does."""
    constants, law_loss = family.fit(X, y, np.array(family.constants, dtype=float))
    probes = _probes(X)
    with np.errstate(all="ignore"):
        loss = np.mean((formula(X) - y) ** 2)
        values = np.broadcast_to(np.asarray(formula(probes), dtype=float), len(probes))
    if not (loss <= MAX_LOSS_RATIO * law_loss and np.isfinite(values).all() and values.std() > 0):
        return False
    start = np.append(constants, family.exponents if free_exponents else ())
    return bool(family.fit(probes, values, start)[1] <= TOLERANCE**2 * values.var())


def _probes(X: np.ndarray) -> np.ndarray:
    """The rows and points between pairs of them, which keep constraints such as n1 < n2."""
    rng = np.random.default_rng(0)
    first, second = X[rng.integers(len(X), size=(2, PROBES))]
    return np.vstack([X, first + rng.random((PROBES, 1)) * (second - first)])
