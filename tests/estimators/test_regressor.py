import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from torchgp import Settings, SettingsError, SymbolicRegressor, load
from torchgp.runs import driver

X = np.random.default_rng(0).uniform(1, 3, (60, 2))
Y = 2.5 * X[:, 0] + X[:, 1]
FRAME = pd.DataFrame(X, columns=["E", "flow rate"])


def small(**changes):
    return SymbolicRegressor(
        **{"population_size": 100, "generations": 10, "random_state": 0} | changes
    )


@pytest.fixture(scope="module")
def fitted():
    return small().fit(FRAME, pd.Series(Y, name="load"))


def test_every_setting_is_a_parameter_with_its_default():
    expected = Settings().model_dump() | {"validation_extrapolate": None}
    expected["random_state"] = expected.pop("seed")
    assert SymbolicRegressor().get_params() == expected
    assert repr(clone(SymbolicRegressor(max_size=9))) == "SymbolicRegressor(max_size=9)"


def test_it_finds_a_law_and_every_form_of_it_agrees(fitted):
    np.testing.assert_allclose(fitted.predict(FRAME), Y)
    np.testing.assert_allclose(fitted.to_torch()(torch.from_numpy(X)).detach(), Y)
    point = {sympy.Symbol("E"): 2, sympy.Symbol("flow rate"): 3}
    assert float(fitted.sympy().subs(point)) == pytest.approx(8)
    assert r"\mathrm{flow\ rate}" in fitted.latex()
    assert fitted.expression_ in [member.expression for member in fitted.front_]
    assert fitted.seed_ == 0


def test_it_survives_pickle_and_a_model_file(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    for copy in pickle.loads(pickle.dumps(fitted)), load(tmp_path / "model.json"):
        assert copy.front_ == fitted.front_
        assert copy.predict(FRAME).tolist() == fitted.predict(FRAME).tolist()
    assert load(tmp_path / "model.json").target == "load"


def test_reordered_columns_are_refused(fitted):
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(FRAME[["flow rate", "E"]])


def test_float32_tensors_reach_the_search_uncopied(monkeypatch):
    seen, regression = [], driver.Regression
    monkeypatch.setattr(driver, "Regression", lambda *data: seen.extend(data) or regression(*data))
    inputs = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    model = small().fit(inputs, torch.tensor(Y, dtype=torch.float32))
    assert np.shares_memory(seen[0], inputs.detach().numpy())
    assert seen[1].dtype == np.float32
    assert model.expression_.variables == ("x0", "x1")
    np.testing.assert_allclose(model.predict(inputs), Y, rtol=1e-5)


def test_rows_of_weight_zero_are_ignored():
    weights = np.arange(60) % 3
    model = small(validation=0.2).fit(X, np.where(weights, Y, 1e6), sample_weight=weights)
    np.testing.assert_allclose(model.predict(X), Y)
    assert model.front_[-1].validation_loss < 1e-20


@pytest.mark.parametrize("column", ["flow rate", 1, -1])
def test_the_far_end_of_a_column_is_held_out(column):
    y = np.where(X[:, 1] >= np.sort(X[:, 1])[-12], 10.0, 7.0)
    model = small(validation=0.2, validation_extrapolate=column).fit(FRAME, y)
    assert (model.front_[0].loss, model.front_[0].validation_loss) == pytest.approx((0, 9))


def test_a_whole_group_is_held_out():
    groups = np.arange(60) % 2
    model = small(validation=0.5).fit(X, 3.0 * groups, groups=groups)
    assert (model.front_[0].loss, model.front_[0].validation_loss) == pytest.approx((0, 9))


def test_it_cross_validates_with_a_random_state_object():
    scores = cross_val_score(small(random_state=np.random.RandomState(0)), X, Y, cv=2)
    assert scores.min() > 0.999


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"random_state": -1}, "^random_state: "),
        ({"operators": ["sine"]}, 'did you mean "sin"'),
        ({"validation": 0.2, "validation_extrapolate": 2}, 'unknown column "2"'),
    ],
)
def test_a_bad_parameter_is_named_at_fit(parameters, message):
    model = small(**parameters)
    with pytest.raises(SettingsError, match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(NotFittedError):
        model.sympy()
    assert not hasattr(model, "expression_")
