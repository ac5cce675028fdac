"""A left side that is a function of the target, against a fit of that function as a column."""

import numpy as np
import pandas as pd
import pytest

from torchgp import Expression, TorchGPError, load, tune

RNG = np.random.default_rng(0)
X = np.linspace(1, 3, 24)
ROWS = pd.DataFrame({"x": X, "y": X / 4 * RNG.normal(1, 0.02, 24), "run": np.arange(24) % 2})


@pytest.mark.parametrize(
    "left",
    [
        *("log(y)", "log10(y)", "1/y", "sqrt(y)", "y**2", "y**0.3", "x/y", "-log(1 - y)", "2**y"),
        *("log(y/(1 - y))", "log(y) - log(1 - y)", "asin(sqrt(y))", "(y - x)/(y + 2)"),
    ],
)
def test_predictions_and_bands_are_in_the_targets_units(left, tmp_path):
    function = lambda y: Expression.parse(left, ["y", "x"])(np.c_[y, X])  # noqa: E731
    given = {"init": {"a": 1, "b": 1}}
    fit = tune(f"{left} = -b*x + a", ROWS, ROWS.y, **given)
    plain = tune("-b*x + a", ROWS, function(ROWS.y), **given)
    assert fit.constants == pytest.approx(plain.constants) and fit.rss == pytest.approx(plain.rss)
    assert fit.standard_errors == pytest.approx(plain.standard_errors)
    fit.save(tmp_path / "fit.json")
    model = load(tmp_path / "fit.json")
    assert model.target == "y" and model.equation() == f"{fit.left} = {fit.form}"
    np.testing.assert_allclose(function(model.predict(ROWS)), plain.predict(ROWS))
    for new_rows in (False, True):
        low, high = model.prediction_band(ROWS, 0.2, new_rows)
        assert (low < model.predict(ROWS)).all() and (model.predict(ROWS) < high).all()
        ends = np.sort([function(low), function(high)], 0)
        np.testing.assert_allclose(ends, plain.model.prediction_band(ROWS, 0.2, new_rows), 1e-6)
    assert tune(model, ROWS, ROWS.y).rss == pytest.approx(fit.rss)


def test_a_band_stops_where_the_left_side_does():
    far = pd.DataFrame({"x": [0.01]})
    root = tune("sqrt(y) = a*x", ROWS, ROWS.y).model.prediction_band(far, new_rows=True)
    inverse = tune("1/y = a*x", ROWS, ROWS.y).model.prediction_band(far, new_rows=True)
    assert root[0] == pytest.approx(0, abs=1e-9) and inverse[0] > 0 and inverse[1] > 1e12


def test_sigmas_and_groups_follow_the_left_side():
    fit = tune("log(y) = a + b*log(x)", ROWS, ROWS.y, sigma=0.02 * ROWS.y, group="run", shared="b")
    logs = np.log(ROWS.y).rename("z")
    plain = tune("a + b*log(x)", ROWS, logs, sigma=np.full(24, 0.02), group="run", shared="b")
    assert fit.reduced_chi2 == pytest.approx(plain.reduced_chi2)
    bands = (each.model.prediction_band(ROWS) for each in (fit, plain))
    np.testing.assert_allclose(np.log(next(bands)), next(bands), 1e-6)


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("log(y - 0.5)", 'has no value where "y" is 0.2'),
        ("(y - 0.5)**2", "cannot be undone"),
        ("y + sin(y)", "cannot be solved"),
        ("abs(y)", "cannot be solved"),
        ("log(y - c)", '"c" is no column'),
        ("2", "must stand before"),
    ],
)
def test_a_left_side_without_one_inverse_is_refused(left, message):
    with pytest.raises(TorchGPError, match=message):
        tune(f"{left} = a + b*x", ROWS, ROWS.y)


def test_a_root_that_would_be_negative_has_no_band():
    fit = tune("sqrt(y) = a + b*x", ROWS, ROWS.y)
    low, high = fit.model.prediction_band(pd.DataFrame({"x": [2, -100]}))
    assert 0.4 < low[0] < high[0] < 0.6 and np.isnan([low[1], high[1]]).all()
