"""`tune` and `simulate` for differential equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

from series import noisy, pendulum, predators, solved
from torchgp import DataError, Expression, FormulaError, SimulationError, load, tune
from torchgp.language.printing import quote
from torchgp.language.system import equations

T = np.linspace(0, 20, 41)
PELTS = noisy(solved(predators, [10, 5], T), 0.1)
LOTKA = "x' = a*x - b*x*y; y' = d*x*y - c*y"


def stated(text, **constants):
    """A model of the system as it is written."""
    count, fix = len(equations(text)), {name: v for name, v in constants.items() if name != "k"}
    t = np.linspace(0, 1e-6, 5)
    with pytest.warns(RuntimeWarning, match="not converged"):
        options = {"init": {"k": constants["k"]}, "fix": fix, "iterations": 0}
        return tune(text, t, np.outer(1 + t * 1e5, np.ones(count)), **options).model


def test_constants_starts_and_errors_are_scipys():
    def states(_, a, b, d, c, *start):
        return solved(lambda _, y: (y[0] * (a - b * y[1]), y[1] * (d * y[0] - c)), start, T).ravel()

    fit = tune(LOTKA, T, PELTS)
    values, covariance = curve_fit(
        states, T, PELTS.ravel(), [1.1, 0.45, 0.13, 0.6, 10, 5], epsfcn=1e-12
    )
    assert list(fit.constants) == ["a", "b", "d", "c", "x(0)", "y(0)"] and fit.converged
    assert list(fit.constants.values()) == pytest.approx(values, rel=1e-5)
    assert list(fit.standard_errors.values()) == pytest.approx(
        covariance.diagonal() ** 0.5, rel=2e-3
    )
    assert fit.rss == pytest.approx(np.sum((states(T, *values) - PELTS.ravel()) ** 2), rel=1e-7)


def test_a_state_that_is_not_measured_has_no_scale_until_it_is_given_one():
    loose = tune(LOTKA, T, PELTS[:, 1], variables=["y"])
    assert loose.indistinguishable == (("d", "x(0)"),) and loose.standard_errors["d"] is None
    fit = tune(LOTKA, T, PELTS[:, 1], variables=["y"], fix={"x": 10})
    assert abs(fit.constants["d"] - 0.13) < 3 * fit.standard_errors["d"] < 0.13
    assert fit.rss == pytest.approx(loose.rss, rel=1e-6)


def test_a_second_set_of_constants_that_fits_is_named():
    t = np.array([0, 0.25, 0.5, 1, 2, 3, 5, 7, 9, 12, 24])
    blood = noisy(10 * (np.exp(-0.09 * t) - np.exp(-1.5 * t)))
    system, options = "gut' = -ka*gut; c' = ka*gut - ke*c", {"variables": ["c"], "fix": {"c": 0}}
    assert any("fit as well" in each for each in tune(system, t, blood, **options).warnings)
    fit = tune(system, t, blood, bounds={"ka": (0.5, None)}, **options)
    assert fit.constants["ka"] == pytest.approx(1.5, rel=0.1) and len(fit.warnings) == 1


def test_the_second_order_inputs_and_trajectories_survive_a_file(tmp_path):
    def slopes(t, y):
        return y[1], pendulum(t, y)[1] + 0.8 * np.cos(t)

    t = np.linspace(0, 6, 80)
    x = np.r_[solved(slopes, [2, 0], t)[:, 0], solved(slopes, [0, 1], t)[:, 0]]
    rows = {"inputs": np.cos(np.r_[t, t]), "group": ["a"] * 80 + ["b"] * 80}
    fit = tune("x'' = F*u0 - c*x' - k*sin(x)", np.r_[t, t], x, starts=40, **rows)
    assert fit.constants == pytest.approx({"F": 0.8, "c": 0.3, "k": 4}, rel=1e-4)
    assert fit.groups["b"]["constants"] == pytest.approx({"x(0)": 0, "x'(0)": 1}, abs=1e-4)
    fit.save(tmp_path / "model.json")
    model, truth = load(tmp_path / "model.json"), solved(slopes, [2, 0], t)
    assert model.simulate(None, t, np.cos(t)) == pytest.approx(truth, abs=1e-3)
    assert tune(model, np.r_[t, t], x, **rows).constants == pytest.approx(fit.constants)

    code = {}
    exec(model.export("numpy"), code)
    given = code["rhs"], code["SPAN"], code["START"]
    assert solve_ivp(*given, args=[np.cos], rtol=1e-8).y[:, -1] == pytest.approx(
        truth[-1], abs=1e-3
    )
    assert model.latex(2).startswith("{x''} = 0.8 u_{0} - 0.3 {x'}")
    with pytest.raises(DataError, match="driven by u0"):
        model.simulate(None, t)


def test_a_stiff_system_is_simulated():
    text = "a' = 1e4*b*c - k*a; b' = k*a - 1e4*b*c - 3e7*b**2; c' = 3e7*b**2"
    states = stated(text, k=0.04).simulate([1, 0, 0], [0, 40, 4e5])
    assert states[1] == pytest.approx([0.7158271, 9.185535e-6, 0.2841637], rel=1e-5)  # Robertson's


@pytest.mark.parametrize(
    ("text", "fate", "time"),
    [("x' = k*x**2", "blows up", 0.5), ("x' = -k + 0*sqrt(x)", "has no value", 0.5)],
)
def test_a_solution_that_ends_is_reported_with_its_time(text, fate, time):
    with pytest.raises(SimulationError, match=f"{fate} at t = 0.5") as caught:
        stated(text, k=2).simulate([1], [0, 0.25, 1])
    assert caught.value.time == pytest.approx(time, rel=1e-5)
    assert np.isnan(caught.value.values[:, 0]).tolist() == [False, False, True]


def test_times_may_run_backwards_repeat_and_be_unsorted():
    times = np.array([3, 1, 2, 2, 0.0])
    assert stated("x' = -k*x", k=2).simulate([1], times)[:, 0] == pytest.approx(
        np.exp(6 - 2 * times)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x' = a; x' = b", "two equations"),
        ("x''' = a*x", "order 3"),
        ("x' = a*x'", "no state"),
        ("x' = a*y", "has no equation"),
        ("x' = sqrt(-x*a*a - 1); y' = y", "cannot be integrated"),
    ],
)
def test_a_faulty_system_is_refused(text, message):
    with pytest.raises(FormulaError, match=message):
        tune(text, T, PELTS, variables=["x", "y"], starts=3)


@given(st.from_regex(r"[A-Za-z_é][a-z0-9 _é]{0,6}", fullmatch=True), st.integers(1, 2))
def test_a_printed_equation_reads_back(name, order):
    slope = quote(name + "'")
    right = f"{quote(name)}*{slope} - 2"
    assert equations(f"{quote(name + chr(39) * order)} = {right}") == {name: (order, right)}
    assert Expression.parse(right).variables == (name, name + "'")
