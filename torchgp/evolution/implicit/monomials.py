"""Which monomials of the target and the atoms a trial uses, simplest first."""

from functools import lru_cache

import numpy as np

from torchgp.evolution.implicit.relations import Ints

ORDERS = 48
HIGHEST_POWER = 8
#: The shares of the orders in which the target is a polynomial, and in which its reciprocal is.
POLYNOMIAL, RECIPROCAL = 0.2, 0.1


@lru_cache(maxsize=256)
def orders(atoms: int, terms: int, degree: int) -> Ints:
    """(ORDERS, terms, 1 + atoms): the exponents of the target, up to `degree`, and of the atoms.

    Each order ranks monomials by a norm of their exponents under random weights. So each monomial
    follows its divisors, and the first relation among them is no multiple of another.
    """
    rng = np.random.default_rng([atoms, terms, degree])
    return np.stack([_order(atoms, terms, degree, rng) for _ in range(ORDERS)])


def _order(atoms: int, terms: int, degree: int, rng: np.random.Generator) -> Ints:
    norm, powers = rng.choice([1, 1, 2, 5]), np.arange(max(HIGHEST_POWER + 1, terms * (atoms == 1)))
    exponents, costs = np.zeros((1, 0), np.int64), np.zeros(1)
    for weight in np.exp(rng.normal(0, 0.3, atoms)):
        sums = (costs[:, None] + (weight * powers) ** norm).ravel()
        kept = sums.argsort(kind="stable")[:terms]
        earlier, power = np.divmod(kept, len(powers))
        exponents, costs = np.column_stack([exponents[earlier], power]), sums[kept]
    costs, kind = costs ** (1 / norm), rng.random() + (degree > 1)
    offset = rng.normal(0.2, 0.6) if degree == 1 else rng.uniform(0, 1)
    offset = 99 if kind < POLYNOMIAL else -99 if kind < POLYNOMIAL + RECIPROCAL else offset
    sums = costs + offset * np.arange(degree + 1)[:, None]
    sums[:, 0] = -np.inf
    power, place = np.divmod(sums.ravel().argsort(kind="stable")[:terms], len(costs))
    return np.column_stack([power, exponents[place]])
