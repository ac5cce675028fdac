"""Fits the named constants of a formula that the user already has."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchgp.engine.devices import backend_for, device_for_search
from torchgp.engine.garbage import rare_collections
from torchgp.engine.threads import threads
from torchgp.errors import DataError, SettingsError, unknown
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import Effort
from torchgp.fitting.optimisers import resolve_optimiser
from torchgp.io.model import Fitted
from torchgp.language.expression import Expression
from torchgp.language.losses import AUTO
from torchgp.language.operators import Operator
from torchgp.problems.regression import Regression
from torchgp.settings import Settings
from torchgp.tuning.assessment import assess
from torchgp.tuning.covariance import independent, unit_factor
from torchgp.tuning.forms import programs_of, whole_exponents
from torchgp.tuning.given_system import GivenSystem
from torchgp.tuning.group_assessment import assess_groups
from torchgp.tuning.group_solving import GroupSolver
from torchgp.tuning.group_surface import GroupSurface
from torchgp.tuning.inputs import read_rows
from torchgp.tuning.naming import Limits, Unknowns, plan
from torchgp.tuning.noise import LearntNoise
from torchgp.tuning.presenting import presented
from torchgp.tuning.solving import Solver
from torchgp.tuning.sources import Source
from torchgp.tuning.structure import linear_parameters
from torchgp.tuning.surface import LossSurface
from torchgp.tuning.tuned import Tuned
from torchgp.tuning.uncertainty import by_roundness, weighted_rows

STARTS, MAX_STARTS = 1000, 100_000
ITERATIONS, MAX_ITERATIONS = 1000, 1_000_000
TOLERANCE = 1e-14
_ENCODED = 'encoded into inputs such as "{0}=VALUE" or "{0} [days]"'
_KEYWORDS = (
    *("init", "bounds", "fix", "starts", "iterations", "weights", "sigma", "variables"),
    *("group", "shared", "encode", "inputs"),
)
_SETTINGS = (
    *("loss", "huber_delta", "quantile", "optimiser", "learning_rate"),
    *("seed", "device", "backend", "n_jobs"),
)


@torch.no_grad()
def tune(
    formula: Any,
    X: Any,
    y: Any = None,
    *,
    init: Mapping[str, float] | None = None,
    bounds: Mapping[str, Limits] | None = None,
    fix: Mapping[str, float | None] | Iterable[str] | None = None,
    group: Any = None,
    shared: Iterable[str] | None = None,
    starts: int | None = None,
    iterations: int = ITERATIONS,
    weights: Any = None,
    sigma: Any = None,
    variables: Sequence[str] | None = None,
    target: str | None = None,
    encode: Iterable[str] = (),
    inputs: Any = None,
    operators: Iterable[Operator] = (),
    **settings: Any,
) -> Tuned:
    """Fits the constants of `formula` so that it gives `y` from `X`, in float64.

    In text, each name that is not a column is a constant. Of a model or an `Expression`, the
    numbers are. `X` is (rows, variables), one column, a data frame or a mapping of columns.
    Text may be an equation whose left side is a function of the target, such as `log(y) = a + b*x`.

    With `group`, a column's name or a label for each row, each group has its own constants but for
    those named in `shared`. The text columns in `encode` become inputs such as `"colour=red"`.

    Differential equations, such as `x' = -k*x; y' = k*x`, are fitted with their starting values.
    `X` is then the times, and `y` the states that were measured; or `X` is what `read_series`
    gave. `inputs` drive the system, and `group` has a label for each row's trajectory.

    `starts` is 1 if every constant has a start in `init` and there are no groups, and else 1,000.
    `settings` are a search's loss, huber_delta, quantile, optimiser, learning_rate, seed, device,
    backend and n_jobs. The loss is the squared error unless it is given, or a model has its own.
    """
    system = GivenSystem.of(formula, tuple(operators))
    source = (
        Source.of(formula, tuple(operators), group is not None) if system is None else system.source
    )
    chosen = _settings(source, settings)
    init, bounds = _mapping(init, "init"), _mapping(bounds, "bounds")
    fixed = dict(fix) if isinstance(fix, Mapping) else dict.fromkeys(_names(fix))
    iterations = _count(iterations, "iterations", 0, MAX_ITERATIONS)
    starts = None if starts is None else _count(starts, "starts", 1, MAX_STARTS)
    record = chosen.model_dump(mode="json", include=set(_SETTINGS)) | {"iterations": iterations}
    effort = Effort(iterations, tolerance=TOLERANCE, learning_rate=chosen.learning_rate)
    if system is not None:
        from torchgp.tuning.systems import tune_system  # SciPy's part of it is slow to import

        for name in (
            n for n, v in (("shared", shared), ("target", target), ("encode", encode)) if v
        ):
            raise SettingsError(f"{name} has no meaning for differential equations")
        options = {"variables": variables, "groups": group, "weights": weights, "sigma": sigma}
        given: tuple[Any, Any, Any, Any] = (
            (X.t, X.X, X.inputs, X.options) if hasattr(X, "options") else (X, y, inputs, options)
        )
        with threads(1):
            return _warned(
                tune_system(system, *given, (init, bounds, fixed), (starts, effort), chosen, record)
            )
    if inputs is not None:
        raise SettingsError("inputs drive differential equations, and this formula is none")
    common = source.shared if shared is None else _names(shared)
    rows = read_rows(
        source, X, y, variables, target, group, _names(encode), {*init, *bounds, *fixed, *common}
    )
    wanted = plan(rows.named, init, bounds, fixed)
    _check_shared(common, wanted, group is not None)
    if starts is None:
        # One start seldom suits every group, unless it is only to be scored.
        checked = group is not None and chosen.optimiser != "none" and iterations != 0
        starts = STARTS if np.isnan(wanted.start).any() or checked else 1
    task = rows.task(weights, sigma, record | {"starts": starts})
    problem = task.problem

    with threads(chosen.n_jobs), rare_collections():
        if wanted.refit:
            held = _held(wanted, _surface(wanted, problem, chosen), {*init, *bounds})
            wanted = plan(rows.named, init, bounds, fixed | dict.fromkeys(held))
        is_shared = torch.tensor([group is None or name in common for name in wanted.free])
        count = int(is_shared.sum() + len(problem.groups) * (~is_shared).sum())
        if len(problem) < count:
            remedy = "fix some" + ", or share them" * (group is not None)
            raise DataError(f"{len(problem)} row(s) cannot determine {count} constants; {remedy}")
        optimiser = resolve_optimiser(chosen.optimiser)
        solver: Any = Solver(wanted, _surface(wanted, problem, chosen), optimiser, effort)
        if group is not None:
            surface = GroupSurface(solver.surface, problem.y[:, -1].long(), len(problem.groups))
            solver = GroupSolver(solver, surface, is_shared)
        found, learnt, kept = solver.solve(starts, record["seed"]), None, len(problem)
        if chosen.loss == AUTO and sigma is None:
            learnt = LearntNoise(solver, found, starts, record["seed"])
            solver, found, kept = learnt.solver, learnt.found, int((~learnt.gross).sum())
        assessed = (assess if group is None else assess_groups)(solver, found, task, kept)
        tuned = presented(wanted, assessed, task, learnt)
    earlier = formula._model().encoded if isinstance(formula, Fitted) else ()
    return _warned(replace(tuned, model=replace(tuned.model, encoded=(*earlier, *_names(encode)))))


def _warned(tuned: Tuned) -> Tuned:
    if not tuned.converged:
        warnings.warn(tuned.warnings[0], RuntimeWarning, stacklevel=4)
    return tuned


def formula_columns(
    formula: Any,
    columns: Sequence[str],
    *,
    constants: Iterable[str] = (),
    reserved: Mapping[str, str] | None = None,
    operators: Iterable[Operator] = (),
    encode: Sequence[str] = (),
) -> list[str]:
    """Those of `columns` that `tune` needs for `formula`, so that no other has to be read.

    `constants` are names known to be constants. `reserved` says of a column what else it is for.
    The columns in `encode` are text or dates, and the formula uses the inputs made of them.
    """
    source, made = Source.of(formula, tuple(operators)), list[str]()
    if encode and isinstance(source.formula, str):
        from torchgp.io.tables.encoding import source_of  # slow to import

        names = Expression.parse(source.formula, None, source.operators).variables
        made = [name for name in names if name not in columns and source_of(name, encode)]
    roles = {name: _ENCODED.format(name) for name in encode} | dict(reserved or {})
    used = source.columns([*columns, *made], set(constants), roles)
    return [name for name in used if name not in made]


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


def _names(given: Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _check_shared(shared: Sequence[str], wanted: Unknowns, has_groups: bool) -> None:
    if shared and not has_groups:
        raise SettingsError("shared: all rows share every constant, unless a group is given too")
    for name in shared:
        if name not in wanted.named.names:
            raise SettingsError(f"shared: {unknown('constant', str(name), wanted.named.names)}")


def _surface(wanted: Unknowns, problem: Regression, settings: Settings) -> LossSurface:
    """As in a search, the program stays on the host and the back end may be on a GPU."""
    program, slots = programs_of([wanted.form])
    loss = resolve_loss(settings.loss, problem.targets, settings.huber_delta, settings.quantile)
    low, high = (program.constants.new_tensor(each) for each in (wanted.low, wanted.high))
    bounds = (low, high) if (low > -math.inf).any() or (high < math.inf).any() else None
    device = device_for_search(settings.device, *problem.X.shape)
    backend = backend_for(settings.backend, device, program.vocabulary)
    data = weighted_rows(problem, loss).changed(y=problem.targets.contiguous())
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
