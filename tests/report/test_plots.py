from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sample_models import model_of
from torchgp import (
    DataError,
    Expression,
    SettingsError,
    SymbolicRegressor,
    plot_fit,
    plot_front,
    plot_history,
)
from torchgp.report.importance import importances
from torchgp.report.rows import MAX_ROWS, Rows
from torchgp.report.tree import _placed, _trees


def titles(figure):
    return [each.text for each in figure.layout.annotations]


def test_an_estimator_is_drawn_from_its_front_history_and_data():
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    y = X[:, 0] ** 0.37 + np.sin(9 * X[:, 1] ** 2)
    model = SymbolicRegressor(
        generations=2, population_size=30, library_size=50, n_jobs=1, random_state=0
    ).fit(X, y)
    ring, front = plot_front(model).data
    assert list(front.y) == [member.loss for member in model.front_]
    assert list(ring.x) == [model.expression_.size]
    assert list(plot_history(model).data[0].y) == [each["best_loss"] for each in model.history_]
    clouds = [each for each in plot_fit(model, X, y).data if each.type == "scatter"]
    assert np.allclose(clouds[-1].y, y - model.predict(X))


@pytest.mark.parametrize(
    ("losses", "axis", "drawn"),
    [
        ([4.0, 0.5, 0.25], "log", [4.0, 0.5, 0.25]),
        ([None, 1.0, 0.0], "log", [np.nan, 1.0, 0.1]),
        ([0.0, 0.0], "linear", [0.0, 0.0]),
        ([1.0, 0.0, -3.0], "linear", [1.0, 0.0, -3.0]),
    ],
)
def test_every_loss_has_a_place_on_the_axis(make_run, tmp_path, losses, axis, drawn):
    figure = plot_history(make_run(tmp_path / "run", model_of("a"), losses=losses))
    assert figure.layout.yaxis.type == axis
    np.testing.assert_allclose(figure.data[0].y, drawn)
    assert f"best loss: {losses[-1]:g}<" in figure.data[0].text[-1]


@pytest.mark.parametrize("kind", ["regression", "team", "groups"])
def test_an_exact_model_has_no_residuals(kinds, kind):
    model, table = kinds[kind][0], pd.DataFrame(kinds[kind][1])
    figure = plot_fit(model, table.iloc[:, ::-1], table[list(model.outputs)[::-1]])
    residuals = [each.y for each in figure.data if "residual" in (each.hovertemplate or "")]
    assert np.concatenate(residuals) == pytest.approx(np.zeros(60 * len(model.outputs)), abs=1e-12)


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
    data, curve = figure.data[:2]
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
        (DataError, "no history", lambda: plot_history(model)),
        (SettingsError, "unknown target", lambda: plot_fit(model, X, X[:, 0], target="z")),
        (SettingsError, "no target", lambda: plot_fit(replace(model, task="custom"), X, X[:, 0])),
        (SettingsError, "not ndarray", lambda: plot_front(X)),
        (SettingsError, "not ndarray", lambda: plot_history(X)),
    ]:
        with pytest.raises(error, match=message):
            call()
