import itertools
import math
import random

import numpy as np
import pytest
import torch

import searching
from oracle import evaluate, inputs
from torchgp import DataError, Expression, Regression, Search, Settings
from torchgp.evolution import search as driver
from torchgp.language.operators import Operator

X = inputs(200, 1, 3)
NOISE = np.random.default_rng(1).normal(size=200)
HARD = np.sin(X[:, 0] * X[:, 1]) / (X[:, 2] + np.cos(3 * X[:, 0])) + 0.1 * NOISE
SMALL = {"population_size": 60, "guided_sites": 8, "library_size": 100, "invented_terms": 40}


def run(X, y, weights=None, **settings):
    search = Search(
        Regression(X, y, weights), Settings(**{"seed": 0, "generations": 40} | settings)
    )
    for _ in search:
        pass
    return search.result()


@pytest.mark.parametrize(
    "law",
    [
        "0.5*x0*x1**2",
        "x0*x1 + 2.5*sin(x2)",
        "x0*x1/(4*pi*x2**2)",
        "x1*exp(-0.37*x0*x2)",
        "3.2*x0/(x0 + 0.84)",
        "sqrt(x0**2 + x1**2)",
        "x0**x1",
    ],
)
def test_a_law_is_found_and_written_plainly(law):
    result = run(X, Expression.parse(law, ["x0", "x1", "x2"])(X))
    assert (str(result.best.expression), result.stop_reason) == (law, "exact")


def test_every_back_end_finds_a_law(target):
    backend, device = target
    if target == ("triton", "cpu"):
        pytest.skip("Triton's interpreter is too slow for a search")
    result = run(X, 3 * X[:, 0] / X[:, 1], backend=backend, device=device)
    assert str(result.best.expression) == "3*x0/x1"


def test_random_variation_alone_finds_a_law():
    result = run(X, 3 * X[:, 0] * X[:, 1] + X[:, 2], guided_sites=0)
    assert str(result.best.expression) == "3*x0*x1 + x2"


@pytest.mark.parametrize(("scale", "unit"), [(1e-30, 1), (1e23, 1), (1, 1e-9), (1, 1e30)])
def test_scale_does_not_matter(scale, unit):
    result = run(X * unit, scale * (X[:, 0] * X[:, 1] + X[:, 0]))
    assert result.stop_reason == "exact" and result.best.size <= 7
    fresh = inputs(20, 0.1, 30, seed=5)
    expected = scale * (fresh[:, 0] * fresh[:, 1] + fresh[:, 0])
    assert result.best.expression(fresh * unit) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    "law", ["3*(x0 - 1.7e9) + 2", "x1*(x0 - 1.7e9)**2", "x0*x1 + x0", "x1*exp(-0.05*(x0 - 1.7e9))"]
)
def test_a_column_of_timestamps_is_resolved(law):
    law = Expression.parse(law, ["x0", "x1"])
    table = np.column_stack([1.7e9 + np.arange(200) % 60, X[:, 1]])
    result, later = run(table, law(table)), [[1.7e9 + 100, 7.0]]
    assert result.stop_reason == "exact" and result.best.size <= law.size
    assert result.best.expression(later) == pytest.approx(law(later), rel=1e-5)


@pytest.mark.parametrize("record", [np.float32, np.vectorize(lambda v: float(f"{v:.7g}"))])
def test_a_fit_within_the_rounding_of_the_data_is_exact(record):
    result = run(record(X), record(2.5 * X[:, 0] ** 3 / X[:, 1]))
    assert (str(result.best.expression), result.stop_reason) == ("2.5*x0**3/x1", "exact")


def test_a_tiny_term_is_not_taken_for_rounding():
    result = run(X, X[:, 0] + 1e-9 * X[:, 1])
    assert result.best.expression.used_columns == (0, 1)


