import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.optimize import curve_fit

from torchgp import Expression, Member, Model, Operator, Result, TorchGPError, load, tune

DECAY, START = "a*exp(-b*t) + c", {"a": 1, "b": 0.1, "c": 0}
t = np.linspace(0, 10, 100)
NOISE = 0.02 * np.random.default_rng(0).normal(size=len(t))


def decay(t, a=2.5, b=0.3, c=1.0):
    return a * np.exp(-b * t) + c


y = decay(t) + NOISE


def fit(formula=DECAY, target=y, **options):
    return tune(formula, {"t": t}, target, **options)


def values(by_name):
    return list(by_name.values())


@pytest.mark.parametrize("init", [START, {"b": 2}, None])
def test_constants_errors_and_correlations_are_scipys(init):
    expected, covariance = curve_fit(decay, t, y, [1, 0.1, 0], xtol=1e-14, ftol=1e-14)
    errors, found = np.sqrt(covariance.diagonal()), fit(init=init)
    assert found.converged and not found.warnings
    assert values(found.constants) == pytest.approx(expected, rel=1e-7)
    assert values(found.standard_errors) == pytest.approx(errors, rel=1e-4)
    assert found.correlations["a"]["c"] == pytest.approx(
        covariance[0, 2] / errors[0] / errors[2], rel=1e-4
    )
    assert found.rss == pytest.approx(((found.predict(t[:, None]) - y) ** 2).sum())
    assert Expression.parse(found.formula) == found.expression


def test_the_band_of_a_tuned_formula_is_that_of_its_covariance():
    (a, b, _), covariance = curve_fit(decay, t, y, [1, 0.1, 0])
    slopes = np.column_stack([np.exp(-b * t), -a * t * np.exp(-b * t), np.ones_like(t)])
    expected = stats.t.ppf(0.975, 97) * np.sqrt((slopes @ covariance * slopes).sum(1))
    found = fit()
    low, high = found.model.prediction_band(t[:, None])
    assert (high - low) / 2 == pytest.approx(expected, rel=1e-4)
    assert "exp(-0." in found.formula


def test_sigma_gives_absolute_errors_and_weights_relative_ones():
    sigma = np.linspace(0.01, 0.05, len(t))
    known, weighed = fit(init=START, sigma=sigma), fit(init=START, weights=sigma**-2)
    for found, absolute in ((known, True), (weighed, False)):
        best, covariance = curve_fit(decay, t, y, [1, 0.1, 0], sigma, absolute)
        assert values(found.standard_errors) == pytest.approx(covariance.diagonal() ** 0.5, 1e-4)
        assert found.rss == pytest.approx((((decay(t, *best) - y) / sigma) ** 2).sum())
    assert known.reduced_chi2 == pytest.approx(known.rss / 97)
    assert weighed.reduced_chi2 is None


def test_rows_of_no_weight_are_dropped():
    weights = np.arange(len(t)) % 2
    found = fit(target=np.where(weights, decay(t), 1e6), weights=weights)
    assert values(found.constants) == pytest.approx([2.5, 0.3, 1]) and found.rows == 50


def test_a_repeated_name_is_one_constant():
    found = fit("k*t*exp(-k*t)", target := 0.7 * t * np.exp(-0.7 * t) + NOISE)
    best, covariance = curve_fit(lambda t, k: k * t * np.exp(-k * t), t, target)
    assert found.constants == {"k": pytest.approx(best[0], rel=1e-5)}
    assert found.standard_errors["k"] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-4)
    assert found.model.standard_errors() == (found.standard_errors["k"],) * 2


def test_the_last_digits_are_right_where_losses_cannot_tell():
    powers = np.vander(t + 10, 5)
    found = tune("a*x0 + b*x1 + c*x2 + d*x3 + k*x4", powers, y, init=dict.fromkeys("abcdk", 1))
    scales = np.linalg.norm(powers, axis=0)
    expected = np.linalg.lstsq(powers / scales, y)[0] / scales
    assert values(found.constants) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("times, size", [(1e9, 1e-30), (1e-9, 1e23)])
def test_units_do_not_matter(times, size):
    a, b, c = values(tune(DECAY, {"t": t * times}, y * size).constants)
    assert [a / size, b * times, c / size] == pytest.approx(values(fit().constants))


