import numpy as np

from bench.families import FAMILIES, is_law

X = np.array([[0.39], [0.72], [1.0], [1.52], [5.2], [9.5]])
y = 365 * X[:, 0] ** 1.5 * np.random.default_rng(0).normal(1, 0.01, len(X))
KEPLER = FAMILIES["kepler"]
(K,), _ = KEPLER.fit(X, y, np.array([365.0]))


def test_the_fitted_law_counts():
    assert is_law(lambda X: K * X[:, 0] ** 1.5, KEPLER, X, y)


def test_a_fitted_exponent_counts_only_when_exponents_are_free():
    (k, p), _ = KEPLER.fit(X, y, np.array([365, 1.5]))
    assert not is_law(lambda X: k * X[:, 0] ** p, KEPLER, X, y)
    assert is_law(lambda X: k * X[:, 0] ** p, KEPLER, X, y, free_exponents=True)


def test_a_close_curve_of_another_family_does_not_count():
    assert not is_law(lambda X: K * X[:, 0] ** 1.5 + 0.1, KEPLER, X, y, free_exponents=True)


def test_a_degenerate_member_of_the_family_does_not_count():
    assert not is_law(lambda X: 1100 * X[:, 0], KEPLER, X, y, free_exponents=True)
    assert not is_law(lambda X: np.full(len(X), y.mean()), KEPLER, X, y, free_exponents=True)
