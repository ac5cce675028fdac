"""Charts of how a formula fits one target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.export.plain import undefined_on
from torchgp.io.model import Model
from torchgp.language.bands import prediction_band
from torchgp.report import panels
from torchgp.report.panels import GREY, ORANGE, Panel, Trace, label
from torchgp.report.rows import Rows, predictions, used_inputs

_CURVE_POINTS = 250
_MAX_GROUPS = 16  # that get a colour and a curve; more are drawn as one cloud


@np.errstate(over="ignore")
def regression_panels(model: Model, rows: Rows, output: int = 0) -> list[Panel]:
    name = label(model.outputs[output])
    actual, predicted = rows.y[:, output], predictions(model, rows.X, rows.groups)[:, output]
    note = undefined_on(int(np.isnan(predicted).sum()), len(rows))
    ends = np.array([actual.min(), actual.max()])
    against = Panel(
        "Predicted against actual",
        [
            panels.line(ends, ends, GREY, dash="dash"),
            *_cloud(rows, actual, predicted, "actual", "predicted"),
        ],
        panels.axes(f"actual {name}", f"predicted {name}"),
        note,
    )
    residuals = Panel(
        "Residuals",
        _cloud(rows, predicted, actual - predicted, "predicted", "residual"),
        panels.axes(
            f"predicted {name}",
            "actual − predicted",  # noqa: RUF001
            yaxis={"zeroline": True, "zerolinecolor": GREY},
        ),
    )
    inputs = [0] if len(model.variables) == 1 else used_inputs(model, output)
    curves = [_curve(model, rows, output, *inputs)] if len(inputs) == 1 else []
    return [*curves, against, residuals]


def _parts(rows: Rows) -> dict[str | None, Any]:
    """Which rows belong to each group, where there are few enough to tell apart."""
    names = [] if rows.groups is None else list(dict.fromkeys(rows.groups.tolist()))
    if not 0 < len(names) <= _MAX_GROUPS:
        return {None: slice(None)}
    return {name: rows.groups == name for name in names}


def _cloud(rows: Rows, x: NDArray[Any], y: NDArray[Any], across: str, up: str) -> list[Trace]:
    lines = (f"{across}: %{{x:.6~g}}", f"{up}: %{{y:.6~g}}")
    traces = []
    for index, (group, part) in enumerate(_parts(rows).items()):
        heading = [] if group is None else [f"group {label(group)}"]
        trace = panels.dots(x[part], y[part], index, len(rows), *heading, *lines)
        traces.append(trace | ({} if group is None else {"name": label(group, 16)}))
    return traces


def _curve(model: Model, rows: Rows, output: int, column: int) -> Panel:
    """A formula of one variable, over the data."""
    across, up = label(model.variables[column]), label(model.outputs[output])
    x = rows.X[:, column]
    grid = np.repeat(rows.X[:1], _CURVE_POINTS, axis=0)
    grid[:, column] = steps = np.linspace(x.min(), x.max(), _CURVE_POINTS)
    data, note = _cloud(rows, x, rows.y[:, output], across, up), ""
    if model.result.best.uncertainty is not None:
        data.insert(0, panels.band(steps, *prediction_band(model.result.best, grid), 1, 0.3))
        note = "with a 95% band, if the formula is right"
    for index, group in enumerate(_parts(rows)):
        if group is not None:
            values = predictions(model, grid, np.full(len(grid), group))[:, output]
            data[index]["showlegend"] = True
            data.append(panels.line(steps, values, panels.colour(index)))
        elif rows.groups is None:
            data.append(panels.line(steps, predictions(model, grid)[:, output], ORANGE, width=2))
    # A pole between two rows must not flatten the data.
    shown = np.r_[rows.y[:, output], predictions(model, rows.X, rows.groups)[:, output]]
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = 0.08 * (high - low) or abs(high) or 1.0
    layout = panels.axes(across, up, yaxis={"range": [low - margin, high + margin]})
    return Panel("The formula over the data", data, layout, note)
