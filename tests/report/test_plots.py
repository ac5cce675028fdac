from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sample_models import model_of, with_members
from torchgp import (
    DataError,
    Expression,
    SettingsError,
    SymbolicRegressor,
    plot_fit,
    plot_front,
    plot_history,
)
from torchgp.display.text import distinct
from torchgp.language.noise import Noise
from torchgp.report.importance import importances
from torchgp.report.rows import MAX_ROWS, Rows
from torchgp.report.tree import _placed, _trees


def titles(figure):
    return [each.text.partition("<br>")[0] for each in figure.layout.annotations]


def residuals_of(figure):
    return np.hstack([each.y for each in figure.data if "residual" in (each.hovertemplate or "")])


def drawn(figure, name):
    return next(figure.select_traces({"name": name}))


def test_an_estimator_is_drawn_from_its_front_history_and_data():
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    y = X[:, 0] ** 0.37 + np.sin(9 * X[:, 1] ** 2)
    model = SymbolicRegressor(
        generations=2, population_size=30, library_size=50, n_jobs=1, random_state=0
    ).fit(X, y)
    ring, front, *_ = plot_front(model).data
    assert list(front.y) == [member.loss for member in model.front_]
    assert list(ring.x) == [model.expression_.size]
    assert list(plot_history(model).data[0].y) == [each["best_loss"] for each in model.history_]
    assert np.allclose(residuals_of(plot_fit(model, X, y, axes="linear")), y - model.predict(X))


@pytest.mark.parametrize(
    ("losses", "axis", "places"),
    [
        ([4.0, 0.5, 0.25], "log", [4.0, 0.5, 0.25]),
        ([None, 1.0, 0.0], "log", [np.nan, 1.0, 0.1]),
        ([0.0, 0.0], "linear", [0.0, 0.0]),
        ([1.0, 0.0, -3.0], "linear", [1.0, 0.0, -3.0]),
    ],
)
def test_every_loss_has_a_place_on_the_axis(make_run, tmp_path, losses, axis, places):
    figure = plot_history(make_run(tmp_path / "run", model_of("a"), losses=losses))
    assert figure.layout.yaxis.type == axis
    np.testing.assert_allclose(figure.data[0].y, places)
    assert f"best loss: {losses[-1]:g}<" in figure.data[0].text[-1]


@pytest.mark.parametrize("kind", ["regression", "team", "groups"])
def test_an_exact_model_has_no_residuals(kinds, kind):
    model, table = kinds[kind][0], pd.DataFrame(kinds[kind][1])
    figure = plot_fit(model, table.iloc[:, ::-1], table[list(model.outputs)[::-1]])
    assert residuals_of(figure) == pytest.approx(np.zeros(60 * len(model.outputs)), abs=1e-12)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_a_classifier_has_its_own_charts(kinds, kind):
    model, table = kinds[kind][0], pd.DataFrame(kinds[kind][1])
    figure = plot_fit(model, table, table[model.target])
    assert titles(figure) == [
        "Decision boundary",
        "Confusion matrix",
        "Probabilities",
        "Importance",
    ]
    [matrix] = figure.select_traces({"type": "heatmap"})
    counts = table[model.target].value_counts()
    assert np.array_equal(matrix.z, np.diag([counts[each] for each in model.classes]))
    for index, region in enumerate(figure.select_traces({"type": "contour"})):
        plane = np.stack(np.meshgrid(region.x, region.y), axis=-1).reshape(-1, 2)
        inside = region.z.ravel() > 0
        assert set(model.predict(plane)[inside]) == {model.classes[index]}


def test_importance_is_each_variables_share_of_the_variance():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    for scale in (1e-200, 1e200):
        model = model_of(f"{scale}*(a + 2*c)", variables="abc")
        found = importances(model, Rows.of(model, X, model.predict(X)), 0)
        assert found == pytest.approx({"c": 0.8, "a": 0.2, "b": 0}, abs=0.03)
        assert list(found) == ["c", "a", "b"]


def test_big_data_is_sampled_and_undefined_rows_are_left_out():
    X = np.linspace(-1, 1, 100_000)[:, None]
    figure = plot_fit(model_of("log(x)", variables="x"), X, X[:, 0])
    data, curve = drawn(figure, "data"), drawn(figure, "formula")
    assert len(data.x) == MAX_ROWS and np.ptp(data.x) > 1.9
    assert np.array_equal(np.isnan(curve.y), curve.x <= 0)


def test_no_two_nodes_of_a_tree_overlap():
    formula = Expression.parse("sin(a_long_name*(1.234 + b))/(2 - exp(a))**2; if(a < b, 1, b)")
    nodes = _placed(_trees(formula))
    assert len(nodes) == formula.size
    for place, one in enumerate(nodes):
        assert not one.children or one.children[0].x <= one.x <= one.children[-1].x
        for other in nodes[:place]:
            assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2


