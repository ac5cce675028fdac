"""Scale, degenerate columns, signed powers and odd names, beyond the plain squared loss."""

import numpy as np
import pandas as pd
import pytest

from oracle import inputs
from torchgp import Classification, DataError, Expression, Job, Regression

X = inputs(200, 1, 3)
A, B = X[:, 0], X[:, 1]
FULL_LIBRARY = {"population_size": None, "guided_sites": None, "library_size": 1000}
LOSSES = ["absolute", "huber", "quantile", "relative", "poisson"]


@pytest.mark.parametrize("scale", [1e-30, 1e23])
@pytest.mark.parametrize("loss", LOSSES)
def test_scale_does_not_matter_to_any_loss(fit, loss, scale):
    y = scale * (A * B + A)
    best = fit(Regression(X, y), loss=loss).best
    assert best.size <= 7 and best.expression(X) == pytest.approx(y, rel=1e-6, abs=0)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("part", ["weights", "sigma"])
def test_the_scale_of_weights_does_not_matter(fit, part, scale):
    best = fit(Regression(X, 2.5 * A * B, **{part: scale * X[:, 2]})).best
    assert str(best.expression) == "2.5*x0*x1"


def test_targets_of_far_different_scales_are_each_found(fit):
    y = np.column_stack([1e-30 * A * B, 1e23 * A / B])
    assert fit(Regression(X, y), 15).best.expression(X) == pytest.approx(y, rel=1e-9, abs=0)


@pytest.mark.parametrize("table", [X * 1e-9, X * 1e30, X + 1.7e9], ids=["tiny", "huge", "offset"])
def test_scale_does_not_matter_to_a_classifier(fit, table):
    assert fit(Classification(table, A > B + 0.3)).best.accuracy >= 0.99


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rows", [1, 200])
def test_a_constant_target_gives_that_constant_by_any_loss(fit, loss, rows):
    best = fit(Regression(X[:rows], np.full(rows, 7.0), A[:rows]), loss=loss).best
    assert best.expression.nodes == (7,)


def test_a_target_of_zero_is_fitted_or_refused(fit):
    for loss in ("absolute", "huber", "quantile"):
        assert fit(Regression(X, np.zeros(200)), loss=loss).best.expression.nodes == (0,)
    with pytest.raises(DataError, match="relative"):
        fit(Regression(X, np.zeros(200)), loss="relative")


def test_a_constant_member_of_a_team_is_that_constant(fit):
    y = np.column_stack([np.full(200, 7.0), np.zeros(200), 2.5 * A])
    assert str(fit(Regression(X, y)).best.expression) == "7; 0; 2.5*x0"


def test_groups_of_one_row_and_of_one_value_are_accepted(fit):
    groups = np.minimum(np.arange(200), 2)
    best = fit(Regression(X, 7.0 + groups, groups=groups), 3).best
    assert best.size == 1 and np.ravel(list(best.groups.values())) == pytest.approx([7, 8, 9])


def test_a_classifier_accepts_constant_zero_and_duplicated_columns(fit):
    table = np.column_stack([np.full(200, 3.0), np.zeros(200), A, A])
    assert fit(Classification(table, A > 2.2)).best.accuracy == 1
    assert fit(Classification(table[:, :2], A > 2.2), 2).best.size == 1


@pytest.mark.parametrize("settings", [{"loss": "absolute"}, {"optimiser": "adam"}], ids=str)
def test_whole_exponents_of_signed_data_stay_whole(fit, settings):
    x = inputs(200, -10, 10, columns=1)
    best = fit(Regression(x, x[:, 0] ** 3), operators="add pow", **FULL_LIBRARY, **settings).best
    assert best.expression(x) == pytest.approx(x[:, 0] ** 3)


NAMES = ["E", "N", "gamma", "lambda", "cos", "pi", "flow rate", "flow_rate", "rh %", "T [K]"]
NAMES += ["[bold]", "\N{GREEK SMALL LETTER THETA}", "длина", "a,b", 'say "x"', "c1", "where"]


def test_any_name_is_a_column_from_the_file_to_the_formula(tmp_path):
    table = pd.DataFrame(inputs(200, 1, 3, columns=len(NAMES)), columns=NAMES)
    table["=y"] = table.sum(axis=1)
    table.to_csv(tmp_path / "t.csv", index=False)
    law = " + ".join('"{}"'.format(name.replace('"', '\\"')) for name in NAMES)
    values = {"guess": [law], "generations": 1, "population_size": 30, "library_size": 50}
    model = Job.of({"data": tmp_path / "t.csv", "max_size": 60, **values}).run().execute()
    assert (model.variables, model.target) == (tuple(NAMES), "=y")
    assert Expression.parse(str(model.expression_), NAMES) == model.expression_
    assert model.predict(table[NAMES[::-1]]) == pytest.approx(table["=y"].to_numpy())


@pytest.mark.parametrize("name", ["y_err", "sigma_y", "y error"])
def test_error_bars_are_refused_with_the_options_that_settle_them(tmp_path, name):
    pd.DataFrame(X, columns=["t", "y", name]).to_csv(tmp_path / "t.csv", index=False)
    for target in ((), "y"):
        with pytest.raises(DataError, match=r"--sigma or --weights.*--ignore.*--(target|features)"):
            Job.of({"data": tmp_path / "t.csv", "target": target}).problem()
    for part in ("sigma", "weights", "group", "ignore"):
        problem = Job.of({"data": tmp_path / "t.csv", part: name}).problem()
        assert (problem.variables, problem.outputs) == (("t",), ("y",))
