import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from torchgp import (
    DataError,
    Operator,
    Settings,
    SettingsError,
    SymbolicRegressor,
    TorchGPError,
    load,
)
from torchgp.problems import regression as problems

X = np.random.default_rng(0).uniform(1, 3, (60, 2))
Y = 2.5 * X[:, 0] + X[:, 1]
FRAME = pd.DataFrame(X, columns=["E", "flow rate"])


def small(**changes):
    return SymbolicRegressor(
        **{"population_size": 60, "generations": 10, "library_size": 50, "random_state": 0}
        | {"n_jobs": 1}
        | changes
    )


@pytest.fixture(scope="module")
def fitted():
    return small().fit(FRAME, pd.Series(Y, name="load"))


def test_every_setting_is_a_parameter_with_its_default():
    expected = {name: None if value == {} else value for name, value in Settings()}
    expected |= {"validation_extrapolate": None, "callbacks": None}
    expected |= {"verbose": False, "warm_start": False}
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
    seen, regression = [], problems.Regression

    def spy(*data, **named):
        seen.extend(data)
        return regression(*data, **named)

    monkeypatch.setattr(problems, "Regression", spy)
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
        ({"callbacks": [3]}, "^callbacks: "),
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


NOISY = np.sin(3 * X[:, 0] * X[:, 1]) + np.random.default_rng(1).normal(0, 0.1, 60)


def test_several_targets_make_a_team():
    targets = pd.DataFrame({"sum": X.sum(1), "product": X.prod(1)})
    model = small().fit(FRAME, targets)
    np.testing.assert_allclose(model.predict(FRAME), targets)
    assert model.model_.outputs == ("sum", "product")


def test_sigma_gives_chi_squared_errors_and_bands():
    y = 2.5 * X[:, 0] + np.random.default_rng(1).normal(0, 0.01, 60)
    model = small(generations=3).fit(FRAME, y, sigma=np.full(60, 0.01))
    assert model.model_.result.best.reduced_chi2 == pytest.approx(1, abs=0.5)
    assert len(model.standard_errors()) == len(model.expression_.constants)
    model = small(generations=3).fit(FRAME, y + 0.01234 * X[:, 0])
    low, high = model.prediction_band(FRAME, 0.999)
    assert ((low < 2.51234 * X[:, 0]) & (2.51234 * X[:, 0] < high)).all()


def test_each_group_gets_its_own_constants():
    labels, slopes = np.repeat(["p", "q", "r"], 20), np.repeat([1.3, 2.7, 4.1], 20)
    table, y = FRAME.assign(batch=labels), slopes * X[:, 0]
    by_name = small(generations=3).fit(table, y, constants_by="batch")
    assert by_name.score(table, y) == pytest.approx(1)
    np.testing.assert_allclose(by_name.for_group("q").predict(FRAME), 2.7 * X[:, 0])
    by_label = small(generations=3).fit(X, y, constants_by=labels)
    np.testing.assert_allclose(by_label.predict(X, labels), y)
    with pytest.raises(DataError, match="own constants"):
        by_label.predict(X)
    with pytest.raises(DataError, match='did you mean "batch"'):
        small().fit(table, y, constants_by="bach")


def test_a_preset_fills_in_only_what_was_not_named():
    def used(model):
        settings = model.fit(X, Y).model_.settings
        return settings["optimiser"], settings["crossover_rate"], len(settings["operators"])

    plain = small(generations=1, preset="textbook")
    copies = clone(plain), pickle.loads(pickle.dumps(plain)), type(plain)(**plain.get_params())
    assert {used(each) for each in (plain, *copies)} == {("none", 0.8, 4)}
    assert used(small(generations=1).set_params(preset="textbook")) == ("none", 0.8, 4)
    named = small(generations=1, preset="textbook", optimiser="lm")
    assert used(clone(clone(named).set_params(crossover_rate=0.3))) == ("lm", 0.3, 4)


@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.RandomState(0)])
def test_a_warm_start_equals_one_longer_search(seed):
    whole = small(generations=3, random_state=seed()).fit(X, NOISY)
    parted = pickle.loads(pickle.dumps(small(generations=1, random_state=seed()).fit(X, NOISY)))
    parted.set_params(warm_start=True, generations=2).fit(X, NOISY)
    assert parted.front_ == whole.front_
    assert [entry["generation"] for entry in parted.history_] == [1, 2, 3]


def test_a_warm_start_refuses_changes_and_can_still_go_on():
    model = small(generations=1, warm_start=True).fit(X, NOISY)
    with pytest.raises(TorchGPError, match="changed"):
        model.fit(X, NOISY + 1)
    with pytest.raises(SettingsError, match="max_size"):
        model.set_params(max_size=9).fit(X, NOISY)
    assert model.set_params(max_size=Settings().max_size).fit(X, NOISY).generations_ == 2


def test_a_callback_stops_the_search():
    model = small(callbacks=lambda progress: progress.generation == 2).fit(X, NOISY)
    assert (model.generations_, model.stop_reason_) == (2, "callback")


def test_an_exception_in_a_users_function_keeps_the_best_so_far():
    model = small(callbacks=[lambda progress: 1 / (2 - progress.generation)])
    with pytest.raises(ZeroDivisionError):
        model.fit(X, NOISY)
    assert np.isfinite(model.predict(X)).all()
    assert model.stop_reason_ == "error"


def test_verbose_reports_on_stderr_and_changes_nothing(capsys):
    quiet = small(generations=2).fit(X, NOISY)
    assert capsys.readouterr() == ("", "")
    assert small(generations=2, verbose=True).fit(X, NOISY).front_ == quiet.front_
    out, err = capsys.readouterr()
    assert not out and f"* {quiet.expression_.size} " in err


def test_a_pickle_with_a_lambda_operator_predicts_without_torch():
    bump = Operator("bump", 1, lambda a: (-a * a).exp())
    model = clone(small(operators=["mul", bump], generations=3)).fit(X, np.exp(-(X[:, 0] ** 2)))
    assert model.expression_.operators == (bump,)
    script = "import pickle, sys; m = pickle.load(sys.stdin.buffer)\n"
    script += "assert m.predict([[0, 1]]) == 1 and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(model), check=True)
