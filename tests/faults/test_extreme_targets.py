"""Targets whose squares pass float64's range, and results that are only approximations."""

import numpy as np
import pytest

from searching import SMALL, search
from torchgp import DataError, Regression, SymbolicRegressor, load, noise_lines, tune

X = np.random.default_rng(0).uniform(1, 3, (200, 2))
A, B = X.T
NOISE = np.random.default_rng(1).normal(size=200)


@pytest.mark.parametrize("size", [1e200, 1e-250])
def test_a_huge_or_tiny_target_is_rescaled(size):
    model = SymbolicRegressor(generations=10, random_state=0, validation=0.2, **SMALL)
    model.fit(X, size * 2.5 * A / B)
    assert model.stop_reason_ == "exact" and model.expression_.size == 5
    assert model.predict(X) / size == pytest.approx(2.5 * A / B)
    assert model.front_[-1].validation_loss < 1e-20


def test_its_noise_and_guesses_are_in_the_users_units():
    y = 1e200 * (A * B + 0.01 * NOISE)
    result = search(Regression(X, y), 3, guess=["1e200*x0*x1"]).result()
    assert result.noise[0].scale == pytest.approx(1e198, rel=0.3)
    assert result.guesses[0].expression(X) == pytest.approx(1e200 * A * B, rel=0.01)


def test_its_front_is_ordered_by_the_sizes_that_are_shown():
    front = search(Regression(X, 1e200 * A**2 / B * (1 + 0.01 * NOISE)), 3).result().front
    assert (np.diff([each.size for each in front]) > 0).all()


def test_what_cannot_be_rescaled_says_so():
    with pytest.raises(DataError, match="other units"):
        Regression(X, 1e200 * A, sigma=1e198 * A)
    with pytest.raises(DataError, match="other units"):
        search(Regression(X, 1e200 * A), 1, template="f(x0) + 1")
    with pytest.raises(DataError, match="other units"):
        tune("a*x0", X, 1e200 * A)


def test_a_target_over_two_hundred_decades_is_found():
    found = search(Regression(X, B * np.exp(60 * A**2)), 30)
    assert found.result().best.expression(X) == pytest.approx(B * np.exp(60 * A**2), rel=1e-6)


@pytest.mark.parametrize(
    ("y", "approximate"),
    [
        (np.sqrt(A + B), True),
        (A * B, False),
        (A * B + 0.1 * NOISE, False),
        ((A * B).round(), False),
    ],
)
def test_misfit_is_called_an_approximation_and_noise_is_not(y, approximate):
    found = search(Regression(X, y), 5, operators=["add", "mul"], max_size=9)
    assert found.result().approximate == approximate


def test_counts_that_die_away_are_no_misfit():
    t = np.linspace(0, 10, 300)
    counts = np.random.default_rng(0).poisson(8 * np.exp(-0.8 * t))
    assert (
        not search(Regression(t[:, None], counts), 1, template="a*exp(b*x0)").result().approximate
    )


def test_an_approximation_is_said_and_saved(tmp_path):
    model = SymbolicRegressor(generations=3, operators=["add", "mul"], max_size=9, random_state=0)
    model.fit(X, np.sqrt(A + B)).save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.approximate_
    assert next(noise_lines(loaded.result, loaded.outputs)).startswith("an approximation")
