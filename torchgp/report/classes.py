"""Charts of how a formula tells classes apart."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from torchgp.export.plain import undefined_on
from torchgp.io.model import Model
from torchgp.report import panels
from torchgp.report.importance import importance_panel, importances
from torchgp.report.panels import INK, Panel, View, labels, title, tooltip
from torchgp.report.rows import Rows, predictions, used_inputs
from torchgp.report.scales import Scale
from torchgp.report.scores import described

_GRID = 60  # points along each side of the plane
_BINS, _MAX_REGIONS, _MAX_NAMED = 20, 24, 30
_MAX_COUNTED = 12  # classes, past which a cell is too small for its count


def class_views(model: Model, rows: Rows) -> Iterator[View]:
    """A classifier's formulas share one view."""
    found = _panels(model, rows.drawn)
    if len(model.variables) > 1:
        found.append(importance_panel(model, importances(model, rows.drawn)))
    yield View(model.target, described(model, rows)[0], {"linear": found})


def _panels(model: Model, rows: Rows) -> list[Panel]:
    names = labels(model.classes, 20)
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
            "marker": {"color": panels.colour(index, 0.85, len(names))},
            "hovertemplate": tooltip(f"actual: {name}", "probability near %{x:.3f}: %{y:,} rows"),
        }
        for index, name in enumerate(names)
    ]
    across = f"probability of {names[1] if is_binary else 'the actual class'}"
    layout = panels.axes(across, "rows", xaxis={"range": [0, 1]})
    layout |= {"barmode": "stack", "bargap": 0.08, "showlegend": len(names) <= _MAX_NAMED}
    return Panel("Probabilities", bars, layout)


def _boundary(model: Model, rows: Rows, names: list[str], plane: list[int]) -> Panel:
    x, y = rows.X[:, plane].T
    across, up = (title(model.variables[column]) for column in plane)
    scales = Scale.needed(x), Scale.needed(y)
    limits = [scale.limits(values) for scale, values in zip(scales, (x, y), strict=True)]
    steps = [s.value(np.linspace(*ends, _GRID)) for s, ends in zip(scales, limits, strict=True)]
    grid = np.repeat(rows.X[:1], _GRID**2, axis=0)
    grid[:, plane] = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2)
    scores = model.evaluate(grid).reshape(len(grid), -1)
    scores = np.c_[np.zeros(len(grid)), scores] if len(names) == 2 else scores
    winners = np.unique(scores[~np.isnan(scores).any(1)].argmax(1))
    planes = dict(zip(winners, scores.T[winners].reshape(-1, _GRID, _GRID), strict=True))
    places = [scale(each) for scale, each in zip(scales, steps, strict=True)]
    data = [_region(places, planes, index, len(names)) for index in winners[:_MAX_REGIONS]]
    lines = (f"{across}: %{{customdata[0]:.6~g}}", f"{up}: %{{customdata[1]:.6~g}}")
    for index, name in enumerate(names):
        own = rows.y[:, index] == 1
        spots = scales[0](x[own]), scales[1](y[own])
        cloud = panels.dots(*spots, index, len(names), len(rows), f"actual: {name}", *lines)
        cloud |= {"customdata": np.c_[x[own], y[own]]}
        data.append(panels.named(cloud, name) if len(names) <= _MAX_NAMED else cloud)
    x_axis, y_axis = (s.axis(e) | {"showgrid": False} for s, e in zip(scales, limits, strict=True))
    layout = panels.axes(across, up, xaxis=x_axis, yaxis=y_axis)
    return Panel("Decision boundary", data, layout)


@np.errstate(all="ignore")
def _region(
    steps: list[NDArray], planes: dict[int, NDArray], index: int, count: int
) -> panels.Trace:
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
        "fillcolor": panels.colour(index, 0.13, count),
        "line": {"color": INK, "width": 1},
        "hoverinfo": "skip",
        "showlegend": False,
    }
