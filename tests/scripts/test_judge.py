import numpy as np
import pytest

from bench import formulas, judge

X = np.random.default_rng(0).uniform(-1, 1, (1_000, 3)) * [1, 1, 2] + [2, 2, 0]


def exact(found: str, truth: str, noisy: bool = False) -> bool:
    pair = (formulas.parse(text, ["a", "b", "s"]) for text in (found, truth))
    return judge.is_exact(*pair, X[:500], X[500:] if noisy else None)


@pytest.mark.parametrize(
    ("found", "truth"),
    [
        ("a*b + a*s", "a*(b + s)"),
        ("a*b + 0.1", "a*b"),
        ("1.05*a*s", "a*s"),
        ("a*exp(-0.50004*b) + 0.0002*s", "a*exp(-b/2)"),
        ("6.7e-31*a/b**2", "6.674e-31*a/b**2"),
        ("3e20*a*b + 1e19", "3e20*a*b"),
    ],
)
def test_the_truth_counts_up_to_a_term_a_factor_or_rounding(found, truth):
    assert exact(found, truth)


@pytest.mark.parametrize(
    ("found", "truth"),
    [
        ("1.05*a*b + 0.1", "a*b"),
        ("3*a*b", "a*b"),
        ("a*b + 0.002*s", "a*b"),
        ("1e-30*a*b**1.01", "1e-30*a*b"),
        ("1e-30*a*b + 1e-33*s", "1e-30*a*b"),
        ("a*log(s)", "a*s"),
        ("a/0", "a"),
        ("2.0", "a"),
        ("a*(sin(b)**2 + cos(b)**2)*(sin(s)**2 + cos(s)**2)", "a"),
    ],
)
def test_other_formulas_do_not_count(found, truth):
    assert not exact(found, truth)


@pytest.mark.parametrize(
    ("found", "truth"),
    [
        ("1.01*a*exp(-0.71*b) + 0.003", "a*exp(-0.7*b)"),
        ("2.02e-20*a/(b + 1.33) - 1e-23", "2e-20*a/(b + 1.3)"),
        ("1.01*s**2.0*exp(0.31*a)", "s**2*exp(0.3*a)"),
        ("(1.1*a + 2.23)/(1.09*b + 3.3)", "(a + 2)/(b + 3)"),
    ],
)
def test_noise_allows_a_refit(found, truth):
    assert not exact(found, truth)
    assert exact(found, truth, noisy=True)


@pytest.mark.parametrize(
    ("found", "truth"),
    [
        ("a*b + 0.01*s", "a*b"),
        ("a*b + 0.7*s", "a*b + 0.5*s"),
        ("1.01*a*b/(b + 1.3)", "a*(1 - exp(-b/2))"),
    ],
)
def test_a_refit_may_not_change_the_formula(found, truth):
    assert not exact(found, truth, noisy=True)


def test_a_prediction_that_is_not_finite_scores_below_zero():
    assert judge.r_squared(np.arange(3.0), np.array([0, 1, np.nan])) < 0
