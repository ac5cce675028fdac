"""Fits the named constants of a formula that the user already has."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from torchgp.engine.data import as_floats
from torchgp.engine.devices import resolve_device
from torchgp.engine.threads import threads
from torchgp.errors import DataError, SettingsError, unknown
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import Effort
from torchgp.fitting.optimisers import resolve_optimiser
from torchgp.language.expression import Expression
from torchgp.language.losses import AUTO
from torchgp.language.operators import Operator
from torchgp.problems.regression import Regression
from torchgp.settings import Settings
from torchgp.tuning.assessment import assess
from torchgp.tuning.covariance import independent, unit_factor
from torchgp.tuning.forms import programs_of, whole_exponents
from torchgp.tuning.naming import Limits, Named, Unknowns, plan
from torchgp.tuning.noise import LearntNoise
from torchgp.tuning.solving import Solver
from torchgp.tuning.sources import Source
from torchgp.tuning.structure import linear_parameters
from torchgp.tuning.surface import LossSurface
from torchgp.tuning.tuned import Tuned
from torchgp.tuning.uncertainty import by_roundness, weighted_rows

STARTS, MAX_STARTS = 1000, 100_000
ITERATIONS, MAX_ITERATIONS = 1000, 1_000_000
TOLERANCE = 1e-14
_KEYWORDS = ("init", "bounds", "fix", "starts", "iterations", "weights", "sigma", "variables")
_SETTINGS = (
    *("loss", "huber_delta", "quantile", "optimiser", "learning_rate"),
    *("seed", "device", "backend", "n_jobs"),
)


@torch.no_grad()
def tune(
    formula: Any,
    X: Any,
    y: Any,
    *,
    init: Mapping[str, float] | None = None,
    bounds: Mapping[str, Limits] | None = None,
    fix: Mapping[str, float | None] | Iterable[str] | None = None,
    starts: int | None = None,
    iterations: int = ITERATIONS,
    weights: Any = None,
    sigma: Any = None,
    variables: Sequence[str] | None = None,
    target: str | None = None,
    operators: Iterable[Operator] = (),
    **settings: Any,
) -> Tuned:
    """Fits the constants of `formula` so that it gives `y` from `X`, in float64.

    In text, each name that is not a column is a constant. Of a model or an `Expression`, the
    numbers are. `X` is (rows, variables), one column, a data frame or a mapping of columns.
    `starts` is 1 if every constant has a start in `init`, and else 1,000. `settings` are a search's
    loss, huber_delta, quantile, optimiser, learning_rate, seed, device, backend and n_jobs. The
    loss is the squared error unless it is given, or a model has its own.
    """
    source = Source.of(formula, tuple(operators))
    chosen = _settings(source, settings)
    init, bounds = _mapping(init, "init"), _mapping(bounds, "bounds")
    fix = [fix] if isinstance(fix, str) else fix or ()
    fixed = dict(fix) if isinstance(fix, Mapping) else dict.fromkeys(fix)
    own_name = getattr(y, "name", None)
    target = target or source.target or (own_name if isinstance(own_name, str) else None)
    named, X = _inputs(source, X, variables, {*init, *bounds, *fixed}, target)
    wanted = plan(named, init, bounds, fixed)
    if starts is None:
        starts = STARTS if np.isnan(wanted.start).any() else 1
    starts = _count(starts, "starts", 1, MAX_STARTS)
    iterations = _count(iterations, "iterations", 0, MAX_ITERATIONS)
    problem = Regression(X, y, weights, named.expression.variables, sigma=sigma, target=target)
    if len(problem.outputs) > 1:
        raise DataError(f"y must have one value for each row, not {len(problem.outputs)}")

    with threads(chosen.n_jobs):
        if wanted.refit:
            held = _held(wanted, _surface(wanted, problem, chosen), {*init, *bounds})
            wanted = plan(named, init, bounds, fixed | dict.fromkeys(held))
        if len(problem) < len(wanted.free):
            raise DataError(
                f"{len(problem)} row(s) cannot determine {len(wanted.free)} constants; fix some"
            )
        effort = Effort(iterations, tolerance=TOLERANCE, learning_rate=chosen.learning_rate)
        optimiser = resolve_optimiser(chosen.optimiser)
        solver = Solver(wanted, _surface(wanted, problem, chosen), optimiser, effort)
        record = chosen.model_dump(mode="json", include=set(_SETTINGS))
        record |= {"starts": starts, "iterations": iterations}
        total = len(problem) if weights is None else as_floats(weights, "weights").double().sum()
        found = solver.solve(starts, record["seed"])
        learnt = None
        if chosen.loss == AUTO and sigma is None:
            learnt = LearntNoise(solver, found, starts, record["seed"])
            solver, found = learnt.solver, learnt.found
        tuned = assess(solver, found, problem, float(total) / len(problem), record, learnt)
    if not tuned.converged:
        warnings.warn(tuned.warnings[0], RuntimeWarning, stacklevel=3)
    return tuned


def formula_columns(
    formula: Any,
    columns: Sequence[str],
    *,
    constants: Iterable[str] = (),
    reserved: Mapping[str, str] | None = None,
    operators: Iterable[Operator] = (),
) -> list[str]:
    """Those of `columns` that `tune` needs for `formula`, so that no other has to be read.

    `constants` are names known to be constants. `reserved` says of a column what else it is for.
    """
    return Source.of(formula, tuple(operators)).columns(columns, set(constants), reserved or {})


def formula_target(formula: Any) -> str | None:
    """The target that a model has, or that text such as `y = a*x` names."""
    return Source.of(formula).target


def _settings(source: Source, given: dict[str, Any]) -> Settings:
    for name in given:
        if name not in _SETTINGS:
            raise SettingsError(unknown("option", name, (*_SETTINGS, *_KEYWORDS)))
    given = {name: value for name, value in given.items() if value is not None}
    return Settings(**{"seed": 0, "device": "cpu", "loss": "squared"} | source.loss_settings(given))


def _mapping(given: Any, option: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SettingsError(f"{option} must map the names of constants to values, not {given!r}")
    return given or {}


def _count(value: Any, option: str, least: int, most: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise SettingsError(f"{option} must be a whole number from {least} to {most:,}: {value!r}")
    return int(value)


def _inputs(
    source: Source, X: Any, variables: Sequence[str] | None, declared: set[str], target: str | None
) -> tuple[Named, Any]:
    """Of a table whose columns have names, only those that the formula uses are taken."""
    reserved = {} if target is None else {target: "the target"}
    own = list(X if isinstance(X, Mapping) else getattr(X, "columns", [0]))
    if variables is None and all(isinstance(name, str) for name in own):
        used = source.columns(own, declared, reserved)
        columns = [as_floats(X[name], f'"{name}"') for name in used]
        if len({column.shape for column in columns}) > 1:
            raise DataError("the columns of X must have one length")
        X, variables = torch.column_stack(columns), used
    X = as_floats(X, "X")
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise DataError(f"X must have the shape (rows, variables), not {tuple(X.shape)}")
    if variables is None:
        own = list(source.formula.variables) if isinstance(source.formula, Expression) else []
        variables = own if len(own) == X.shape[1] else [f"x{i}" for i in range(X.shape[1])]
    elif isinstance(variables, str) or not len(variables) == len(set(variables)) == X.shape[1]:
        raise DataError(f"variables must list {X.shape[1]} different name(s), one for each column")
    return source.named(variables, declared, reserved), X


def _surface(wanted: Unknowns, problem: Regression, settings: Settings) -> LossSurface:
    program, slots = programs_of([wanted.form], resolve_device(settings.device))
    loss = resolve_loss(settings.loss, problem.y, settings.huber_delta, settings.quantile)
    low, high = (program.constants.new_tensor(each) for each in (wanted.low, wanted.high))
    bounds = (low, high) if (low > -math.inf).any() or (high < math.inf).any() else None
    data, backend = weighted_rows(problem, loss, program.device), program.backend(settings.backend)
    return LossSurface(program, slots, data, backend, bounds, linear_parameters(wanted.form))


def _held(wanted: Unknowns, surface: LossSurface, asked: set[str]) -> list[str]:
    """The numbers of a fitted formula that belong to its form: whole exponents, and those that
    others make redundant. One that the user gives a start or bounds is `asked` for.
    """
    exponents = dict(zip(wanted.named.labels, whole_exponents(wanted.form.expression), strict=True))
    held = [name for name in wanted.free if exponents[name] and name not in asked]
    jacobian = surface.jacobian(surface.program.constants.new_tensor(wanted.start))
    if not jacobian.isfinite().all():
        return held
    factor, lengths = unit_factor(jacobian[1:])
    order = [i for i in by_roundness(wanted.start.tolist()) if wanted.free[i] not in held]
    order.sort(key=lambda index: wanted.free[index] not in asked)
    spare = set(order).difference(independent(factor, order))
    return held + [
        n for i, n in enumerate(wanted.free) if i in spare and lengths[i] and n not in asked
    ]
