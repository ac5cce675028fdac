import numpy as np
import pytest

from bench import formulas, judge, suites


@pytest.mark.parametrize(("suite", "count"), [("tuning", 24), ("held-out", 24), ("wide", 5)])
def test_every_law_is_finite_and_judged_exact(suite, count):
    problems = suites.load(suite)
    assert len(problems) == count
    # By name alone, so that a failure does not print a held-out formula.
    failures = []
    for problem in problems:
        rows = problem.sample(seed=0, noise=0)
        finite = np.isfinite(rows.y_train).all()
        if not (finite and judge.is_exact(problem.truth, problem.truth, rows.X_test)):
            failures.append(problem.name)
    assert not failures


def test_noise_is_a_share_of_the_rms_on_training_rows_only():
    problem = suites.load("tuning")[0]
    clean, noisy = problem.sample(0, 0), problem.sample(0, 0.01)
    assert np.array_equal(clean.X_train, noisy.X_train)
    assert np.array_equal(clean.y_test, noisy.y_test)
    share = np.std(noisy.y_train - clean.y_train) / np.sqrt(np.mean(clean.y_train**2))
    assert share == pytest.approx(0.01, rel=0.05)


def test_a_wide_law_uses_three_of_its_columns():
    for problem in suites.load("wide"):
        assert problem.sample(0, 0).X_train.shape == (2_000, 500)
        assert len(problem.truth.free_symbols) == 3


def test_variables_may_shadow_sympys_names():
    formula = formulas.parse("gamma*ln(I)/3.14159265", ["I", "gamma"])
    assert formulas.display(formula, ["I", "gamma"]) == "0.31831*gamma*log(I)"
