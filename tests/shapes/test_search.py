"""Searches that keep shapes, judged by their formulas' values on a grid."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import searching
import torchgp
from torchgp import (
    Classification,
    CustomProblem,
    DataError,
    Expression,
    Operator,
    Population,
    Regression,
    Run,
    Search,
    Settings,
    SettingsError,
    SymbolicRegressor,
)
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.language.front import Member, Result
from torchgp.model_selection.proof import with_proofs
from torchgp.problems.shapes import shapes_of

rng = np.random.default_rng(0)
X = rng.uniform(1, 4, (40, 2))
Y = 5 * X[:, 0] / (1 + X[:, 0]) / X[:, 1] + rng.normal(0, 0.1, 40)
SHAPES = {"increasing": "x0", "decreasing": ["x1"], "domain": {"x0": (0, 20), "x1": (None, 9)}}
STEPS = np.meshgrid(np.linspace(0, 20, 60), np.linspace(X[:, 1].min(), 9, 30), indexing="ij")
GRID = np.column_stack([each.ravel() for each in STEPS])


def assert_shaped(formula, lowest=-np.inf, constants=()):
    table = np.hstack([GRID, np.tile(constants, (len(GRID), 1))])
    for member in formula.members:
        values = member(table).reshape(60, 30)
        slack = 1e-12 * np.abs(values).max()
        assert np.isfinite(values).all() and values.min() >= lowest, formula
        assert np.diff(values, axis=0).min() >= -slack, formula
        assert np.diff(values, axis=1).max() <= slack, formula


@pytest.fixture(scope="module")
def model():
    given = searching.SMALL | SHAPES | {"concave": ["x0"], "target_range": (0, np.inf)}
    return SymbolicRegressor(**given, generations=4, random_state=0, n_jobs=1).fit(X, Y).model_


def test_every_formula_keeps_the_shapes_however_it_is_rounded(model):
    assert model.result.best.r2 > 0.98 and len(model.front_) > 3
    for member in model.result.members:
        for digits in range(member.least_digits, 8):
            printed = Expression.parse(member.expression.format(digits), model.variables)
            assert_shaped(printed, lowest=0)
            assert np.diff(printed(GRID).reshape(60, 30), 2, axis=0).max() < 1e-9


def test_a_model_file_says_what_was_proved(model, tmp_path):
    model.save(tmp_path / "m.json")
    shapes = torchgp.load(tmp_path / "m.json").shapes_
    assert shapes == model.result.shapes
    assert shapes.domain == {"x0": (0, 20), "x1": (X[:, 1].min(), 9)}
    assert "finite; at least 0; increasing in x0; decreasing in x1; concave" in shapes.lines()[0]


def test_an_interrupted_search_and_its_resumption_keep_them():
    settings = Settings(**searching.SMALL | SHAPES, seed=0, n_jobs=1, generations=3, polish=False)
    whole, first = Run(Regression(X, Y), settings), Run(Regression(X, Y), settings)
    first.execute(lambda progress: progress.generation == 2)
    rough = first.search.result(polished=False)
    assert rough.shapes.increasing == ("x0",) and len(rough.front) > 2
    for member in rough.front:
        assert_shaped(member.expression)
    resumed = Run(Regression(X, Y), settings, resume=first.checkpoint(), more=False).execute()
    assert resumed.expression_ == whole.execute().expression_


def test_refinement_mends_constants_at_little_cost():
    x = np.linspace(0, 1, 30)
    problem, given = Regression(x[:, None], x - 0.6 * x**2), Settings(increasing="x0")
    scorer = Search(problem, given.changed(population_size=4, loss="squared")).scorer
    programs = Population.of(
        [Expression.parse("1.1*x0 + 0.3*x0**2")], scorer.grammar.vocabulary, "cpu"
    )
    refined, loss, _ = scorer.refine(programs, scorer.table, levenberg_marquardt, Effort(10))
    slope, bend = refined.expressions()[0].constants
    best = np.linalg.lstsq((x - x**2 / 2)[:, None], x - 0.6 * x**2)[1] / 30  # level at x = 1
    assert 0 <= slope + 2 * bend < 0.02 and loss < 1.2 * best[0]


def test_a_formula_gets_the_digits_that_its_proof_needs_or_is_dropped(model):
    prover = Search(
        Regression(X, Y), Settings(target_range="0:", domain={"x0": "1:4"}, population_size=4)
    ).scorer.grammar.prover
    texts = ("1.4*x0", "1.23444*x0 - 1.23441", "1.23451*x0 - 1.23449", "x0 - 1.01")
    front = tuple(Member(Expression.parse(text, ("x0", "x1")), 1, 0) for text in texts)
    result = with_proofs(Result(front, 3, 1, 1, 0, "generations"), prover)
    assert [each.least_digits for each in result.front] == [1, 6, 4] and result.pick == 2
    proved = replace(model, result=result)
    assert "1.23444*x0 - 1.23441" in proved.export("csv", 4)
    with pytest.raises(SettingsError, match="the proof of its shapes; it needs 4"):
        proved.export("numpy", 3)


SOFT = Operator("soft", 1, lambda a: (1 + a.exp()).log())
GROUPS = np.arange(40) % 2


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        (Regression(X, np.column_stack([Y, X[:, 0] - X[:, 1] ** 2])), {}),
        (Regression(X, Y), {"template": "f(x0)/x1**k"}),
        (Regression(X, Y), {"units": {"x0": "m", "x1": "s", "y": "m/s"}, "loss": "absolute"}),
        (Regression(X, Y), {"define": [SOFT, "if", "lt"], "functions": [1]}),
        (Regression(X, Y), {"preset": "textbook", "guided_sites": 0}),
        (Regression(X, Y * (1 + GROUPS), groups=GROUPS), {}),
        (Classification(X, np.median(Y) < Y), {}),
        (CustomProblem(lambda values: values - torch.tensor(Y), X), {}),
    ],
    ids=["team", "template", "units", "operators", "textbook", "groups", "classes", "fitness"],
)
def test_shapes_combine_with_other_features(problem, settings):
    result = searching.search(problem, 3, **SHAPES, **settings).result()
    assert result.best.r2 > 0.4
    for member in result.members:
        for constants in (member.groups or {"": ()}).values():
            assert_shaped(member.expression, constants=constants)


def test_a_group_that_runs_the_other_way_keeps_the_shape_too():
    groups, x = np.arange(40) % 4, X[:, :1]
    y = np.array([2, 3, 2.5, -0.1])[groups] * x[:, 0] + 1 + 0.1 * np.sin(99 * Y)
    best = searching.best(Regression(x, y, groups=groups), 3, increasing="x0")
    assert best.r2 > 0.5 and best.expression.used_columns[0] == 0
    for constants in best.groups.values():
        assert np.diff(best.expression(np.array([[at, *constants] for at in (2, 3)]))) >= 0


def test_a_required_input_is_in_every_formula():
    inputs = np.hstack([X, np.random.default_rng(1).uniform(size=(40, 6))])
    result = searching.search(Regression(inputs, Y), 3, required=["x5", "x7"]).result()
    assert result.best.r2 > 0.9
    assert all({5, 7} <= set(member.expression.used_columns) for member in result.members)


def test_the_domain_covers_the_held_out_rows():
    settings = Settings(increasing="x0", validation=0.3, population_size=4)
    run = Run(Regression(X, Y), settings, extrapolate=X[:, 0])
    assert run.search.scorer.grammar.prover.shapes.domain["x0"][1] == X[:, 0].max()


@pytest.mark.parametrize(
    ("y", "settings", "words"),
    [
        (Y, {"increasing": ["x0", "x1"]}, 'contradict "increasing in x1": "y" falls as x1 rises'),
        (Y, {"concave": ["x0", "x1"]}, 'contradict "concave in x1"'),
        (np.sin(2 * X[:, 0]), {"decreasing": "x0"}, 'contradict "decreasing in x0"'),
        (Y, {"target_range": (2, None)}, "contradict target_range"),
        (Y, {"domain": {"x0": (2, 9)}}, 'the rows of "x0" run from'),
    ],
)
def test_a_contradiction_is_named(y, settings, words, caplog):
    (sentence,) = shapes_of(Regression(X, y), Settings(**settings)).contradictions
    assert words in sentence and sentence in caplog.text


def test_noise_is_no_contradiction():
    for seed in range(20):
        y = np.exp(-3 * X[:, 0]) + np.random.default_rng(seed).normal(0, 0.004, 40)
        given = Settings(decreasing=["x0", "x1"], convex=["x0", "x1"], target_range="0:")
        assert shapes_of(Regression(X, y), given).contradictions == ()


OPAQUE = Operator("bessel", 1, torch.special.bessel_j0)
THREE = Classification(X, np.arange(40) % 3)


@pytest.mark.parametrize(
    ("problem", "settings", "words"),
    [
        (Regression(X, Y), {"convex": "x2"}, 'convex: unknown input "x2"'),
        (Regression(X, Y), {"increasing": "x0", "decreasing": "x0"}, "choose one"),
        (Regression(X, Y), {"domain": {"x0": (9, None)}}, "give both ends"),
        (Regression(X, Y), {"domain": {"x0": (3, 1)}}, "domain.x0: must be the lowest"),
        (Regression(X, Y), {"target_range": 0}, "target_range: must be two ends"),
        (Regression(X, Y), {"target_range": (None, -1)}, "no row is within it"),
        (Regression(X, Y), {"increasing": "x0", "define": [OPAQUE]}, "cannot be traced"),
        (THREE, {"increasing": "x0"}, "have no order"),
        (THREE, {"target_range": (0, 1)}, "a label has no range"),
        (CustomProblem.per_individual(len, ["x"]), {"increasing": "x"}, "give both ends"),
    ],
)
def test_a_mistake_is_named(problem, settings, words):
    with pytest.raises((SettingsError, DataError), match=words):
        shapes_of(problem, Settings(**settings))
