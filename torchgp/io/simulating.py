"""Solves a model's differential equations with SciPy. It needs no torch."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchgp.errors import DataError, SettingsError, SimulationError, unknown
from torchgp.io import predicting
from torchgp.language.arrays import without_torch
from torchgp.language.expression import Expression
from torchgp.language.noise import Floats
from torchgp.language.system import System, as_times, interpolated

METHODS = ("LSODA", "RK45", "DOP853", "Radau", "BDF")
MOST_STEPS = 300_000  # besides a few for each row of the inputs
LARGEST = 1e150  # a state beyond it has blown up


def start_values(system: System, given: Any, fitted: tuple[float, ...]) -> Floats:
    """(states,). Where `given` is by name, those that it leaves out are the `fitted` ones."""
    states = system.states
    if given is None or hasattr(given, "keys"):
        named = dict({} if given is None else given)
        for name in (name for name in named if name not in states):
            raise SettingsError(f"start: {unknown('state', str(name), states)}")
        given = list(map((dict(zip(states, fitted, strict=False)) | named).get, states))
    start = _numbers(given, "start").ravel()
    if len(start) != len(states) or not np.isfinite(start).all():
        raise SettingsError(f"start must be a finite number for each of {', '.join(states)}")
    return start


def simulate(
    system: System,
    formula: Expression,
    start: Floats,
    t: Any,
    inputs: Any,
    method: str,
    tolerance: float,
    most_steps: int = MOST_STEPS,
) -> Floats:
    """As `Model.simulate`."""
    from scipy import integrate  # slow to import

    if method not in METHODS:
        raise SettingsError(f"method: {unknown('method', str(method), METHODS)}")
    if not 1e-13 <= tolerance <= 0.1:
        raise SettingsError(f"tolerance must be from 1e-13 to 0.1, not {tolerance!r}")
    times = _times(system, t)
    forward = 1 if times.min() == times[0] else -1
    if (forward * (times - times[0]) < 0).any():
        raise DataError(
            "the start is at the first of the times, so that must be the earliest or latest"
        )
    order, values = np.argsort(forward * times), np.full((len(times), len(start)), np.nan)
    ahead, (drive, knots) = forward * times[order], _drive(system, formula, inputs, times)
    sources = [each if each >= 0 else len(system.orders) - 1 - each for each in system.sources]

    def slopes(time: float, state: Floats) -> Floats:
        row = np.concatenate([state, drive(time)])
        return np.concatenate([formula(row[None]).ravel(), state])[sources]

    sizes = np.where(start, np.abs(start), np.abs(start).max() or 1)
    limits = {"rtol": tolerance, "atol": 1e-5 * tolerance * sizes}
    if len(knots) > 1:  # so that no pulse is stepped over
        limits["max_step"] = 2 * np.median(np.diff(knots))
    time, state, done = times[0], start, int(np.searchsorted(ahead, ahead[0], "right"))
    values[order[:done]], steps = start, most_steps + 4 * len(knots)
    # An implicit method may step where a formula is undefined. RK45 then finds the very place.
    for name in dict.fromkeys([method, "RK45"]):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if done == len(times) or not np.isfinite(slopes(time, state)).all():
                break
            solver = getattr(integrate, name)(slopes, time, state, times[order[-1]], **limits)
            while done < len(times) and (steps := steps - 1) > 0 and _stepped(solver):
                time, state = solver.t, solver.y.copy()
                if (end := int(np.searchsorted(ahead, forward * time, "right"))) > done:
                    values[order[done:end]], done = (
                        solver.dense_output()(times[order[done:end]]).T,
                        end,
                    )
    if done < len(times):
        with np.errstate(all="ignore"):
            grows = (
                np.abs(state / sizes).max() > 1e5
                or np.abs(slopes(time, state) * np.ptp(times) / sizes).max() > 1e8
            )
        fate = "needs too many steps" if steps <= 0 else "blows up" if grows else "has no value"
        message = f"the solution {fate} at {system.time} = {system.written(time)}"
        raise SimulationError(message, float(time), values)
    return values


def _stepped(solver: Any) -> bool:
    before = solver.t
    try:
        solver.step()
    except ValueError:  # from linear algebra on values that are not finite
        return False
    return solver.status != "failed" and solver.t != before and np.abs(solver.y).max() < LARGEST


def _numbers(given: Any, name: str) -> Floats:
    try:
        return np.array(without_torch(given), dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}") from None


def _times(system: System, t: Any) -> Floats:
    found, origin = as_times(t, system.origin)
    if origin != system.origin:
        raise DataError(f'this model\'s "{system.time}" is a number, and no date')
    times = _numbers(found, "t")
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
        raise DataError("t must be a list of one or more finite times")
    return times


def _drive(
    system: System, formula: Expression, inputs: Any, times: Floats
) -> tuple[Callable[[float], Floats], Floats]:
    """All inputs as a function of time, and the times at which any were given."""
    names = [name for name in system.inputs if name != system.time]
    needed = [n for n in names if system.variables.index(n) in formula.used_columns]
    is_time, knots = np.array([name == system.time for name in system.inputs], bool), times[:0]
    if inputs is None and needed:
        raise DataError(f"the system is driven by {', '.join(needed)}; give its inputs (--inputs)")
    if inputs is not None and not names:
        raise DataError("this system has no inputs")
    given = inputs
    if inputs is None or not needed:
        given = lambda _: 0.0  # noqa: E731
    elif not callable(inputs):
        columns = list(inputs) if isinstance(inputs, Mapping) else predicting.column_names(inputs)
        knots = _times(system, inputs[system.time]) if system.time in columns else times
        for name in (name for name in needed if columns and name not in columns):
            raise DataError(f"inputs: {unknown('column', name, map(str, columns))}")
        own = [inputs[name] if name in needed else 0 * knots for name in names] if columns else None
        table = _numbers(inputs, "inputs") if own is None else _numbers(own, "inputs").T
        table = table[:, None] if table.ndim == 1 else table
        if table.shape != (len(knots), len(names)) or not np.isfinite(table).any(0).all():
            raise DataError(f"inputs must have a row for each time, with {', '.join(names)}")
        slack = 1e-9 * np.ptp(times)
        if times.min() < knots.min() - slack or times.max() > knots.max() + slack:
            span = " to ".join(system.written(end) for end in (knots.min(), knots.max()))
            raise DataError(f"the inputs are known from {span} only, which is not all of the times")
        curve, knots = interpolated(knots, table), np.unique(knots)
        given = lambda time: curve(time, extrapolate=True)  # noqa: E731

    def drive(time: float) -> Floats:
        row = np.full(len(is_time), time)
        row[~is_time] = given(time)
        return row

    return drive, knots