def test_a_peak_is_found_among_dates():
    found = tune("a*exp(-(t - m)**2/s**2)", {"t": t + 1.7e9}, np.exp(-((t - 4) ** 2)))
    assert found.constants["m"] - 1.7e9 == pytest.approx(4, abs=1e-5)


def test_a_given_start_is_kept_unless_more_starts_find_better():
    wave, init = np.sin(5 * t), {"a": 1, "w": 1}
    assert fit("a*sin(w*t)", wave, init=init).constants["w"] < 2
    assert abs(fit("a*sin(w*t)", wave, init=init, starts=500).constants["w"]) == pytest.approx(5)
    mirrored = fit("a*sin(w*t)", wave, init={"a": -1, "w": -5.1}, starts=500)
    assert values(mirrored.constants) == pytest.approx([-1, -5])


def test_starts_are_repeatable_and_leave_global_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    one, again, other = (fit("a*b*t", seed=seed, starts=20).constants for seed in (0, 0, 1))
    assert one == again != other
    assert before[0].equal(torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()


@pytest.mark.parametrize("init", [START, None])
@pytest.mark.parametrize("name, limits, end", [("b", (0, 0.2), 0.2), ("c", (None, 0.5), 0.5)])
def test_a_constant_on_its_bound_is_said_to_be_and_acts_as_fixed(name, limits, end, init):
    found, held = fit(bounds={name: limits}, init=init), fit(fix={name: end})
    assert found.converged and found.on_bound == held.fixed == (name,)
    assert "on its bound" in found.warnings[0] and found.standard_errors[name] is None
    assert found.constants == pytest.approx(held.constants)
    assert found.standard_errors == pytest.approx(held.standard_errors)


def test_a_start_on_a_bound_leaves_it():
    found = fit(init=START, bounds={"c": (0, None)})
    assert found.constants == pytest.approx(fit().constants) and not found.on_bound


def test_constants_that_cannot_be_told_apart_have_no_errors():
    found = fit("a*k*exp(-b*t) + c + d")
    assert found.converged and found.indistinguishable == (("a", "k"), ("c", "d"))
    errors = {name: error for name, error in found.standard_errors.items() if error is not None}
    assert errors == {"b": pytest.approx(fit().standard_errors["b"])}


@pytest.mark.parametrize(
    "options",
    [{"iterations": 1}, {"optimiser": "none"}, {"init": START | {"b": 1e5}}],
)
def test_a_fit_that_has_not_converged_says_so(options):
    with pytest.warns(RuntimeWarning, match="not converged"):
        found = fit(**{"init": START} | options)
    assert not found.converged and not any(found.standard_errors.values())


@pytest.mark.parametrize("optimiser", ["adam", "lbfgs"])
def test_other_optimisers_reach_the_optimum(optimiser):
    found = fit(init=START, optimiser=optimiser)
    assert found.constants == pytest.approx(fit().constants, rel=1e-4)


@pytest.mark.parametrize("loss", ["absolute", "huber", lambda p, y: (p - y).abs()])
def test_a_robust_loss_ignores_outliers(loss):
    found = fit(target=y + 100 * (np.arange(len(t)) % 10 == 3), loss=loss, starts=100)
    assert values(found.constants) == pytest.approx([2.5, 0.3, 1], rel=0.03)
    assert 0.001 < found.standard_errors["b"] < 0.01


@pytest.mark.parametrize("init", [{"a": 1, "b": 1, "c": 8}, None])
def test_a_threshold_is_fitted(init):
    found = fit("if(t < c, a*t, b - t)", np.where(t < 3.3, 2 * t, 9 - t), init=init)
    assert found.constants == pytest.approx({"c": 3.3, "a": 2, "b": 9}, abs=0.05)
    assert found.rss < 1e-20 and not found.warnings and found.standard_errors["c"] is None


def test_a_frame_needs_only_its_used_columns_clean(tmp_path):
    frame = pd.DataFrame({"note": "text", "flow rate": t, "gaps": np.nan, "level": y})
    bump = Operator.parse("fade(u) = exp(-u)")
    found = tune('level = a*fade[b*"flow rate"] + c', frame, frame["level"], operators=[bump])
    assert found.constants == pytest.approx(fit().constants)
    found.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.target == "level" and (model.predict(frame) == found.predict(frame)).all()
    assert model.standard_errors() == tuple(values(found.standard_errors))


def model_of(text, variables=("t",), groups=None, **contents):
    member = Member(Expression.parse(text, variables), 1.0, 0.0, groups=groups)
    result, settings = Result((member,), 0, 0, 0, 0, "stalled"), contents.pop("settings", {})
    return Model(result, "y", settings, ("t",), ("y",), **contents)


def test_a_refit_holds_what_belongs_to_the_form():
    model = model_of("4*pi*t**4/3 + f(t) + f(t*t) where f(u) = 1.5*sin(u)")
    found = fit(model, 2 * t**4 + np.sin(t) + np.sin(t * t))
    assert found.fixed == ("c2", "c3", "c4") and not found.warnings
    assert found.constants == pytest.approx(
        {"c1": 6 / np.pi, "c2": np.pi, "c3": 4, "c4": 3, "c5": 1}
    )
    assert found.formula.count("where") == 1
    assert fit(model_of("2*t**4"), t**4.5, init={"c2": 4}).constants["c2"] == pytest.approx(4.5)


def test_a_refit_keeps_the_loss_and_takes_a_new_group():
    groups = {"p": (1.0, 0.1), "q": (3.0, 0.5)}
    model = model_of("c1*exp(-c2*t)", ("t", "c1", "c2"), groups, settings={"loss": "absolute"})
    found = fit(model, decay(t, c=0) + 50 * (t == t[7]))
    assert values(found.constants) == pytest.approx([2.5, 0.3], rel=1e-4)


def test_a_refit_that_is_undefined_on_new_rows_needs_more_starts():
    model, target = model_of("1.5*log(t - 2.5)"), np.log(t + 2)
    with pytest.raises(TorchGPError, match="starts above 1"):
        fit(model, target)
    assert values(fit(model, target, starts=200).constants) == pytest.approx([1, -2])


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("a*expp(t)", {}, 'did you mean "exp"'),
        ("a*exp(-b*time)", {"init": {"a": 1, "b": 1}}, 'uses no column: none is called "time"'),
        ("a*exp(-b*T)", {}, 'unknown column "T"; did you mean "t"'),
        ("a*t + b*zeta", {"init": {"a": 1, "b": 1}}, 'unknown name "zeta"'),
        ("a*e**(b*t)", {}, "Euler"),
        ("a*t + sin", {}, "is a function"),
        ("2*t", {}, "no constant to fit"),
        ("a*t; b*t", {}, "not a team"),
        ("abs(y) = a*t", {}, "a column of its own"),
        ("y = a*t*y", {}, '"y" is the target'),
        (DECAY, {"init": {"B": 1}}, 'init: unknown constant "B"; did you mean "b"'),
        (DECAY, {"fix": {"t": 1}}, '"t" is a column'),
        (DECAY, {"fix": ["c"]}, '"c" has no value'),
        (DECAY, {"fix": START}, "every constant is fixed"),
        (DECAY, {"fix": {"a": 2}, "init": START}, "another in fix"),
        (DECAY, {"init": {"a": np.nan}}, "finite number"),
        (DECAY, {"init": START, "bounds": {"b": (1, 2)}}, "b=0.1 is outside its bounds, 1 to 2"),
        (DECAY, {"bounds": {"b": (2, 1)}}, "must be below"),
        (DECAY, {"bounds": {"b": 2}}, "needs a pair"),
        ("a*log(t - b)", {"init": {"a": 1, "b": 3}}, "undefined at the start a=1, b=3: where t=0"),
        ("a*log(t - b)", {"init": {"b": 3}}, "undefined at the start b=3"),
        ("a*t - 9", {"init": {"a": 1}, "loss": "poisson"}, 'loss "poisson" is undefined'),
        ("a*log(t)", {}, "at every start"),
        (DECAY, {"sigma": t}, "sigma must be above zero"),
        (DECAY, {"starts": 10**9}, "starts must be"),
        (DECAY, {"loss": "hubber"}, 'did you mean "huber"'),
        (DECAY, {"optimizer": "lm"}, 'did you mean "optimiser"'),
        (DECAY, {"weights": t == 0}, "1 row.s. cannot determine 3"),
        (model_of("2*t", task="classification"), {}, "refits a regression"),
    ],
)
def test_a_mistake_is_named(formula, options, message):
    with pytest.raises(TorchGPError, match=message):
        fit(formula, **options)