@pytest.mark.parametrize(("rows", "value"), [(200, 7.0), (200, 0.0), (200, 0.1), (1, 4.5)])
def test_a_constant_target_gives_that_constant(rows, value):
    result = run(X[:rows], np.full(rows, value))
    assert result.best.expression.nodes == (value,)
    assert (result.best.r2, result.stop_reason) == (1, "exact")


def test_constant_zero_and_duplicated_columns_are_accepted():
    table = np.column_stack([np.full(200, 3.0), np.zeros(200), X[:, 0], X[:, 0], X[:, 1]])
    result = run(table, 2.5 * X[:, 0] * X[:, 1])
    assert result.stop_reason == "exact" and result.best.size == 5


def test_a_law_in_a_few_of_many_columns_is_found():
    table = inputs(1000, -2, 2, columns=120)
    result = run(table, table[:, 17] * table[:, 63] + 2 * table[:, 101])
    assert str(result.best.expression) == "x17*x63 + 2*x101"


def test_whole_exponents_are_proposed_for_signed_data():
    x = inputs(200, -10, 10, columns=1)
    assert str(run(x, x[:, 0] ** 2, operators=["add", "pow"]).best.expression) == "x0**2.0"


def test_the_pick_holds_nothing_that_the_data_does_not_support():
    table = inputs(30, -3, 3, columns=6)
    pick = run(table, 2.13 * table[:, 0] + 0.2 * NOISE[:30], generations=15).best.expression
    assert pick.size == 3 and pick.used_columns == (0,)
    assert run(X, NOISE, generations=15).best.size == 1


def test_weights_act_everywhere_and_zero_drops_a_row():
    y, weights = 2.5 * X[:, 0], 1.0 * (np.arange(200) >= 50)
    y[:50] = 1e6
    assert str(run(X, y, weights).best.expression) == "2.5*x0"
    result = run(X, HARD, X[:, 0] ** 4, generations=2, **SMALL)
    for member in result.front:
        errors = (evaluate(member.expression, X) - HARD) ** 2
        assert member.loss == pytest.approx(np.average(errors, weights=X[:, 0] ** 4), rel=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, HARD, -np.ones(200)), "not negative"),
        ((X, HARD, np.zeros(200)), "not all zero"),
        ((X, np.where(np.arange(200) == 7, np.nan, HARD)), '"y" is nan in row 7'),
        ((X[:, 0], HARD), r"shape \(rows, variables\)"),
        (([["a"]], [1]), "real numbers"),
        ((X, HARD, None, ["a", "a", "b"]), "3 different names"),
    ],
)
def test_bad_data_is_refused(arguments, message):
    with pytest.raises(DataError, match=message):
        Regression(*arguments)


def test_limits_and_operators_hold_for_the_front_as_returned():
    operators = ["add", "mul", "sin"]
    result = run(X, HARD, max_size=7, max_depth=3, operators=operators, generations=30, **SMALL)
    for member in result.front:
        formula = member.expression
        assert formula.size <= 7 and formula.depth <= 3
        assert {n.name for n in formula.nodes if isinstance(n, Operator)} <= set(operators)


def test_the_front_improves_with_size_and_its_losses_are_its_formulas():
    front = run(X.astype(np.float32), HARD, generations=10, **SMALL).front
    for smaller, larger in itertools.pairwise(front):
        assert smaller.size < larger.size and smaller.loss > larger.loss
    for member in front:
        errors = member.expression(X.astype(np.float32)) - HARD
        assert member.loss == pytest.approx(np.mean(errors**2), rel=1e-9)


def test_under_a_fixed_loss_the_best_of_each_size_never_rises():
    chosen = SMALL | {"population_size": 30, "loss": "squared"}
    settings = Settings(**chosen, seed=0, generations=30, restart_after=2)
    before = ()
    for state in Search(Regression(X, HARD), settings):
        assert len(state.population) == len(state.loss) == 30
        for old in before:
            assert min(new.loss for new in state.front if new.size <= old.size) <= old.loss
        before = state.front


