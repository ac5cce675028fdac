"""`torchgp simulate`: a system and a start in, CSV columns out."""

import math
import re
from typing import Any

import numpy as np

from torchgp import Model, SettingsError, SimulationError, System, read_series
from torchgp_cli.predict import write_columns
from torchgp_cli.tuning import by_name

LEAST_ROWS, MOST_ROWS = 100, 10_000_000


def simulate_model(
    model: Model,
    start: list[str],
    span: tuple[str | None, str | None, float | None],
    source: str | None,
    group: str | None,
    decimal: str | None,
    **solver: Any,
) -> None:
    system, fitted, inputs = model.require_system(), model.start(group), None
    pairs = [pair for each in start for pair in re.findall(r"([^=]+=[^,]*|.+),?", each)]
    values = dict(zip(system.states, fitted.state, strict=True))
    values |= by_name("--start", pairs, f"{system.states[0]}=1.5", float)
    ends = fitted.time, fitted.until
    if source is not None:
        inputs = _inputs(system, source, fitted.trajectory, group, decimal)
        ends = inputs[system.time].min(), inputs[system.time].max()
    first, last = (
        end if text is None else system.read(text) for text, end in zip(span[:2], ends, strict=True)
    )
    if not start and first != fitted.time:
        raise SettingsError(
            f"the fitted start is at {system.time} = {system.written(fitted.time)}; "
            "give --start for another time"
        )
    times, failure = _times(first, last, span[2]), None
    try:
        states = model.simulate(values, times, inputs, **solver)
    except SimulationError as error:
        states, failure = error.values[np.isfinite(error.values).all(1)], error
    clock = np.array([system.written(time, 12) for time in times[: len(states)].tolist()])
    write_columns([(system.time, clock), *zip(system.states, states.T, strict=True)])
    if failure is not None:
        raise failure


def _inputs(
    system: System, source: str, fitted: str, group: str | None, decimal: str | None
) -> dict[str, Any]:
    names = [name for name in system.inputs if name != system.time]
    if not names:
        raise SettingsError("--inputs: this system has none")
    options = {"remade": names, "decimal": decimal, "origin": system.origin}
    table = read_series(source, system.time, target=names, group=system.group_among, **options)  # type: ignore[arg-type]
    rows: Any = slice(None)
    if (labels := table.options["groups"]) is not None and (group or len(np.unique(labels)) > 1):
        rows = np.array([str(each).removesuffix(".0") == fitted for each in labels.tolist()])
        if not rows.any():
            raise SettingsError(f'--inputs: {source} has no row whose "{system.group}" is {fitted}')
    return {system.time: table.t[rows], **dict(zip(names, table.X[rows].T, strict=True))}


def _times(first: float, last: float, step: float | None) -> np.ndarray:
    """In round steps, and then the last."""
    if not 0 < (span := abs(last - first)) < math.inf:
        raise SettingsError("--until must be another time than the start's")
    if step is None:
        unit = 10 ** math.floor(math.log10(span / LEAST_ROWS))
        step = max(unit * k for k in (1, 2, 5) if k == 1 or unit * k * LEAST_ROWS <= span * 1.001)
    if not (0 < step < math.inf and span / step <= MOST_ROWS):
        raise SettingsError(f"--step must be above zero, and make {MOST_ROWS:,} rows at most")
    steps = np.arange(max(math.ceil(span / step - 1e-9), 1))
    return np.append(first + math.copysign(step, last - first) * steps, last)
