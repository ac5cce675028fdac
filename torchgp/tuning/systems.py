"""`tune` for differential equations: their named constants, and their starting values."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchgp.dynamics.estimation import Estimator
from torchgp.dynamics.scatter import checked_loss
from torchgp.dynamics.series import Series, named_series
from torchgp.dynamics.shooting import Equations
from torchgp.engine.data import Data
from torchgp.errors import DataError, FormulaError
from torchgp.fitting.objective import Effort
from torchgp.fitting.optimisers import resolve_optimiser
from torchgp.language.noise import Floats
from torchgp.language.operators import OPERATORS
from torchgp.language.printing import quote
from torchgp.language.system import PRIME, System
from torchgp.settings import Settings
from torchgp.tuning.forms import linked, programs_of
from torchgp.tuning.given_system import GivenSystem, start_name
from torchgp.tuning.naming import Limits, Named, Unknowns, name_text, plan
from torchgp.tuning.starts import draw_starts
from torchgp.tuning.system_assessment import assess_system
from torchgp.tuning.tuned import Tuned

STARTS = 400
POSITIVE = 0.7  # the share of random guesses whose constants all are, as rate constants are


def tune_system(
    given: GivenSystem,
    t: Any,
    X: Any,
    inputs: Any,
    rows: Mapping[str, Any],
    known: tuple[Mapping[str, float], Mapping[str, Limits], Mapping[str, float | None]],
    effort: tuple[int | None, Effort],
    settings: Settings,
    record: dict[str, Any],
) -> Tuned:
    """`rows` are the options of `named_series`. `known` are the starts, bounds and fixed values."""
    series = _series(given, t, X, inputs, rows)
    system, loss = (
        series.system,
        "sigma" if rows.get("sigma") is not None else checked_loss(settings.loss),
    )
    wanted = _unknowns(given, system, known)
    starts = list(map(start_name, system.states))
    names = [name for name in wanted.free if name not in starts]
    limits = dict(zip(wanted.free, zip(wanted.low, wanted.high, strict=True), strict=True))
    limits |= {name: (value, value) for name, value in wanted.fixed.items()}
    low, high = np.array([limits[name] for name in (*names, *starts)]).T

    program, slots = programs_of([wanted.form])
    for name in program.vocabulary.opaque:
        raise FormulaError(f'the operator "{name}" cannot be traced, and so cannot be integrated')
    joined = Equations.of([linked(program, slots)])
    end = joined.codes.shape[1] - 2 * len(starts) - len(system.quantities) + 1
    estimator, hidden = Estimator(joined.taken(slice(None), slice(end)), low, high), series.hidden
    first = dict(zip(wanted.free, wanted.start.tolist(), strict=True)) | wanted.fixed
    unknown_start = any(math.isnan(first[name]) for name in (*names, *map(start_name, hidden)))
    guesses = effort[0] or (STARTS if unknown_start else 1)
    needed = len(names) + len(series.usable.edges[1:]) * int((low != high)[len(names) :].sum())
    if (measured := np.count_nonzero(series.usable.weights)) < max(needed, 2):
        raise DataError(f"{measured} measurement(s) cannot determine {needed} constants; fix some")

    def guess(variables: Floats, slopes: Floats) -> Floats:
        rng = np.random.default_rng(settings.seed)
        drawn = _guesses(wanted, variables, slopes[:, system.formula_states], guesses, rng)
        stated = np.array([first[name] for name in starts])
        seen = variables[:, : len(starts)][:, ~np.isnan(slopes[0])]
        sizes = rng.choice(np.abs(seen).max(0), (guesses, len(starts)))
        sizes *= 10 ** rng.normal(0, 0.7, sizes.shape) * (rng.random(sizes.shape) > 0.15)
        own = np.where(np.isnan(stated) & np.isnan(slopes[0]), sizes, stated)
        return np.hstack([drawn[:, : len(names)], own])

    steps = replace(effort[1], iterations=effort[1].iterations * (settings.optimiser != "none"))
    fit, segments = estimator.solve(
        series, guess, loss, steps, resolve_optimiser(settings.optimiser)
    )
    record = record | {"starts": guesses}
    tuned = assess_system(estimator, fit, segments, wanted, names, loss, record)
    notes = [
        f'"{name}" is no column, so it was fitted as a state that is not measured'
        for name in hidden
    ]
    if settings.device != "cpu":
        notes.append("differential equations are integrated on the CPU, whatever the device")
    return replace(tuned, warnings=(*tuned.warnings, *notes))


def _series(given: GivenSystem, t: Any, X: Any, inputs: Any, rows: Mapping[str, Any]) -> Series:
    """With a column for every quantity, in the order of the equations, and the inputs in use."""
    rows, width = dict(rows), (*np.shape(X), 1, 1)[1]
    has_names = hasattr(X, "columns") or getattr(X, "name", None) in given.sides
    if rows.get("variables") is None and not has_names and width <= len(given.sides):
        rows["variables"] = list(given.sides)[:width]
    series = named_series(t, X, inputs, uses_time=True, **rows)
    system, measured = series.system, given.measured(series.system.quantities)
    driving = given.inputs(system.inputs)
    for name in (
        name for name in given.names if name in system.quantities and name not in given.sides
    ):
        raise FormulaError(f'"{name}" has no equation; write one, or give it as an input')
    places = [system.quantities.index(n) if n in measured else -1 for n in given.sides]
    orders = tuple(order for order, _ in given.sides.values())
    return replace(
        series,
        system=replace(system, quantities=tuple(given.sides), orders=orders, inputs=tuple(driving)),
        values=np.pad(series.values, ((0, 0), (0, 1)), constant_values=np.nan)[:, places],
        weights=np.pad(series.weights, ((0, 0), (0, 1)))[:, places],
        inputs=series.inputs[:, [system.inputs.index(name) for name in driving]],
    )


def _unknowns(given: GivenSystem, system: System, known: Sequence[Mapping[str, Any]]) -> Unknowns:
    """Of one formula: the sum of the right sides, and then of the starting values."""
    init, bounds, fixed = (
        {start_name(n) if n in system.states else n: value for n, value in each.items()}
        for each in known
    )
    for name in (n for n in given.names if n.endswith(PRIME) and n not in system.states):
        raise FormulaError(f"{name} cannot stand on a right side, as it is no state of the system")
    starts = list(map(start_name, system.states))
    declared: Collection[str] = {*init, *bounds, *fixed, *starts, *(given.own or ())}
    text = given.text(*map(quote, starts))
    named = name_text(text, system.variables, declared, {}, given.operators)
    formula = named.expression
    added = (OPERATORS["add"],) * (len(formula.members) - 1)
    own = dict(given.own or {})
    if given.model is not None and given.model.result.best.starts:
        own |= dict(zip(starts, given.model.start().state, strict=True))
    return plan(
        Named(replace(formula, nodes=formula.nodes + added), named.labels, own), init, bounds, fixed
    )


def _guesses(
    wanted: Unknowns, variables: Floats, slopes: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """(count, free): sized for the slopes. A state that is not measured is like one that is."""
    known = np.flatnonzero(~np.isnan(slopes[0]))
    variables = np.where(np.isnan(variables), variables[:, known[:1]], variables)
    target = slopes[np.arange(len(slopes)), rng.choice(known, len(slopes))]
    drawn = draw_starts(wanted, Data(*map(torch.from_numpy, (variables, target))), count, rng)
    drawn[0] = np.where(np.isnan(wanted.start), drawn[0], wanted.start)
    turned = (rng.random((count, 1)) < POSITIVE) & np.isnan(wanted.start) & (-drawn <= wanted.high)
    return np.where(turned, np.abs(drawn), drawn)
