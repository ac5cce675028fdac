"""Charts of how a formula tells classes apart."""

import numpy as np
from numpy.typing import NDArray

from torchgp.export.plain import undefined_on
from torchgp.io.model import Model
from torchgp.report import panels
from torchgp.report.panels import INK, Panel, label, tooltip
from torchgp.report.rows import Rows, predictions, used_inputs

_GRID = 60  # points along each side of the plane
_BINS, _MAX_REGIONS = 20, 24
_MAX_COUNTED = 12  # classes, past which a cell is too small for its count


def class_panels(model: Model, rows: Rows) -> list[Panel]:
    names = [label(each, 20) for each in model.classes]
    probabilities, actual = predictions(model, rows.X, rows.groups), rows.y.argmax(1)
    defined = ~np.isnan(probabilities).any(1)
    probabilities, classes = probabilities[defined], actual[defined]
    note = undefined_on(len(rows) - len(classes), len(rows))
    found = [
        _confusion(names, classes, probabilities.argmax(1), note),
        _probabilities(names, classes, probabilities),
    ]
    inputs = used_inputs(model)
    # Each group has a boundary of its own, which one plane cannot show.
    if len(inputs) <= 2 <= len(model.variables) and model.group is None:
        # The formula ignores any other column that makes up the plane.
        plane = list(dict.fromkeys([*inputs, 0, 1]))[:2]
        found.insert(0, _boundary(model, rows, names, sorted(plane)))
    return found


def _confusion(names: list[str], actual: NDArray, predicted: NDArray, note: str) -> Panel:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (actual, predicted), 1)
    cells = {
        "type": "heatmap",
        "z": counts.tolist(),
        "zmin": 0,
        "colorscale": [[0, "#f4f6f9"], [1, "#86b3e4"]],
        "textfont": {"color": INK},
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "texttemplate": "%{z:,}" if len(names) <= _MAX_COUNTED else "",
        "hovertemplate": tooltip("actual: %{y}", "predicted: %{x}", "rows: %{z:,}"),
    }
    axis = panels.ticks(names) | {"showline": False}
    layout = panels.axes("predicted", "actual", xaxis=axis, yaxis=axis | {"autorange": "reversed"})
    return Panel("Confusion matrix", [cells], layout, note)


def _probabilities(names: list[str], actual: NDArray, probabilities: NDArray) -> Panel:
    """Of the second class where there are two, and else of each row's own."""
    is_binary = len(names) == 2
    given = probabilities[np.arange(len(actual)), 1 if is_binary else actual]
    edges = np.linspace(0, 1, _BINS + 1)
    bars = [
        {
            "type": "bar",
            "x": (edges[:-1] + edges[1:]) / 2,
            "y": np.histogram(given[actual == index], edges)[0],
            "name": name,
            "marker": {"color": panels.colour(index, 0.85)},
            "hovertemplate": tooltip(f"actual: {name}", "probability near %{x:.3f}: %{y:,} rows"),
        }
        for index, name in enumerate(names)
    ]
    title = f"probability of {names[1] if is_binary else 'the actual class'}"
    layout = panels.axes(title, "rows", xaxis={"range": [0, 1]})
    layout |= {"barmode": "stack", "bargap": 0.08, "showlegend": len(names) <= panels.COLOURS}
    return Panel("Probabilities", bars, layout)


def _boundary(model: Model, rows: Rows, names: list[str], plane: list[int]) -> Panel:
    x, y = rows.X[:, plane].T
    across, up = (label(model.variables[column]) for column in plane)
    steps = []
    for values in (x, y):
        margin = 0.04 * np.ptp(values) or 0.04 * abs(values[0]) or 1.0
        steps.append(np.linspace(values.min() - margin, values.max() + margin, _GRID))
    grid = np.repeat(rows.X[:1], _GRID**2, axis=0)
    grid[:, plane] = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2)
    scores = model.evaluate(grid).reshape(len(grid), -1)
    scores = np.c_[np.zeros(len(grid)), scores] if len(names) == 2 else scores
    winners = np.unique(scores[~np.isnan(scores).any(1)].argmax(1))
    planes = dict(zip(winners, scores.T[winners].reshape(-1, _GRID, _GRID), strict=True))
    data = [_region(steps, planes, index) for index in winners[:_MAX_REGIONS]]
    for index, name in enumerate(names):
        own = rows.y[:, index] == 1
        lines = (f"actual: {name}", f"{across}: %{{x:.6~g}}", f"{up}: %{{y:.6~g}}")
        cloud = panels.dots(x[own], y[own], index, len(rows), *lines)
        data.append(cloud | {"name": name, "showlegend": len(names) <= panels.COLOURS})
    x_axis, y_axis = ({"range": each[[0, -1]].tolist(), "showgrid": False} for each in steps)
    return Panel("Decision boundary", data, panels.axes(across, up, xaxis=x_axis, yaxis=y_axis))


@np.errstate(all="ignore")
def _region(steps: list[NDArray], planes: dict[int, NDArray], index: int) -> panels.Trace:
    """Where a class wins. A lead over its slope is a distance, whose contour is smooth."""
    distance = np.where(np.isnan(planes[index]), -1.0, _GRID)
    for rival in planes.keys() - {index}:
        lead = (planes[index] - planes[rival]).clip(-1e100, 1e100)
        slope = np.nan_to_num(np.hypot(*np.gradient(lead)), nan=1.0) + 1e-100
        distance = np.minimum(distance, np.nan_to_num(lead / slope, nan=-1.0))
    return {
        "type": "contour",
        "x": steps[0],
        "y": steps[1],
        "z": distance.clip(-_GRID).astype(np.float32),
        # Plotly shades the side that breaks the constraint.
        "contours": {"type": "constraint", "operation": "<", "value": 0},
        "fillcolor": panels.colour(index, 0.13),
        "line": {"color": INK, "width": 1},
        "hoverinfo": "skip",
        "showlegend": False,
    }
