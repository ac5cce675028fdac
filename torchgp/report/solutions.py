"""A series as the report's rows, and a system's solution along them.

`X` holds the time and then the inputs. `y` holds the measured quantities, with NaN in the gaps.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchgp.errors import DataError, SimulationError
from torchgp.io.model import Model
from torchgp.io.predicting import column_names
from torchgp.io.simulating import simulate
from torchgp.language.arrays import without_torch
from torchgp.language.front import group_name
from torchgp.language.system import Start, as_times
from torchgp.report.rows import Floats, Rows
from torchgp.runs.record import Sample

MAX_TRAJECTORIES = 30  # that are solved and drawn
_POINTS, _STEPS, _TOLERANCE = 1500, 20_000, 1e-7  # of all curves together


class Curve(NamedTuple):
    """The solution from one start; NaN from where it fails."""

    trajectory: str | None
    times: Floats
    states: Floats  # (times, states)


class Solution(NamedTuple):
    predicted: Floats  # like `Rows.y`
    curves: list[Curve]
    note: str


def sampled_series(model: Model, sample: Sample) -> Rows:
    """The rows that a run's folder kept."""
    weights = sample.weights if sample.sigma is None else None
    rows = _rows(sample.X, sample.y, sample.labels, sample.sigma, weights, sample.numbers)
    return replace(rows, total=int(sample.total or len(rows))).marked(model.outliers_)


def table_series(
    model: Model, path: Path, decimal: str | None, dates: str | None, weighing: dict[str, Any]
) -> Rows:
    """From a table, which may lack some of the quantities."""
    from torchgp.io.tables import read_series  # slow to import

    system = model.require_system()
    table = read_series(
        path,
        system.time,
        target=lambda names: [n for n in system.quantities if n in names] or system.quantities,
        features=system.inputs,
        remade=system.inputs,
        group=system.group_among,
        **{"decimal": decimal, "dates": dates, "origin": system.origin},  # type: ignore[arg-type]
        **weighing,
    )
    columns, own = dict(zip(table.options["variables"], table.X.T, strict=True)), table.options
    y = np.transpose([columns.get(name, np.nan * table.t) for name in system.quantities])
    X = np.column_stack([table.t, *([] if table.inputs is None else table.inputs.T)])
    return _rows(X, y, own["groups"], own["sigma"], own["weights"], own["numbers"])


def given_series(model: Model, X: Any, y: Any, groups: Any, sigma: Any, weights: Any) -> Rows:
    """From a user's arrays or frames."""
    system = model.require_system()
    driving = [name for name in system.inputs if name != system.time]
    if {system.time, *driving} <= set(column_names(X)):
        times, inputs = X[system.time], [X[name] for name in driving]
    else:
        times, *inputs = (X,) if np.ndim(X) == 1 else np.asarray(without_torch(X)).T
    y = y[list(system.quantities)] if set(system.quantities) <= set(column_names(y)) else y
    times, y = as_times(times, system.origin)[0], np.asarray(without_torch(y), float)
    if len(inputs) != len(driving) or y.size != len(times) * len(system.quantities):
        wanted = ", ".join([system.time, *driving]), ", ".join(system.quantities)
        raise DataError("expected X with the columns {}, and y with {}".format(*wanted))
    columns = dict(zip([system.time, *driving], [times, *inputs], strict=True))
    X = np.column_stack([columns[name] for name in (system.time, *system.inputs)]).astype(float)
    weighing = (None if each is None else np.asarray(each, float) for each in (sigma, weights))
    rows = _rows(X, y.reshape(len(X), -1), groups, *weighing, np.arange(len(X)))
    return replace(rows, table="the data given")


def _rows(X: Floats, y: Floats, labels: Any, *others: Any) -> Rows:
    sigma, weights, numbers = others
    names = None if labels is None else np.array(list(map(group_name, np.asarray(labels).tolist())))
    weights = weights if sigma is None else np.nan_to_num((np.nanmin(sigma) / sigma) ** 2)
    weights = None if weights is None or not np.ptp(weights[weights > 0]) else weights
    rows = Rows(X, y, names, sigma, weights, numbers, np.zeros(len(X), bool), len(X))
    return rows.subset(np.lexsort((X[:, 0], *([] if names is None else [names]))))


