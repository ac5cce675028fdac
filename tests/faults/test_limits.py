"""The best is kept, and sizes, deadlines and memory stay within their limits."""

import gc
import itertools
import weakref

import numpy as np
import pytest

from oracle import inputs
from torchgp import Classification, Regression
from torchgp.evolution import search as driver

X = inputs(200, 1, 3)
HARD = np.sin(X[:, 0] * X[:, 1]) / (X[:, 2] + np.cos(3 * X[:, 0])) + np.cos(np.arange(200)) / 9
KINDS = {
    "classes": (Classification(X, HARD > 0), {}),
    "team": (Regression(X, np.column_stack([HARD, HARD**2])), {}),
    "groups": (Regression(X, HARD, groups=np.arange(200) % 3), {}),
    "weighted huber": (Regression(X, HARD, X[:, 2]), {"loss": "huber"}),
    "lexicase": (Regression(X, HARD), {"selection": "lexicase"}),
    "baldwinian": (Regression(X, HARD), {"inheritance": "baldwinian", "adaptive": True}),
    "textbook": (Regression(X, HARD), {"preset": "textbook"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_is_kept_within_the_limits(search, kind):
    problem, settings = KINDS[kind]
    limits = {"max_size": 7, "max_depth": 3, "population_size": 30, "mutation_rate": 1.0}
    settings = {"loss": "squared"} | settings  # learning the noise again changes every loss
    made, before = search(problem, generations=8, restart_after=2, **limits, **settings), ()
    for state in made:
        for old in before:
            assert min(new.loss for new in state.front if new.size <= old.size) <= old.loss
        before = state.front
    for member in (*before, *made.result().front):
        assert all(each.size <= 7 and each.depth <= 3 for each in member.expression.members)


@pytest.mark.parametrize("kind", ["classes", "team", "groups", "weighted huber"])
def test_the_deadline_is_seen_within_a_generation(search, monkeypatch, kind):
    problem, settings = KINDS[kind]
    clock = itertools.count(0, 0.05)
    monkeypatch.setattr(driver.time, "monotonic", lambda: next(clock))
    made = search(problem, max_time=2, **settings)
    generations = len(list(made))
    result = made.result()
    assert (result.stop_reason, result.generations) == ("max_time", generations)
    assert np.isfinite(result.best.loss) and made.elapsed <= 2.2


def test_a_large_table_leaves_time_for_the_polish(search, monkeypatch):
    clock = itertools.count(0, 0.01)
    monkeypatch.setattr(driver.time, "monotonic", lambda: next(clock))
    table = inputs(1_000_000, 1, 3).astype(np.float32)
    made = search(Regression(table, np.cos(np.arange(len(table)))), max_time=0.5)
    list(made)
    assert made.stop_reason == "max_time" and made.elapsed < 0.5


def test_the_state_does_not_grow_with_the_generations(search):
    made, sizes = search(Regression(X, HARD), generations=40, max_size=9, population_size=30), []
    for state in made:
        if state.generation in (10, 40):
            sizes.append(sum(array.nbytes for array in made.snapshot().values()))
    assert sizes[1] <= 1.1 * sizes[0]


def test_nothing_holds_on_to_earlier_states_or_fits(search):
    problem = Regression(X.copy(), HARD)
    made = search(problem, generations=4)
    states = [weakref.ref(state) for state in made]
    gc.collect()
    assert [state() for state in states[:-1]] == [None] * 3
    made.result()
    remains = [weakref.ref(each) for each in (made, made.scorer, problem.X)]
    del made, problem
    gc.collect()
    assert [each() for each in remains] == [None] * 3
