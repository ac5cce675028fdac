"""Each setting has an effect, or says that it has none."""

import numpy as np
import pytest

from searching import best
from torchgp import (
    FormulaError,
    Job,
    Operator,
    Population,
    Regression,
    Run,
    Settings,
    SettingsError,
    refine,
)

X = np.random.default_rng(0).uniform(0, 1, (10_000, 1))
STEP = np.where(X[:, 0] < 0.3, 1.5, 4.5)


def test_a_preset_applies_to_changed_settings():
    chosen = Settings(islands=4, max_size=30)
    assert chosen.changed(preset="textbook") == Settings(preset="textbook", islands=4, max_size=30)
    assert chosen.changed(preset="textbook").changed(seed=1).changed(preset=None) == chosen.changed(
        seed=1
    )
    job = Job.of({"data": "data.csv"}).changed(preset="textbook")
    assert job.settings == Settings(preset="textbook")


@pytest.mark.parametrize(
    ("idle", "remedy"),
    [
        ({"huber_delta": 2}, {"loss": "huber"}),
        ({"quantile": 0.9}, {"loss": "quantile"}),
        ({"learning_rate": 0.1}, {"optimiser": "adam"}),
        ({"truncation": 0.5}, {"selection": "truncation"}),
        ({"refine_every": 2, "optimiser": "none"}, {"optimiser": "lm"}),
        ({"reuse": False, "preset": "textbook"}, {"guided_sites": 8}),
    ],
)
def test_a_setting_without_effect_is_named(idle, remedy, caplog):
    Run(Regression(X[:20], STEP[:20]), Settings(population_size=8, **idle))
    assert f"{next(iter(idle))} has no effect" in caplog.text
    assert Settings(**idle | remedy).without_effect() == []


def test_thresholds_are_fitted_on_a_long_table():
    guess = "if(x0 < 0.8, 1.1, 4.1)"
    given = {"define": ["if", "lt"], "guess": guess, "sample_rows": 8000, "polish": False}
    given |= {"population_size": 4, "guided_sites": 0, "loss": "squared"}
    assert best(Regression(X, STEP), 1, **given).r2 > 0.999
    refined = refine(Population.parse([guess], ["x0"]), X, STEP)
    assert refined.expressions()[0].constants == pytest.approx([0.3, 1.5, 4.5], abs=2e-3)


@pytest.mark.parametrize("field", ["derivative", "inverse", "symbol", "exponent"])
def test_an_operator_refuses_what_only_built_ins_use(field):
    with pytest.raises(FormulaError, match=f"takes no {field}"):
        Operator("twice", 1, lambda a: 2 * a, **{field: 2})


@pytest.mark.parametrize(("unit", "refused"), [("degC", True), ("dB", True), ("K/s", False)])
def test_an_arbitrary_zero_needs_constants_with_units(unit, refused):
    values = {"data": "data.csv", "units": {"x": unit}, "unitless_constants": True}
    if refused:
        with pytest.raises(SettingsError, match="zero is arbitrary"):
            Job.of(values)
    else:
        assert Job.of(values).settings.units == {"x": unit}
