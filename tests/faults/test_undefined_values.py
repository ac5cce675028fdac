"""What is not finite never wins, and the search keeps clear of poles."""

import numpy as np
import pytest
import torch

from oracle import inputs
from torchgp import Classification, CustomProblem, Regression

X = inputs(200, -100, 100)
Y = np.sin(X[:, 0] / 30) + X[:, 1] / 50
WILD = {"operators": "add mul div exp log", "generations": 3}


def assert_finite(result):
    for member in result.front:
        assert np.isfinite(member.loss) and np.isfinite(member.expression(X)).all()


def test_no_back_end_lets_an_undefined_program_win(fit, target):
    backend, device = target
    if target == ("triton", "cpu"):
        pytest.skip("Triton's interpreter is too slow for a search")
    assert_finite(fit(Regression(X, Y), backend=backend, device=device, **WILD))


@pytest.mark.parametrize(
    "settings",
    [
        *({"selection": name} for name in ("tournament", "truncation", "lexicase", "nsga2")),
        {"loss": "absolute", "optimiser": "adam"},
        {"loss": lambda f, y: (f - y).abs().nan_to_num(0, 0)},
        {"preset": "textbook"},
    ],
    ids=lambda settings: "-".join(getattr(v, "__name__", v) for v in settings.values()),
)
def test_no_selection_or_loss_lets_an_undefined_program_win(fit, settings):
    assert_finite(fit(Regression(X, Y), **WILD, **settings))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_an_infinite_score_is_no_certainty(fit, edges):
    assert_finite(fit(Classification(X, np.digitize(Y, edges)), **WILD))


@pytest.mark.parametrize("undefined", [torch.nan, torch.inf, -torch.inf])
def test_a_fitness_that_is_not_finite_ranks_last(fit, undefined):
    def fitness(values):
        loss = (values - torch.from_numpy(Y)).square().mean(1)
        return loss.where(values[:, 0] < 5, undefined)

    result = fit(CustomProblem(fitness, X), **WILD)
    assert_finite(result)
    assert all(member.expression(X)[0] < 5 for member in result.front)


@pytest.mark.parametrize("seed", range(3))
def test_the_pick_has_no_pole_between_the_rows(fit, seed):
    x = inputs(40, 1, 5, columns=1, seed=seed)
    y = np.log(x[:, 0]) + 0.02 * np.random.default_rng(seed).normal(size=40)
    y[x[:, 0].argsort()[20]] += 1  # a pole beside this row would fit it
    pick = fit(Regression(x, y), 12, operators="add sub mul div log").best.expression
    assert np.abs(pick(np.linspace(x.min(), x.max(), 200_001)[:, None])).max() < 10
