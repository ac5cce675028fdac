import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from torchgp import (
    Classification,
    CustomProblem,
    Expression,
    Member,
    Population,
    Regression,
    SettingsError,
    refine,
)
from torchgp.fitting.losses import resolve_loss
from torchgp.language.bands import prediction_band, standard_errors
from torchgp.language.losses import LOGISTIC, SQUARED
from torchgp.tuning.uncertainty import with_uncertainty

TRIALS = 150
X = np.linspace(0.1, 3, 120)[:, None]
LAW = Expression.parse("20.5*exp(-0.7*x)", ["x"])


def assessed(formula, X, y, **options):
    expression = Expression.parse(formula, ["x"])
    problem = Regression(X, y, variables=["x"], **options)
    weights = None if problem.weights is None else problem.weights.numpy()
    loss = np.average((expression(X) - y) ** 2, weights=weights)
    return with_uncertainty([Member(expression, loss, 0.0)], problem, SQUARED)[0]


def line(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 4, rows)
    return x, 2.5 * x + 1 + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize("rows, tolerance", [(30, 1e-9), (50_000, 0.05)])
def test_a_line_has_the_errors_of_the_textbook(rows, tolerance):
    x, y = line(rows)
    (a, b), covariance = np.polyfit(x, y, 1, cov=True)
    member = assessed(f"{a}*x + {b}", x[:, None], y)
    assert np.allclose(member.uncertainty.covariance, covariance, rtol=tolerance, atol=0)
    assert member.uncertainty.freedom == rows - 2


@pytest.mark.parametrize("known", [False, True])
def test_weights_are_relative_and_sigma_is_absolute(known):
    x, y = line(30)
    sigma = np.linspace(0.5, 3, 30)
    (a, b), covariance = np.polyfit(x, y, 1, w=1 / sigma, cov="unscaled" if known else True)
    options = {"sigma": sigma} if known else {"weights": 7 / sigma**2}
    member = assessed(f"{a}*x + {b}", x[:, None], y, **options)
    assert np.allclose(member.uncertainty.covariance, covariance, rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    "formula, free",
    [
        ("4*pi*x/3", [False, False, False]),
        ("2.01*pi*x/3", [True, False, False]),
        ("2*x*1.26", [False, True]),
        ("0.1003*x**4", [True, False]),
        ("if(x < 2.1, 2.6*x, 2.9*x)", [False, True, True]),
        ("x", []),
    ],
)
def test_exponents_thresholds_and_redundant_constants_are_held(formula, free):
    x, y = line(50)
    member = assessed(formula, x[:, None], y)
    assert [error is not None for error in standard_errors(member)] == free
    low, high = prediction_band(member, x[:, None], new_rows=True)
    assert (low < high).all()


def test_a_constant_of_a_function_is_one_for_all_its_calls():
    x, y = line(50)
    called = assessed("f(x) + f(x*x) + 0.5 where f(a) = 1.2*a", x[:, None], y)
    plain = assessed("1.2*(x + x*x) + 0.5", x[:, None], y)
    assert standard_errors(called) == pytest.approx(standard_errors(plain)[::-1])


def test_a_line_far_from_the_origin_keeps_both_constants():
    x, y = line(50)
    a, b = np.polyfit(x, y, 1)
    far = assessed(f"{a}*x - {a * 1e9 - b}", x[:, None] + 1e9, y)
    near = assessed(f"{a}*x + {b}", x[:, None], y)
    assert standard_errors(far)[0] == pytest.approx(standard_errors(near)[0], rel=1e-4)


def outliers(rng, mean):
    return mean + 0.3 * rng.normal(size=len(mean)) * np.where(rng.random(len(mean)) < 0.1, 50, 1)


@pytest.mark.parametrize(
    "loss, draw",
    [
        ("squared", lambda rng, mean: mean + rng.normal(size=len(mean))),
        ("relative", lambda rng, mean: mean * (1 + 0.01 * rng.normal(size=len(mean)))),
        ("poisson", lambda rng, mean: rng.poisson(mean).astype(float)),
        ("absolute", outliers),
        ("huber", outliers),
    ],
)
def test_bands_cover_the_truth_as_often_as_they_say(loss, draw):
    rng, start, covered = np.random.default_rng(0), Population.parse([LAW], ["x"]), []
    for _ in range(TRIALS):
        problem = Regression(X, y := draw(rng, LAW(X)), variables=["x"])
        (fitted,) = refine(start, X, y, iterations=30, loss=loss).expressions()
        record = resolve_loss(loss, problem.y)
        mean = float(record(torch.from_numpy(fitted(X)), problem.y).mean())
        (member,) = with_uncertainty([Member(fitted, mean, 0.0)], problem, record)
        low, high = prediction_band(member, X, level=0.8)
        covered.append((low < LAW(X)) & (LAW(X) < high))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.07)


def test_a_band_for_new_rows_covers_them_even_after_few_rows():
    covered = []
    for seed in range(TRIALS):
        (x, y), (later, measured) = line(5, seed), line(100, seed + TRIALS)
        a, b = np.polyfit(x, y, 1)
        member = assessed(f"{a}*x + {b}", x[:, None], y)
        low, high = prediction_band(member, later[:, None], new_rows=True)
        covered.append((low < measured) & (measured < high))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_a_classifier_has_the_errors_of_its_likelihood_unless_it_parts_the_classes():
    member = Member(Expression.parse("1.51*x - 2.01", ["x"]), 0.5, 0.0, accuracy=0.7)
    chance = 1 / (1 + np.exp(-member.expression(X)))
    labels = np.random.default_rng(0).random(len(X)) < chance
    (found,) = with_uncertainty([member], Classification(X, labels), LOGISTIC)
    design = np.c_[X, -np.ones(len(X))]
    expected = np.linalg.inv(design.T * chance * (1 - chance) @ design)
    assert np.allclose(found.uncertainty.covariance, expected)
    with pytest.raises(SettingsError, match="squared loss"):
        prediction_band(found, X, new_rows=True)
    assert with_uncertainty([member], Classification(X, chance > 0.5), LOGISTIC) == (member,)


@pytest.mark.parametrize(
    "problem",
    [
        Regression(X[:2], X[:2]),
        CustomProblem(lambda values: values, X),
    ],
)
def test_what_is_not_known_stays_none(problem):
    (member,) = with_uncertainty([Member(LAW, 1.0, 0.0)], problem, SQUARED)
    assert standard_errors(member) == (None, None)
    with pytest.raises(SettingsError, match="no standard errors"):
        prediction_band(member, X)


def test_an_undefined_formula_and_a_wrong_level():
    x, y = line(20)
    member = assessed("2.5*x", x[:, None], y)
    broken = replace(member, expression=Expression.parse("log(x - 9)"), loss=math.inf)
    assert with_uncertainty([broken], Regression(X, X), SQUARED)[0].uncertainty is None
    with pytest.raises(SettingsError, match="between 0 and 1"):
        prediction_band(member, X, level=95)
