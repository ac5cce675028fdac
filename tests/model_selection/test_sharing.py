"""What a search with groups shares, what it calls the constants, and their errors."""

import numpy as np
import pytest

from searching import SMALL
from torchgp import SymbolicClassifier, SymbolicRegressor, load, tune
from torchgp.model_selection import sharing
from torchgp.problems import groups as grouping

SEARCH = SMALL | {"generations": 2, "random_state": 0, "n_jobs": 1}
DECAY = "a*exp(-k*x0) + c"


def runs(rows, rates, groups=5):
    rng = np.random.default_rng(0)
    t, group = rng.uniform(0, 5, (groups * rows, 1)), np.arange(groups * rows) % groups
    rate = np.linspace(*rates, groups)[group]
    return t, (2 + group) * np.exp(-rate * t[:, 0]) + 1.234 + rng.normal(0, 0.02, len(t)), group


@pytest.mark.parametrize(("rates", "shared"), [((0.83, 0.83), "kc"), ((0.6, 1.1), "c")])
@pytest.mark.parametrize("rows", [15, 300], ids=["all rows", "a sample"])
def test_common_constants_are_shared_and_agree_with_tune(
    rates, shared, rows, monkeypatch, tmp_path
):
    monkeypatch.setattr(grouping, "SAMPLE_ROWS", 0)
    monkeypatch.setattr(grouping, "LEAST_SAMPLED", 64)
    t, y, group = runs(rows, rates)
    found = SymbolicRegressor(template=DECAY, loss="squared", **SEARCH).fit(
        t, y, constants_by=group
    )
    found.save(tmp_path / "model.json")
    model, fit = load(tmp_path / "model.json"), tune(DECAY, t, y, group=group, shared=list(shared))
    assert model.equation() == f"y = {DECAY}" and list(model.named_constants()) == list(shared)
    for name, (value, error) in model.named_constants().items():
        assert error == pytest.approx(fit.standard_errors[name], 0.01)
        assert value == pytest.approx(fit.constants[name], abs=0.1 * error)
    for label, own in fit.groups.items():
        assert model.group_constants()[label] == pytest.approx(own["constants"], 1e-3)
        assert model.group_standard_errors()[label] == pytest.approx(own["standard_errors"], 0.01)
    bands = found.prediction_band(t, constants_by=group), fit.model.prediction_band(t, groups=group)
    np.testing.assert_allclose(*bands, 1e-3)


def test_a_templates_like_terms_have_one_order():
    t, group = np.tile(np.geomspace(0.02, 8, 20), 4)[:, None], np.repeat(range(4), 20)
    y = 2 * np.exp(-(3 + group) * t[:, 0]) + (1 + group) * np.exp(-0.1 * (2 + group) * t[:, 0])
    y += np.random.default_rng(0).normal(0, 0.002, len(y))
    model = SymbolicRegressor(template="A*exp(-a*x0) + B*exp(-b*x0)", **SEARCH)
    found = model.fit(t, y, constants_by=group).group_constants()
    np.testing.assert_allclose([own["a"] for own in found.values()], [3, 4, 5, 6], 0.03)
    np.testing.assert_allclose(model.predict(t, group), y, atol=0.01)


def test_a_team_has_the_errors_of_each_target_alone():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (80, 1))
    Y = np.c_[1.3 * X + 0.7, 310 * np.exp(-0.77 * X)] + rng.normal(0, [0.1, 3], (80, 2))
    forms = "a*x0 + b", "c*exp(d*x0)"
    team = SymbolicRegressor(template="; ".join(forms), loss="squared", **SEARCH).fit(X, Y)
    alone = [tune(form, X, y, starts=20) for form, y in zip(forms, Y.T, strict=True)]
    errors = [error for fit in alone for error in fit.standard_errors.values()]
    np.testing.assert_allclose(team.standard_errors(), errors, 1e-3)
    bands = np.stack([fit.model.prediction_band(X, new_rows=True) for fit in alone], 2)
    np.testing.assert_allclose(team.prediction_band(X, new_rows=True), bands, 1e-3)


def test_each_target_judges_its_constants_by_its_own_noise():
    rng, group = np.random.default_rng(0), np.arange(120) % 4
    X = rng.uniform(1, 2, (120, 1))
    Y = X * np.c_[1.3 + 0.002 * group, np.full(120, 2.7)] + rng.normal(0, [1e-4, 0.5], (120, 2))
    team = SymbolicRegressor(template="a*x0; b*x0", **SEARCH).fit(X, Y, constants_by=group)
    assert list(team.named_constants()) == ["b"] and list(team.group_constants()["0"]) == ["a"]


def test_exact_rows_share_only_what_is_the_same():
    t, _, group = runs(15, (1, 1))
    y = (2.345 + 1e-4 * group) * np.exp(-0.8317 * t[:, 0])
    model = SymbolicRegressor(template="a*exp(-k*x0)", **SEARCH).fit(t, y, constants_by=group)
    assert list(model.named_constants()) == ["k"]
    np.testing.assert_allclose(model.predict(t, group), y, 1e-7)


def test_three_classes_have_the_errors_of_multinomial_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    labels = (np.c_[0 * X, 1.3 * X + 0.3, 0.4 - X] + rng.gumbel(size=(400, 3))).argmax(1)
    model = SymbolicClassifier(template="0*x0; a*x0 + b; c*x0 + d", **SEARCH).fit(X, labels)
    chance, design = model.predict_proba(X), np.c_[X, np.ones(400)]
    spread = chance[:, 1:, None] * (np.eye(2) - chance[:, None, 1:])
    information = np.einsum("rkl,ri,rj->kilj", spread, design, design).reshape(4, 4)
    errors = np.sqrt(np.linalg.inv(information).diagonal())
    assert model.standard_errors()[0] is None
    np.testing.assert_allclose(model.standard_errors()[1:], errors, 1e-6)
    low, high = 1 / (1 + np.exp(-np.array(model.prediction_band(X))))
    assert ((low < chance) & (chance < high)).all()


def test_formulas_share_alike_alone_and_in_one_batch(monkeypatch):
    t, y, group = runs(15, (0.83, 0.83))
    search = SymbolicRegressor(loss="squared", max_size=12, **SEARCH)
    together = search.fit(t, y, constants_by=group).front_
    monkeypatch.setattr(
        sharing, "like_counts", lambda counts, *_: ((each[None], 0) for each in counts.argsort())
    )
    alone = search.fit(t, y, constants_by=group).front_
    assert len(alone) > 2
    assert [each.expression.format(5) for each in alone] == [
        each.expression.format(5) for each in together
    ]
