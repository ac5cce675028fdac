"""`tune` with groups, against SciPy's fit of all constants at once."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import least_squares
from scipy.stats import t as student

from torchgp import TorchGPError, load, tune

RNG = np.random.default_rng(0)
DECAY, TWO_DECAYS = "a*exp(-k*t) + c", "A*exp(-a*t) + B*exp(-b*t)"


def table(law, groups=4, rows=12, noise=0.02, seed=0, **ranges):
    """Shuffled rows, and the true constants. A constant without a range is common."""
    rng = np.random.default_rng(seed)
    truth = {
        name: rng.uniform(*each, groups) if isinstance(each, tuple) else np.full(groups, each)
        for name, each in ranges.items()
    }
    group = rng.permutation(np.repeat(range(groups), rows))
    t = np.zeros(len(group))
    t[group.argsort()] = np.tile(np.linspace(0, 5, rows) ** 1.5 / 2, groups)
    y = law(t, **{name: each[group] for name, each in truth.items()})
    return pd.DataFrame({"t": t, "run": group, "y": y + rng.normal(0, noise, len(t))}), truth


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def two_decays(t, A, a, B, b):
    return A * np.exp(-a * t) + B * np.exp(-b * t)


def column(fit, name, key="constants"):
    return np.array([own[key][name] for own in fit.groups.values()], float)


RUNS = table(decay, a=(1, 9), k=0.8, c=(0, 2))[0]


@pytest.mark.parametrize("shared", [[], ["k"], ["k", "c"], ["a", "k", "c"]], ids=str)
@pytest.mark.parametrize("given", [None, "weights", "sigma"])
def test_constants_errors_and_bands_are_those_of_the_dense_fit(shared, given, tmp_path):
    spread = np.linspace(0.01, 0.03, len(RUNS)) if given else np.ones(len(RUNS))
    options = {given: spread if given == "sigma" else spread**-2} if given else {}
    fit = tune(DECAY, RUNS, RUNS.y, group="run", shared=shared, starts=40, **options)
    own = [name for name in "akc" if name not in shared]
    assert list(fit.constants) == shared and list(fit.groups["0"]["constants"]) == own

    def flat(key):
        common = [getattr(fit, key)[name] for name in shared]
        return np.concatenate([common, *(column(fit, name, key) for name in own)])

    def values(point):
        by_row = point[len(shared) :].reshape(len(own), 4)[:, RUNS.run]
        return decay(
            RUNS.t, **dict(zip(shared + own, [*point[: len(shared)], *by_row], strict=True))
        )

    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    dense = least_squares(
        lambda p: (values(p) - RUNS.y) / spread, 1.01 * flat("constants"), "3-point", **tight
    )
    freedom = len(RUNS) - len(dense.x)
    scale = 1 if given == "sigma" else 2 * dense.cost / freedom
    covariance = scale * np.linalg.inv(dense.jac.T @ dense.jac)
    assert fit.converged and fit.freedom == freedom and fit.rss == pytest.approx(2 * dense.cost)
    np.testing.assert_allclose(flat("constants"), dense.x, 1e-5)
    np.testing.assert_allclose(flat("standard_errors"), np.sqrt(covariance.diagonal()), 1e-4)

    fit.save(tmp_path / "fit.json")
    model, slopes = load(tmp_path / "fit.json"), dense.jac * spread[:, None]
    reach = student.ppf(0.975, np.inf if given == "sigma" else freedom) * np.sqrt(
        np.einsum("ri,ij,rj->r", slopes, covariance, slopes)
    )
    low, high = model.prediction_band(RUNS)
    np.testing.assert_allclose(model.predict(RUNS), values(dense.x), 1e-5)
    np.testing.assert_allclose((high - low) / 2, reach, 1e-4)
    alone = model.for_group(2)
    np.testing.assert_allclose(alone.prediction_band(RUNS[RUNS.run == 2])[1], high[RUNS.run == 2])
    assert alone.equation() == f"y = {DECAY}"
    assert alone.named_constants()["k"][1] == pytest.approx(
        (fit.standard_errors | fit.groups["2"]["standard_errors"])["k"]
    )


@pytest.mark.parametrize(("groups", "init"), [(5, {}), (80, {}), (80, {"a": 1, "w": 2, "p": 0})])
def test_each_group_finds_its_own_frequency(groups, init):
    wave = lambda t, a, w, p: a * np.sin(w * t + p)  # noqa: E731
    runs, truth = table(wave, groups, 30, a=(1, 3), w=(1, 5), p=(-1, 1))
    fit = tune("a*sin(w*t + p)", runs, runs.y, group="run", init=init)
    for name, values in truth.items():
        np.testing.assert_allclose(column(fit, name), values, atol=0.05)


@pytest.mark.parametrize(
    ("options", "fast"),
    [
        ({}, "a"),
        ({"shared": "b"}, "a"),
        ({"init": {"a": 0.1, "b": 2}}, "b"),
        ({"shared": ["a", "b"]}, "a"),
    ],
)
def test_like_terms_have_one_order(options, fast):
    runs, _ = table(two_decays, 6, 20, 0.005, A=(1, 3), a=4.0, B=(1, 3), b=0.4)
    fit = tune(TWO_DECAYS, runs, runs.y, group="run", starts=100, **options)
    rates = [(fit.constants | own["constants"])[fast] for own in fit.groups.values()]
    np.testing.assert_allclose(rates, 4, 0.1)
    assert any("equally well" in each for each in fit.warnings) == (options != {"shared": "b"})


def test_the_data_overrules_the_order_of_a_shared_term():
    runs, truth = table(two_decays, 6, 20, 0.002, A=(1, 3), a=(0.2, 0.6), B=(1, 3), b=4.0)
    fit = tune(TWO_DECAYS, runs, runs.y, group="run", shared="b", starts=100)
    np.testing.assert_allclose(column(fit, "a"), truth["a"], 0.02)


def test_peaks_are_in_order_of_place_with_positive_widths():
    def peaks(t, u, v):
        return np.exp(-(((t - u) / 0.5) ** 2)) + 2 * np.exp(-(((t - v) / 0.3) ** 2))

    runs, truth = table(peaks, 4, 60, u=(1, 2), v=(3, 4))
    fit = tune("h1*exp(-((t - m1)/s1)**2) + h2*exp(-((t - m2)/s2)**2)", runs, runs.y, group="run")
    np.testing.assert_allclose(column(fit, "m1"), truth["u"], 0.02)
    np.testing.assert_allclose(column(fit, "s2"), 0.3, 0.05)


def test_an_exchange_that_moves_a_third_constant_is_named():
    t = np.linspace(0.1, 20, 30)
    y = 2 / (5 * 1.9) * (np.exp(-0.1 * t) - np.exp(-2 * t)) * RNG.normal(1, 1e-4, 30)
    fit = tune("ka/(V*(ka - ke))*(exp(-ke*t) - exp(-ka*t))", {"t": t}, y, starts=100)
    assert fit.constants == pytest.approx({"ka": 2, "V": 5, "ke": 0.1}, 1e-2)
    assert (
        len(fit.warnings) == 1
        and "equally well" in fit.warnings[0]
        and "V = 0.2" in fit.warnings[0]
    )


def test_a_group_with_too_few_rows_spoils_no_other():
    runs = pd.concat([RUNS, pd.DataFrame({"t": [1.0], "run": [9], "y": [3.0]})])
    fit, whole = (tune(DECAY, r, r.y, group="run", shared="k", starts=40) for r in (runs, RUNS))
    assert fit.standard_errors == pytest.approx(whole.standard_errors)
    assert fit.groups["9"]["standard_errors"] == {"a": None, "c": None}
    assert 'the rows do not determine "a" in the group "9"' in fit.warnings
    assert np.isnan(fit.model.prediction_band(runs)[0]).tolist() == (runs.run == 9).tolist()


def test_a_shared_factor_of_an_own_one_is_not_determined():
    fit = tune("s*a*exp(-k*t) + c", RUNS, RUNS.y, group="run", shared=["s", "k"], starts=40)
    assert fit.standard_errors["s"] is None and fit.standard_errors["k"] > 0
    assert np.isnan(column(fit, "a", "standard_errors")).all()
    assert '"s" and "a" cannot be told apart' in fit.warnings[0]


def test_bounds_and_fixed_constants_hold_in_each_group():
    known = {"bounds": {"a": (0, 5)}, "fix": {"k": 0.8}, "starts": 40}
    fit = tune(DECAY, RUNS, RUNS.y, group="run", **known)
    capped = column(fit, "a") == 5
    assert fit.constants == {"k": 0.8} and 0 < capped.sum() < 4 and column(fit, "a").max() == 5
    assert np.isnan(column(fit, "a", "standard_errors")).tolist() == capped.tolist()


@pytest.mark.parametrize("shared", [[], ["c"]], ids=str)
def test_thresholds_are_scanned(shared):
    step = lambda t, a, c: np.where(t < c, a * t, 0.0)  # noqa: E731
    runs, _ = table(step, 3, 40, 0, a=(1, 3), c=2.2 if shared else (1, 4))
    fit = tune("if(t < c, a*t, 0)", runs, runs.y, group="run", shared=shared, starts=8)
    assert fit.rss < 1e-20


@pytest.mark.parametrize(
    "options", [{"loss": "auto"}, {"loss": "absolute"}, {"loss": "huber"}], ids=str
)
def test_a_typo_does_not_move_a_robust_fit(options):
    runs, _ = table(decay, 4, 30, a=(1, 9), k=0.8, c=(0, 2))
    runs.loc[7, "y"] *= 10
    fit = tune(DECAY, runs, runs.y, group="run", shared="k", starts=40, **options)
    assert abs(fit.constants["k"] - 0.8) < 4 * fit.standard_errors["k"] < 0.05
    assert fit.model.outliers_ == (7,) * (options["loss"] == "auto")


def test_a_model_is_refitted_with_its_names_and_its_sharing():
    fit = tune(DECAY, RUNS, RUNS.y, group="run", shared="k", starts=40)
    other, truth = table(decay, 3, seed=1, a=(1, 9), k=0.5, c=(0, 2))
    again = tune(fit.model, other, other.y, group="run", starts=40)
    assert again.form == DECAY and again.constants == pytest.approx({"k": 0.5}, 0.05)
    np.testing.assert_allclose(column(again, "a"), truth["a"], 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": "k"}, "unless a group"),
        ({"group": "run", "shared": "K"}, 'unknown constant "K"; did you mean "k"'),
        ({"group": "rum"}, 'did you mean "run"'),
        ({"group": [1, 2]}, "one label for each row"),
        ({"group": np.arange(len(RUNS))}, "cannot determine 144 constants; fix some, or share"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(TorchGPError, match=message):
        tune(DECAY, RUNS, RUNS.y, **options)


def test_evenly_spaced_rows_give_the_lowest_frequency():
    rates, t, run = (
        np.linspace(1, 6, 40),
        np.tile(np.linspace(0, 10, 25), 40),
        np.arange(1000) // 25,
    )
    y = np.sin(rates[run] * t + 0.5) + RNG.normal(0, 0.02, 1000)
    fit = tune("a*sin(2*pi*t/T + p)", {"t": t}, y, group=run)
    np.testing.assert_allclose(column(fit, "T"), 2 * np.pi / rates, 0.02)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a real card is there")
def test_groups_are_fitted_on_a_card(monkeypatch):
    pytest.importorskip("triton")
    from stand_in import stand_in
    from torchgp.engine.gpu import backend

    monkeypatch.setattr(backend, "_HOST_ROWS", 0)
    monkeypatch.setattr(backend, "_HOST_WORK", 0)
    given = {"group": "run", "shared": "k", "starts": 32, "bounds": {"k": (0, None)}}
    with stand_in() as card:
        there = tune(f"y/2 = {DECAY}", RUNS, RUNS.y, device="cuda", **given)
    here = tune(f"y/2 = {DECAY}", RUNS, RUNS.y, **given)
    assert there.constants == pytest.approx(here.constants) and card.launches["normal_equations"]
    assert there.groups["1"]["standard_errors"] == pytest.approx(
        here.groups["1"]["standard_errors"]
    )


def test_a_typo_that_bends_its_group_is_set_aside():
    t, run = np.tile([0.25, 0.5, 1, 2, 3, 5, 8, 12], 4), np.repeat(list("abcd"), 8)
    y = np.repeat([5, 7, 3, 6], 8) * np.exp(-0.4 * t) + 0.3
    y *= np.random.default_rng(0).normal(1, 0.02, 32)
    y[11] *= 10
    options = {"group": run, "shared": ["k", "c"], "loss": "auto", "starts": 50}
    fit = tune("A*exp(-k*t) + c", t[:, None], y, variables=["t"], **options)
    assert fit.model.outliers_ == (11,)
    assert fit.groups["b"]["constants"]["A"] == pytest.approx(7, rel=0.05)
