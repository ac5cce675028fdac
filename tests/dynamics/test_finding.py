"""Systems from their states alone. Each is checked from a start that the search never saw."""

import numpy as np
import pandas as pd
import pytest
import sympy

from series import found, holds_from, noisy, pendulum, predators, solved
from torchgp import DataError, Dynamics, SettingsError

T = np.linspace(0, 12, 120)
SWINGS = noisy(solved(pendulum, [2.9, 0], T))
DECAY = noisy(5 * np.exp(-0.4 * T))


def test_a_relaxation_oscillator():
    def slopes(_, y):
        return y[1], 5 * (1 - y[0] ** 2) * y[1] - y[0]

    t = np.linspace(0, 24, 240)
    model = found(t, noisy(solved(slopes, [2, 0], t)), generations=3)
    assert model.expression_.size <= 14 and holds_from(model, slopes, [0.1, 0.1], t[:60], 0.3)


def test_a_damped_pendulum_at_large_angles():
    model = found(T, SWINGS)
    x0, x1 = sympy.symbols("x0 x1")
    assert model.sympy()[0] == x1 and model.sympy()[1].has(sympy.sin(x0))
    assert holds_from(model, pendulum, [0, 6], T[:30])
    assert [each.kind for each in model.noise_] == ["constant"] * 2
    pairs = zip(model.expression_.constants, model.standard_errors(), (0.3, 4), strict=True)
    assert all(abs(abs(value) - true) < 4 * error < 0.1 * true for value, error, true in pairs)


def test_a_second_order_equation_from_the_position_alone():
    def slopes(_, y):
        return y[1], -0.25 * y[1] - 1.7 * y[0] - 0.6 * y[0] ** 3

    model = found(T, noisy(solved(slopes, [2, 0], T)[:, 0]), order=2)
    assert (model.model_.outputs, model.model_.variables) == (("x0''",), ("x0", "x0'"))
    assert holds_from(model, slopes, [-0.5, 2.5], T)


def test_an_epidemic_whose_states_sum_to_a_constant():
    def slopes(_, y):
        return -0.9 * y[0] * y[1], 0.9 * y[0] * y[1] - 0.3 * y[1], 0.3 * y[1]

    t = np.linspace(0, 30, 60)
    model = found(t, noisy(solved(slopes, [0.98, 0.02, 0], t), 0.01), generations=3)
    assert holds_from(model, slopes, [1.5, 0.1, 0.4], t)  # whose sum is another
    assert abs(model.predict([[0.7, 0.2, 0.5]]).sum()) < 1e-15


def test_exact_data_gives_the_exact_system():
    model = found(T, solved(predators, [10, 5], T), generations=3)
    assert model.predict([[2, 3]])[0] == pytest.approx(predators(0, [2, 3]), rel=1e-7)
    assert model.expression_.size <= 14 and model.noise_[0].kind == "none"


def test_uneven_repeated_unsorted_rows_with_gaps_and_a_typo():
    rng = np.random.default_rng(1)
    t = np.sort(np.r_[0, rng.uniform(0, 12, 70)])
    t, X = t.repeat(2), noisy(solved(pendulum, [2.9, 0], t).repeat(2, 0))
    X[40:70, 1], X[20, 0] = np.nan, -99
    order = rng.permutation(len(t))
    model = found(t[order], X[order])
    assert holds_from(model, pendulum, [1, 1], T) and order[list(model.outliers_)].tolist() == [20]


def test_short_trajectories_share_one_system():
    t, starts = np.linspace(0, 3, 8), np.random.default_rng(0).uniform(1, 9, (10, 2))
    X = noisy(np.vstack([solved(predators, start, t) for start in starts]), 0.01)
    model = found(np.tile(t, 10), X, None, np.arange(10).repeat(8))
    assert holds_from(model, predators, [10, 5], T, 0.2)
    assert model.start(7).state == pytest.approx(starts[7], rel=0.05)


