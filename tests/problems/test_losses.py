import numpy as np
import pytest
import torch

from oracle import inputs
from searching import best, search
from torchgp import DataError, Population, Regression, Search, Settings, SettingsError, refine

X = inputs(200, 1, 3, columns=2)
RNG = np.random.default_rng(0)
Y = 3 * X[:, 0] * X[:, 1] * RNG.lognormal(0, 0.2, 200)
DEFINITIONS = {
    "squared": lambda p: (p - Y) ** 2,
    "absolute": lambda p: abs(p - Y),
    "huber": lambda p: np.where(abs(p - Y) < 1, (p - Y) ** 2 / 2, abs(p - Y) - 0.5),
    "quantile": lambda p: np.maximum(0.9 * (Y - p), 0.1 * (p - Y)),
    "relative": lambda p: (p / Y - 1) ** 2,
    "poisson": lambda p: 2 * (Y * np.log(Y / p) - Y + p),
    torch.nn.L1Loss(reduction="none"): lambda p: abs(p - Y),
}


@pytest.mark.parametrize("loss", DEFINITIONS, ids=str)
def test_the_front_is_scored_and_the_pick_is_fitted_by_the_loss(loss):
    weights, definition = X[:, 0], DEFINITIONS[loss]
    result = search(Regression(X, Y, weights), 3, loss=loss, huber_delta=1, quantile=0.9).result()
    for member in result.front:
        values = member.expression(X)
        assert member.loss == pytest.approx(np.average(definition(values), weights=weights))
        variance = np.average((Y - np.average(Y, weights=weights)) ** 2, weights=weights)
        assert member.r2 == pytest.approx(
            1 - np.average((values - Y) ** 2, weights=weights) / variance
        )
    values = result.best.expression(X)
    for factor in (0.9, 1.1):
        assert np.average(definition(factor * values), weights=weights) > result.best.loss


@pytest.mark.parametrize("method", ["lm", "adam", "lbfgs", torch.optim.Rprop])
def test_every_optimiser_refines_towards_the_law(method):
    programs = Population.parse(["2*exp(-0.2*x0)", "x0", "log(-1*x0)"], ["x0", "x1"])
    tuned = refine(programs, X, 2.5 * np.exp(-0.3 * X[:, 0]), method, 200, learning_rate=0.03)
    assert tuned.expressions()[0].constants == pytest.approx([2.5, -0.3], rel=0.02)
    assert tuned.expressions()[1:] == programs.expressions()[1:]


def test_a_threshold_is_fitted_between_the_rows_that_it_parts():
    programs = Population.parse(["if(x0 < 1.2, 1.5*x1, 7)"], ["x0", "x1"])
    y = np.where(X[:, 0] < 2.4, 2 * X[:, 1], 9)
    assert refine(programs, X, y).mse(X, y).item() < 1e-20


def test_sigma_weighs_the_rows_and_gives_a_reduced_chi_squared():
    sigma = RNG.uniform(0.01, 1, 200)
    y = 3.3 * X[:, 0] + sigma * RNG.normal(size=200)
    member = best(Regression(X, y, sigma=sigma), 3)
    chi2 = (((member.expression(X) - y) / sigma) ** 2).sum()
    assert member.reduced_chi2 == pytest.approx(chi2 / 199, rel=0.01)
    assert member.expression.constants == pytest.approx([3.3], abs=0.01)


@pytest.mark.parametrize(
    ("y", "loss", "error", "cause"),
    [
        (Y - Y[7], "relative", DataError, "other than zero.*row 7"),
        (-Y, "poisson", DataError, "zero or more"),
        (Y, torch.nn.functional.l1_loss, SettingsError, "no mean or sum"),
        (Y, torch.sub, SettingsError, "negative"),
    ],
)
def test_a_loss_that_does_not_suit_is_refused(y, loss, error, cause):
    with pytest.raises(error, match=cause):
        Search(Regression(X, y), Settings(loss=loss))


def test_a_sigma_of_zero_is_refused():
    with pytest.raises(DataError, match=r"sigma.*row 0"):
        Regression(X, Y, sigma=np.arange(200))