def solution(model: Model, rows: Rows) -> Solution:
    """From the fitted starts; or, on a table that they do not suit, from starts fitted to it."""
    predicted, curves, notes = np.full(rows.y.shape, np.nan), list[Curve](), list[str]()
    groups = list(rows.by_group.items())
    if len(groups) > MAX_TRAJECTORIES:
        notes.append(f"the first {MAX_TRAJECTORIES} of {len(groups):,} trajectories")
    for label, places in (groups := groups[:MAX_TRAJECTORIES]):
        own, share = rows.subset(places), len(groups)
        starts = [each for each in model.result.best.starts if each.trajectory == (label or "")]
        found = list(_solved(model, own, starts, share))
        if (rows.table or not starts) and (start := _start_for(model, own, share)):
            others = list(_solved(model, own, [start], share))
            if not _squares(own, found) < 1.5 * _squares(own, others):
                found = others
                notes.append("starting values fitted to these rows")
        predicted[places] = _at_rows(own, found)
        curves += [each._replace(trajectory=label) for each in found]
        notes += ["in segments, each from its own start"] * (len(found) > 1)
        notes += ["the solution ends early"] * any(np.isnan(c.states[-1, 0]) for c in found)
    return Solution(predicted, curves, "; ".join(dict.fromkeys(notes)))


def _solved(model: Model, rows: Rows, starts: list[Start], share: int) -> Iterator[Curve]:
    """Each start's curve, up to the next start. This is one of `share` trajectories."""
    system, times, share = model.require_system(), rows.X[:, 0], share * len(starts)
    names = (system.time, *system.inputs)
    inputs = dict(zip(names, rows.X.T, strict=True)) if set(names) != {system.time} else None
    for start, end in zip(starts, [*(each.time for each in starts[1:]), np.inf], strict=False):
        if not len(own := times[(times >= start.time) & (times < end)]):
            continue
        steps = np.union1d(own, np.linspace(start.time, own[-1], max(_POINTS // share // 3, 40)))
        given = system, model.expression_, np.array(start.state), steps, inputs
        with suppress(DataError):  # the inputs do not reach back to the start
            try:
                states = simulate(*given, "LSODA", _TOLERANCE, max(_STEPS // share, 1000))
            except SimulationError as error:
                states = error.values
            yield Curve(None, steps, states)


def _at_rows(rows: Rows, curves: list[Curve]) -> Floats:
    found, times = np.full(rows.y.shape, np.nan), rows.X[:, 0]
    for curve in curves:
        within = (times >= curve.times[0]) & (times <= curve.times[-1])
        found[within] = curve.states[curve.times.searchsorted(times[within]), : rows.y.shape[1]]
    return found


def _errors(rows: Rows, curves: list[Curve]) -> Floats:
    """In units of each quantity's size, and large where there is no solution."""
    known = ~np.isnan(rows.y)
    errors = (_at_rows(rows, curves) - rows.y) / (np.abs(np.nan_to_num(rows.y)).max(0) + 1e-300)
    return np.nan_to_num(errors[known], nan=3).clip(-3, 3)


def _squares(rows: Rows, curves: list[Curve]) -> float:
    return float(np.square(_errors(rows, curves)).sum())


def _start_for(model: Model, rows: Rows, share: int) -> Start | None:
    """A few steps of least squares from the first measurements."""
    from scipy.optimize import least_squares  # slow to import

    system, times, fitted = model.require_system(), rows.X[:, 0], model.result.best.starts
    if times[0] == times[-1]:
        return None
    first = dict(
        zip(system.states, fitted[0].state if fitted else np.zeros(len(system.states)), strict=True)
    )
    for name, column in zip(system.quantities, rows.y.T, strict=True):
        known, at = np.unique(times[~np.isnan(column)], return_index=True)
        if len(y := column[~np.isnan(column)][at]) > 1:
            first |= {name: y[0], f"{name}'": (y[1] - y[0]) / (known[1] - known[0])}

    def start(state: Floats) -> Start:
        return Start("", times[0], times[-1], tuple(state))

    def errors(state: Floats) -> Floats:
        return _errors(rows, list(_solved(model, rows, [start(state)], 8 * share)))

    guess = np.array([first[name] for name in system.states])
    return start(least_squares(errors, guess, diff_step=1e-4, x_scale="jac", max_nfev=5).x)