def test_a_seed_repeats_a_search_and_global_state_is_left_alone():
    def globals_now():
        return torch.get_rng_state().tolist(), random.getstate(), torch.get_num_threads()

    table = inputs(3000, 1, 3)
    y, before = np.sin(table.prod(1)) + np.cos(np.arange(3000)), globals_now()
    first, second = (run(table, y, generations=10, n_jobs=n) for n in (1, 2))
    assert first == second
    assert globals_now() == before
    assert run(table, y, generations=10, seed=1).front != first.front


def test_a_timed_search_stops_in_time_and_equals_one_of_as_many_generations(monkeypatch):
    clock = itertools.count(0, 0.01)
    monkeypatch.setattr(driver.time, "monotonic", lambda: next(clock))
    timed = run(X, HARD, max_time=2, generations=None, **SMALL)
    assert timed.stop_reason == "max_time" and next(clock) <= 2.05
    assert timed.front == run(X, HARD, generations=timed.generations, **SMALL).front


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"stop_loss": 1e3}, "loss"), ({"stop_relative_loss": 0.99}, "loss"), ({"stall": 2}, "stall")],
)
def test_each_limit_stops_the_search(limit, reason):
    assert run(X, HARD, generations=500, **limit, **SMALL).stop_reason == reason


def test_a_search_stopped_before_it_began_gives_the_mean():
    search = Search(Regression(X, HARD), Settings(**SMALL))
    search.stop()
    assert list(search) == []
    result = search.result()
    assert (result.generations, result.stop_reason, result.best.size) == (0, "interrupted", 1)
    assert math.isclose(result.best.loss, HARD.var(), rel_tol=0.05)


@pytest.mark.parametrize("rare_rows", [150, 6])
def test_a_term_that_few_rows_of_a_large_sorted_table_show_is_found(rare_rows):
    table = inputs(300_000, 1, 3).astype(np.float32)
    table[:-rare_rows, 2] = 0
    result = run(table, 2.5 * table[:, 0] * table[:, 1] + table[:, 0] * table[:, 2])
    assert (str(result.best.expression), result.stop_reason) == ("x0*(2.5*x1 + x2)", "exact")


def test_outliers_do_not_steer_the_sample():
    rng = np.random.default_rng(0)
    table = inputs(20_000, 1, 3)
    y = 2.5 * table[:, 0] * table[:, 1] + (rng.random(20_000) < 0.01) * rng.normal(0, 20, 20_000)
    order = y.argsort()
    pick = run(table[order], y[order], generations=12).best.expression
    assert pick.size == 5 and pick.constants == pytest.approx([2.5], rel=0.01)


def test_a_state_can_be_differentiated():
    (state,) = Search(Regression(X, HARD), Settings(generations=1, seed=0, **SMALL))
    best = state.population[int(state.loss.argmin())]
    state.population.constants.requires_grad_()
    best.constants.requires_grad_()
    best.evaluate(X).sum().backward()
    assert best.constants.grad.any()


def test_a_long_approximation_to_every_printed_digit_does_not_end_the_search():
    printed = np.vectorize(lambda value: float(f"{value:.6g}"))
    x = printed(inputs(300, 2, 3, columns=1))
    result = run(x, printed(7.3 * np.exp(-2.9 / (x[:, 0] - 0.8))), generations=100)
    far = np.array([1.0, 10.0, 100.0])  # where an approximation would have left the law
    assert result.best.expression(far[:, None]) == pytest.approx(7.3 * np.exp(-2.9 / (far - 0.8)))
    assert result.stop_reason == "exact"


def test_a_default_device_of_the_users_does_not_move_the_trees():
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    with torch.device("meta"):
        found = searching.best(Regression(X, 3 * X[:, 0] / X[:, 1]), 2)
    assert str(found.expression) == "3*x0/x1"
