"""Losses that are the model's own, weights that act everywhere, and a pick that is no luck."""

import numpy as np
import pytest

from oracle import inputs
from torchgp import Classification, DataError, Regression

RNG = np.random.default_rng(0)
X = inputs(200, 1, 3)
NOISE = RNG.normal(size=20_000)
PLAIN_LOSSES = {
    "squared": lambda f, y: (f - y) ** 2,
    "absolute": lambda f, y: abs(f - y),
    "quantile": lambda f, y: np.maximum(0.9 * (y - f), 0.1 * (f - y)),
    "relative": lambda f, y: ((f - y) / y) ** 2,
}


@pytest.mark.parametrize("loss", PLAIN_LOSSES)
def test_the_front_is_scored_in_float64_on_all_rows(fit, loss):
    x = inputs(20_000, 0, 100, columns=1).astype(np.float32)
    y, weights = (1.3 * x[:, 0] ** 2 + 20 + NOISE).astype(np.float32), np.linspace(1, 5, 20_000)
    for member in fit(Regression(x, y, weights), 2, loss=loss, quantile=0.9).front:
        errors = PLAIN_LOSSES[loss](member.expression(x.astype(float)), y.astype(float))
        assert member.loss == pytest.approx(np.average(errors, weights=weights), rel=1e-9)


def test_a_classifiers_front_is_scored_on_all_rows(fit):
    x = inputs(20_000, -3, 3).astype(np.float32)
    y = x[:, 0] * x[:, 1] > NOISE
    for member in fit(Classification(x, y), 2).front:
        odds = member.expression(x.astype(float))
        assert member.loss == pytest.approx(np.logaddexp(0, np.where(y, -odds, odds)).mean())
        assert member.accuracy == pytest.approx(((odds > 0) == y).mean())


def test_a_regime_of_few_rows_is_found_in_a_table_sorted_by_its_target(fit):
    table = inputs(20_000, 1, 3)
    table[40:, 2] = 0
    y = 2.5 * table[:, 0] + 4 * table[:, 2]
    order = y.argsort()
    for settings in ({}, {"loss": "huber"}):
        pick = fit(Regression(table[order], y[order]), 12, **settings).best.expression
        assert pick(table) == pytest.approx(y)


def test_a_rare_class_is_found_in_a_table_sorted_by_its_labels(fit):
    table = inputs(20_000, 1, 3)
    table = table[table[:, 0].argsort()]
    labels = np.arange(20_000) >= 19_960
    found = fit(Classification(table, labels)).best.expression(table) > 0
    assert (found != labels).sum() <= 10


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile"])
def test_the_pick_of_any_loss_holds_nothing_unsupported(fit, loss):
    table = inputs(30, -3, 3, columns=6)
    pick = fit(Regression(table, 2.13 * table[:, 0] + 0.2 * NOISE[:30]), loss=loss).best.expression
    assert pick.size == 3 and pick.used_columns == (0,)
    assert fit(Regression(X, NOISE[:200]), loss=loss).best.size == 1


def test_random_labels_and_unevenly_weighted_noise_give_constants(fit):
    result = fit(Classification(X, NOISE[:200] > 0))
    assert result.best.size == 1 and len(result.front) > 1
    assert (
        fit(Classification(X, np.digitize(NOISE[:200], [-0.5, 0.5]))).best.expression.used_columns
        == ()
    )
    sigma = np.exp(2 * NOISE[200:400])
    assert fit(Regression(X, sigma * NOISE[:200], sigma=sigma)).best.size == 1


SPOILT = np.arange(200) < 50


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile", "relative", "poisson"])
def test_a_weight_of_zero_drops_a_row_from_any_loss(fit, loss):
    y = np.where(SPOILT, -1e6, 2.5 * X[:, 0])
    assert str(fit(Regression(X, y, 1.0 * ~SPOILT), loss=loss).best.expression) == "2.5*x0"


@pytest.mark.parametrize(
    "problem",
    [
        lambda X, y, w: Classification(X, y > 5, w, class_weight="balanced"),
        lambda X, y, w: Regression(X, np.column_stack([y, y * y]), w),
        lambda X, y, w: Regression(X, y, w, groups=X[:, 2].round()),
    ],
    ids=["classes", "team", "groups"],
)
def test_rows_of_no_weight_might_as_well_be_absent(fit, problem):
    y, weights = np.where(SPOILT, 1e6, 2.5 * X[:, 0] + NOISE[:200]), X[:, 1] * ~SPOILT
    assert fit(problem(X, y, weights), 2) == fit(problem(X[50:], y[50:], weights[50:]), 2)
    for wrong in (-weights, 0 * weights):
        with pytest.raises(DataError, match="weights"):
            problem(X, y, wrong)


def test_small_weights_act_on_the_constants_and_the_pick(fit):
    y = 2.5 * X[:, 0] + 0.01 * NOISE[:200] + 10 * SPOILT * X[:, 1]
    pick = fit(Regression(X, y, np.where(SPOILT, 1e-9, 1))).best.expression
    assert pick.size == 3 and pick.constants == pytest.approx([2.5], rel=1e-3)