def test_mistakes_say_what_to_do(kinds):
    model, X = model_of("a"), np.ones((3, 2))
    for error, message, call in [
        (DataError, "pass both X and y", lambda: plot_fit(model)),
        (DataError, r"X of shape \(rows, 2\)", lambda: plot_fit(model, X.T, X[0])),
        (DataError, "y of shape", lambda: plot_fit(model, X, [1, 2])),
        (DataError, "not numeric", lambda: plot_fit(model, X, list("abc"))),
        (DataError, "no row to plot", lambda: plot_fit(model, X * np.nan, [1, 2, 3])),
        (DataError, 'unknown class "a"', lambda: plot_fit(kinds["binary"][0], X, list("abc"))),
        (DataError, "sigma of row 2", lambda: plot_fit(model, X, X[:, 0], sigma=[1, 0, 1])),
        (SettingsError, "no chart on log", lambda: plot_fit(model, X, X[:, 0], axes="log")),
        (DataError, "no history", lambda: plot_history(model)),
        (SettingsError, "unknown target", lambda: plot_fit(model, X, X[:, 0], target="z")),
        (SettingsError, "no target", lambda: plot_fit(replace(model, task="custom"), X, X[:, 0])),
        (SettingsError, "not ndarray", lambda: plot_front(X)),
        (SettingsError, "not ndarray", lambda: plot_history(X)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_target_over_decades_has_log_axes_and_relative_residuals():
    x, model = np.geomspace(1e-3, 1e3, 50), model_of("2*x", variables="x")
    y = 2 * x * np.tile([1.02, 0.97], 25)
    figure = plot_fit(model, x, y)
    assert (figure.layout.xaxis.type, figure.layout.yaxis.type) == ("log", "log")
    assert residuals_of(figure) == pytest.approx(np.tile([2, -3], 25))
    assert residuals_of(plot_fit(model, x, y, axes="linear")) == pytest.approx(y - 2 * x)
    assert "2 predictions at or below 0" in str(
        plot_fit(model_of("x - 0.0015", variables="x"), x, y)
    )


@pytest.mark.parametrize("signs", [np.r_[0, np.ones(49)], -np.ones(50), np.tile([-1, 1], 25)])
def test_decades_with_zeros_or_negative_values_are_spread_out(signs):
    x = np.geomspace(1e-3, 1e3, 50) * signs
    figure = plot_fit(model_of("x", variables="x"), x, x)
    data = drawn(figure, "data")
    assert np.histogram(data.y, 5, figure.layout.yaxis.range)[0].max() <= 18
    assert data.customdata[:, 2] == pytest.approx(x)


def test_values_that_are_lost_in_their_noise_keep_a_linear_axis():
    x, model = np.linspace(0, 12, 50), model_of("exp(-x)", variables="x")
    model = replace(model, result=replace(model.result, noise=(Noise(0.02),)))
    y = np.exp(-x) + abs(np.random.default_rng(0).normal(0, 0.02, 50))
    assert plot_fit(model, x, y).layout.yaxis.type == "linear"


@pytest.mark.parametrize(
    ("formula", "x", "axis"),
    [
        ("x/(25 + x)", np.geomspace(1, 1e5, 30), "log"),
        ("x/(25 + x)", np.linspace(1, 1e5, 30), "linear"),
        ("sin(400*x)", np.linspace(1, 2, 900), "linear"),
    ],
)
def test_the_curve_is_the_formula_everywhere(formula, x, axis):
    model = model_of(formula, variables="x")
    figure = plot_fit(model, x, model.predict(x[:, None]))
    curve, between = drawn(figure, "formula"), np.geomspace(x[0], x[-1], 5000)
    assert figure.layout.xaxis.type == axis
    place = np.log if axis == "log" else np.asarray
    on_chart = np.interp(place(between), place(curve.x), curve.y)
    assert on_chart == pytest.approx(model.predict(between[:, None]), abs=0.01)


def test_no_line_joins_the_two_sides_of_a_pole():
    x, model = np.linspace(0, 3, 11), model_of("1/(x - 1.37)", variables="x")
    curve = drawn(plot_fit(model, x, model.predict(x[:, None])), "formula")
    assert not (curve.y[:-1] * curve.y[1:] < 0).any() and np.isnan(curve.y).sum() == 1


def test_along_one_input_of_several_the_rows_keep_their_residuals():
    X, model = np.random.default_rng(0).uniform(1, 2, (41, 2)), model_of("3*a*b + a")
    errors = np.linspace(-0.1, 0.1, 41)
    data = drawn(plot_fit(model, X, model.predict(X) + errors), "data")
    assert data.y == pytest.approx(3 * X[:, 0] * np.median(X[:, 1]) + X[:, 0] + errors)


@pytest.mark.parametrize(("count", "curves"), [(10, 10), (20, 20), (200, 30)])
def test_many_groups_have_curves_and_colours_of_their_own(count, curves):
    slopes = {f"a long name for batch {each} of the study": (each + 50.0,) for each in range(count)}
    model = with_members(model_of("c1*x", variables=("x", "c1")), groups=slopes)
    model = replace(model, variables=("x",), group="batch")
    x, groups = np.tile([1.0, 2, 3], count), np.repeat(list(slopes), 3)
    figure = plot_fit(model, x, model.predict(x[:, None], groups), groups=groups)
    lines = list(figure.select_traces({"mode": "lines"}, row=1, col=1))
    assert [line.y[0] for line in lines] == list(range(50, 50 + curves))
    if count == curves:
        assert len({line.line.color for line in lines}) == count
        assert len({trace.name for trace in figure.data if trace.showlegend}) == count
    else:
        assert "the first 30 of 200 groups" in figure.layout.annotations[0].text


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("ab", max_size=3), max_size=6), st.integers(0, 40), st.integers(4, 24))
def test_shortened_names_still_differ(middles, shared, length):
    names = ["p" * shared + middle + "s" * (40 - shared) for middle in middles]
    assert len(set(distinct(names, length))) == len(set(names))