def test_an_input_and_time_itself_drive_a_system():
    def dose(t):
        return 2 + np.sin(t) + np.cos(2.3 * t)

    X = noisy(solved(lambda t, y: 1.3 * dose(t) - 0.5 * y**2, [1], T))
    model = found(T, X, dose(T))
    assert model.simulate([0], [0, 50], lambda _: 5.0)[1, 0] == pytest.approx(13**0.5, rel=0.02)

    def forced(t, y):
        return 2 * np.cos(1.7 * t) - 0.6 * y

    assert holds_from(found(T, noisy(solved(forced, [4], T)), uses_time=True), forced, [-3], T)


def test_many_rows_are_all_fitted():
    t = np.linspace(0, 10, 50_000)
    model = found(t, noisy(5 * np.exp(-0.4 * t), 0.3))
    (rate,), (error,) = model.expression_.constants, model.standard_errors()
    assert abs(rate + 0.4) < 4 * error < 0.005 and model.noise_[0].scale == pytest.approx(
        0.37, 0.05
    )


def test_dates_count_days_and_validation_is_a_forecast():
    days = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(T, "D"), name="when")
    model = found(days, pd.DataFrame({"c": DECAY}), validation=0.25)
    best = model.model_.result.best
    assert best.starts[0].until == pytest.approx(T[89]) and best.validation_loss < 2 * best.loss
    assert model.simulate({"c": 1}, days[[0, 119]])[1, 0] == pytest.approx(np.exp(-4.8), rel=0.1)


def test_a_template_a_guess_and_units_apply():
    template, guess = "x1' = -k*sin(x0) - c*x1; x0' = x1", "x0' = x1; x1' = -x0"
    assert holds_from(found(T, SWINGS, template=template), pendulum, [1, 1], T)
    (refined,) = found(T, SWINGS, guess=[guess]).model_.result.guesses
    assert refined.expression.format() == "x1; -x0" and refined.r2 < 0.9
    # Without a rate constant, the only slope of a length is a speed.
    units = {"units": {"t": "s", "x0": "m", "u0": "m/s"}, "unitless_constants": True}
    model = found(T, DECAY, np.exp(-0.4 * T), **units)
    assert model.expression_.used_columns == (1,)
    assert model.expression_.constants == pytest.approx([-2], rel=0.03)


def test_a_templates_constants_are_fitted_and_never_round():
    rate = found(T[::8], noisy(np.exp(-T[::8] / 4)), template="-k*x0/4").expression_.constants[0]
    assert 0 < abs(abs(rate) - 1) < 0.1


def test_errors_that_drift_in_a_short_series_do_not_hide_its_motion():
    t = np.arange(21.0)
    x = 30 + 10 * np.sin(0.6 * t) + 4.5 * np.sin(0.31 * t + 1)
    x += 0.3 * np.random.default_rng(0).normal(size=21)
    assert found(t, x, np.cos(0.6 * t), operators=["add", "mul"]).front_[-1].r2 > 0.7


def test_a_seed_repeats_a_search():
    assert found(T, DECAY).front_ == found(T, DECAY).front_


@pytest.mark.parametrize(
    ("t", "X", "message"),
    [
        (T[:7], DECAY[:7], "7 different time"),
        (T, np.sin(20 * T), "too few points for the motion"),
        (T, np.outer(DECAY, range(1, 22)), "20 states"),
        (T, 0 * T, "no state changes"),
        (T[:-1], DECAY, "X must have the shape"),
        (np.r_[np.nan, T[1:]], DECAY, "time in row 0 is missing"),
        (T, np.r_[DECAY[1:], np.inf], "is inf in row 119"),
        (T, 1e200 * DECAY, "other units"),
        (T, 1e-200 * DECAY, "other units"),
    ],
)
def test_a_series_that_shows_no_motion_is_refused(t, X, message):
    with pytest.raises(DataError, match=message):
        Dynamics(t, X)


@pytest.mark.parametrize(
    "setting",
    [{"loss": "absolute"}, {"stop_loss": 1.0}, {"increasing": ["x0"]}, {"order": 3}],
    ids=lambda each: next(iter(each)),
)
def test_a_setting_without_a_meaning_is_refused(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        found(T, DECAY, **setting)


def test_it_works_on_either_device():
    pytest.importorskip("triton")
    from stand_in import stand_in

    with stand_in() as card:
        model = found(T, DECAY, device="cuda", population_size=16, guided_sites=0)
    assert card.launches.total() and model.predict([[2]])[0] == pytest.approx([-0.8], rel=0.03)
