"""A pick that can be trusted between the rows, with honest constants."""

import math

import numpy as np
import pytest

from torchgp import (
    Expression,
    Population,
    Regression,
    Search,
    Settings,
    SettingsError,
    SymbolicClassifier,
)
from torchgp.model_selection.description import Evidence


def form(formula):
    return formula.with_constants([2.5] * len(formula.constants))


def has_wave(model):
    return any(name in str(model.expression_) for name in ("sin", "cos"))


def test_a_change_of_units_does_not_change_the_form(fit):
    rng = np.random.default_rng(0)
    x = rng.uniform(4, 25, 25)
    y = x**1.37 * rng.normal(1, 0.1, 25)
    plain, other = fit(x, y), fit(x * 1609.3, y / 3.281)
    assert form(plain.expression_) == form(other.expression_)
    assert other.predict(1609.3 * x[:, None]) == pytest.approx(
        plain.predict(x[:, None]) / 3.281, 5e-3
    )


@pytest.mark.parametrize(
    "law",
    [
        lambda x: 200 * x / (1.3 + x),
        lambda x: 80 + 100 * np.exp(-0.45 * x),
        lambda x: 70 / (1 + np.exp(5 - 1.1 * x)),
    ],
    ids=["saturation", "decay", "logistic"],
)
def test_a_small_table_is_neither_underfitted_nor_wild(fit, law):
    x, between = np.linspace(0.3, 10, 16), np.linspace(0.3, 10, 2001)
    model = fit(x, law(x) + np.random.default_rng(1).normal(0, 1, 16))
    assert np.abs(model.predict(between[:, None]) - law(between)).max() < 2.5
    assert not has_wave(model)


def test_the_pick_is_no_worse_than_a_linear_model_of_many_weak_inputs(fit):
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(2150, 10)), rng.uniform(0.25, 0.5, 10)
    y = X @ slopes + rng.normal(size=2150)
    design = np.c_[X, np.ones(2150)]
    linear = design[150:] @ np.linalg.lstsq(design[:150], y[:150])[0]
    own = fit(X[:150], y[:150], 4).predict(X[150:])
    assert np.mean((own - y[150:]) ** 2) < 1.05 * np.mean((linear - y[150:]) ** 2)


@pytest.mark.parametrize("seed", range(2))
def test_errors_that_drift_buy_no_terms(fit, seed):
    x, errors = np.linspace(1, 10, 200), np.random.default_rng(seed).normal(0, 0.1, 200)
    for row in range(1, 200):
        errors[row] += 0.9 * errors[row - 1]
    assert fit(x, 2.2 * x + 3 + errors, 12).expression_.size <= 5


def test_rounded_readings_buy_no_terms(fit):
    x = np.linspace(1, 10, 300)
    assert fit(x, np.round(0.37 * x + 2.13, 1), 12).expression_.size == 5


def test_seasons_are_found_and_a_year_gets_an_origin(fit):
    year = 1949 + np.arange(144) / 12
    law = 120 * np.exp(0.12 * (year - 1949)) * (1 + 0.15 * np.sin(math.tau * year - 1.4))
    model = fit(year, law * np.random.default_rng(0).normal(1, 0.02, 144))
    short = Expression.parse(model.expression_.format(4), ["x0"])
    assert short(year[:, None]) == pytest.approx(law, rel=0.05)
    assert all(1e-6 < abs(each) < 1e6 for each in model.expression_.constants)
    with pytest.raises(SettingsError, match="spoils this formula's fit"):
        model.export("numpy", digits=1)


def test_a_ring_down_is_found(fit):
    t = np.linspace(0, 10, 200)
    law = 2 * np.exp(-0.3 * t) * np.cos(4 * t)
    model = fit(t, law + np.random.default_rng(0).normal(0, 0.04, 200), 25)
    assert model.predict(t[:, None]) == pytest.approx(law, abs=0.05)


def test_a_count_is_never_predicted_below_zero(fit):
    rng = np.random.default_rng(0)
    X = rng.uniform([10, 60], [400, 75], (40, 2))
    model = fit(X, rng.poisson(0.05 * X[:, 0] * (X[:, 1] - 58) / 10), loss="poisson")
    assert (model.predict(rng.uniform([0.1, 30], [1000, 100], (5000, 2))) >= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_noisy_constants_are_neither_named_nor_rounded(fit, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 5, (60, 2))
    model = fit(X, 9.43 * X[:, 0] ** 0.69 * X[:, 1] * rng.normal(1, 0.03, 60), 5)
    for value, error in zip(model.expression_.constants, model.standard_errors(), strict=True):
        assert value not in (math.pi, math.log(2))
        assert (error is None) == (12 * value).is_integer()


def test_pi_is_named_where_the_digits_single_it_out_and_has_no_error(fit):
    x = np.linspace(1, 3, 200)
    model = fit(x, 4 * math.pi * x**2 + np.random.default_rng(0).normal(0, 1e-4, 200), 4)
    assert str(model.expression_) == "4*pi*x0**2" and not any(model.standard_errors())


def test_degrees_of_freedom_count_every_fitted_constant(fit):
    t, sigma = np.linspace(0, 8, 40), np.full(40, 0.02)
    y = 3 * np.exp(-0.5 * t) + 2 + np.random.default_rng(0).normal(0, sigma)
    model = fit(t, y, arguments={"sigma": sigma})
    chi2 = np.sum(((model.predict(t[:, None]) - y) / sigma) ** 2)
    assert model.model_.result.best.reduced_chi2 == pytest.approx(chi2 / 37)


def test_an_even_grid_is_not_rounding(fit):
    t = np.arange(24) / 10
    model = fit(time := np.round(1.7e9 + t, 1), 3 * np.sqrt(1 + t))
    assert model.predict(time[:, None]) == pytest.approx(3 * np.sqrt(1 + t), rel=1e-6)


def test_a_small_signal_on_a_large_float32_offset_is_not_rounding(fit):
    x = np.random.default_rng(0).uniform(0, 6, 300).astype(np.float32)
    law = 101325 + 0.1 * np.sin(3 * x.astype(float))
    assert fit(x, law.astype(np.float32), 12).predict(x[:, None]) == pytest.approx(law, abs=0.004)


def test_a_beaten_guess_is_kept_with_its_score(fit):
    x = np.linspace(1, 5, 50)
    y = x**2 + np.random.default_rng(0).normal(0, 0.1, 50)
    (guess,) = fit(x, y, 3, guess="2*x0").model_.result.guesses
    assert guess.expression.constants == pytest.approx([x @ y / (x @ x)])
    assert guess.loss == pytest.approx(np.mean((guess.expression(x[:, None]) - y) ** 2))


def test_ties_fit_about_as_well_as_the_pick(fit):
    x = np.linspace(4, 25, 30)
    result = fit(x, 0.6 * x**1.5 + np.random.default_rng(0).normal(0, 8, 30)).model_.result
    assert result.ties
    for tie in result.ties:
        assert tie.expression != result.best.expression and tie.loss < 1.5 * result.best.loss


def test_a_rule_holds_for_the_refined_constants(fit):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (200, 2))
    y = 3 * np.exp(-0.7 * X[:, 0]) - 2 * X[:, 1] + rng.normal(0, 0.01, 200)
    model = fit(X, y, 5, validator=lambda p: (p.constants >= 0).all(1))
    for member in model.model_.result.members:
        assert all(value >= 0 for value in member.expression.constants)


def test_each_group_gets_its_own_frequency(fit):
    rng = np.random.default_rng(0)
    group, t = np.repeat(range(8), 40), rng.uniform(0, 6, 320)
    y = rng.uniform(1, 5, 8)[group] * np.sin(rng.uniform(1, 4, 8)[group] * t)
    model = fit(t, y + rng.normal(0, 0.05, 320), 6, arguments={"constants_by": group})
    assert str(model.expression_) == "c1*sin(c2*x0)"


def test_a_weak_signal_is_kept_by_a_classifier(fit):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(150, 8))
    odds = 0.35 * X.sum(1)
    model = fit(X, rng.logistic(size=150) < odds, 3, SymbolicClassifier)
    assert np.corrcoef(model.decision_function(X), odds)[0, 1] > 0.85


def test_exclusive_or_is_learnt_from_its_four_rows(fit):
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]), np.array([0, 1, 1, 0])
    assert fit(X, y, kind=SymbolicClassifier).score(X, y) == 1


def test_thirty_classes(fit):
    x = np.random.default_rng(0).random(900)
    y = (30 * x).astype(int)
    small = {"population_size": 8, "guided_sites": 0}
    assert fit(x, y, 1, SymbolicClassifier, **small).score(x[:, None], y) > 0.95


def test_a_rough_fit_pays_for_exploding_between_the_ranges_of_its_inputs():
    sizes = np.geomspace(1, 100, 40)
    X = np.c_[sizes, sizes * np.random.default_rng(0).uniform(1.1, 1.5, 40)]
    state = Search(Regression(X, sizes), Settings(population_size=4, seed=0)).state
    scorer, reference = state.scorer, state.samples.reference
    formulas = [Expression.parse(t, ("x0", "x1")) for t in ("x0", "x0**2/x1", "1/(x1 - x0)")]
    programs = Population.of(formulas, scorer.grammar.vocabulary, "cpu")
    for unexplained, paid in ((0.1, [0, 1, 1]), (0.001, [0, 0, 0])):
        level = unexplained * scorer.baseline
        evidence = Evidence(scorer, reference.data, level, 0.0, probes=reference.probes)
        assert evidence.traits(programs).wild_in_box.tolist() == pytest.approx(paid, abs=1e-3)
