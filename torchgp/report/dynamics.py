"""Charts of differential equations: their solution over the data, and a phase portrait."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from torchgp.io.model import Model
from torchgp.report import panels
from torchgp.report.panels import GREY, ORANGE, RED, Panel, Trace, View, labels, named, title
from torchgp.report.rows import Floats, Rows
from torchgp.report.scales import LINEAR, Scale
from torchgp.report.scores import described
from torchgp.report.solutions import MAX_TRAJECTORIES, Curve, solution

_MAX_PORTRAITS, _ARROWS = 3, 13  # the second along each axis


def dynamics_views(model: Model, rows: Rows) -> Iterator[View]:
    """One for each quantity. The first has the portraits too."""
    system, (predicted, curves, note) = model.require_system(), solution(model, rows)
    clock = system.time if system.origin is None else f"days since {system.written(0)}"
    portraits = list(_portraits(model, rows, curves))
    for place, (name, scores) in enumerate(
        zip(system.quantities, described(model, rows), strict=True)
    ):
        times, y = rows.X[:, 0], rows.y[:, place]
        known = y[~np.isnan(y) & ~rows.set_aside]
        shown = known if len(known) else np.hstack([0, *(c.states[:, place] for c in curves)])
        lines = [(c.trajectory, c.times, c.states[:, place]) for c in curves]
        scales = {"linear": LINEAR, "log": Scale.possible(shown)}
        by_axes = {}
        for axes, up in scales.items() if scales["log"] != LINEAR else [("linear", LINEAR)]:
            over = _chart("The solution over the data", rows, (clock, times), (name, y), lines, up)
            found = [replace(over, note=note)]
            if len(known):
                errors = ("residual", y - predicted[:, place])
                zero = panels.line([times.min(), times.max()], [0, 0], GREY, width=1)
                under = _chart("Residuals", rows, (clock, times), errors, [], LINEAR, [zero])
                found.append(
                    replace(under, under=True, layout=under.layout | {"showlegend": False})
                )
            by_axes[axes] = found + portraits * (place == 0)
        yield View(name, scores if len(known) else "not measured", by_axes)


def _portraits(model: Model, rows: Rows, curves: list[Curve]) -> Iterator[Panel]:
    """Each state against another; or a single state's slope against it."""
    system = model.require_system()
    states, nothing = system.states, np.full(len(rows), np.nan)
    if len(states) == 1 and not system.inputs:
        x = np.linspace(*LINEAR.limits(rows.y[:, 0]), 200)
        zero, line = (
            panels.line(x[[0, -1]], [0, 0], GREY, width=1),
            (None, x, model.evaluate(x[:, None])),
        )
        chart = _chart(
            "Phase portrait",
            rows,
            (states[0], nothing),
            (system.outputs[0], nothing),
            [line],
            LINEAR,
            [zero],
        )
        yield replace(chart, note="the state rests where the curve meets zero")
    measured = [*rows.y.T, *[nothing] * len(states)]
    for a, b in islice(combinations(range(len(states)), 2), _MAX_PORTRAITS * bool(curves)):
        lines = [(c.trajectory, c.states[:, a], c.states[:, b]) for c in curves]
        chart = _chart(
            "Phase portrait",
            rows,
            (states[a], measured[a]),
            (states[b], measured[b]),
            lines,
            LINEAR,
        )
        if len(states) == 2 and not system.inputs:
            arrows = _arrows(model, *(chart.layout[f"{key}axis"]["range"] for key in "xy"))
            chart = replace(chart, data=[arrows, *chart.data])
        yield replace(chart, layout=chart.layout | {"showlegend": False})


@np.errstate(all="ignore")
def _arrows(model: Model, across: list[float], up: list[float]) -> Trace:
    """The direction of the motion, on a grid. They are drawn in shares of the axes."""
    shares = (np.arange(_ARROWS) + 0.5) / _ARROWS
    grid = (shares[:, None] + 1j * shares).ravel()
    low, span = np.array([across[0], up[0]]), np.array([np.ptp(across), np.ptp(up)])
    points = low + span * np.column_stack([grid.real, grid.imag])
    given = model.evaluate(points).reshape(len(points), -1)
    sources = model.require_system().sources
    x, y = (given[:, each] if each >= 0 else points[:, -1 - each] for each in sources)
    direction = x / span[0] + 1j * y / span[1]
    outline = np.array([-1, 1, 0.35 + 0.35j, 1, 0.35 - 0.35j, complex(np.nan, np.nan)])
    path = (
        grid[:, None] + 0.28 / _ARROWS * (direction / abs(direction))[:, None] * outline
    ).ravel()
    return panels.line(low[0] + span[0] * path.real, low[1] + span[1] * path.imag, GREY, width=0.7)


def _chart(
    heading: str,
    rows: Rows,
    across: tuple[str, Floats],
    up: tuple[str, Floats],
    lines: list[tuple[str | None, Floats, Floats]],
    scale: Scale,
    beneath: list[Trace] | None = None,
) -> Panel:
    """The rows as dots and each trajectory's `lines`, in its colour."""
    (x_name, x), (y_name, y), data = across, up, list(beneath or ())
    groups = dict(islice(rows.by_group.items(), MAX_TRAJECTORIES))
    known, names = ~np.isnan(x + y), labels(list(groups), 20)
    kept = known & ~rows.set_aside

    def limits(scale: Scale, values: Floats, drawn: list[Floats]) -> tuple[float, float]:
        """Room for the lines, unless they would flatten the data."""
        own, solved = values[kept if kept.any() else ~np.isnan(values)], np.hstack([[], *drawn])
        near = scale.clipped(solved, scale.limits(own), 0.5) if len(own) else solved
        return scale.limits(own, near)

    wide, high = (
        limits(LINEAR, x, [each[1] for each in lines]),
        limits(scale, y, [each[2] for each in lines]),
    )
    tips = f"{title(x_name)}: %{{x:.8~g}}", f"{title(y_name)}: %{{y:.6~g}}"
    for index, (group, places) in enumerate(groups.items()):
        places = places[kept[places]][:: len(rows) // rows.most + 1]
        dots = panels.dots(x[places], scale(y[places]), index, len(groups), len(rows), *tips)
        if rows.sigma is not None and lines and heading != "Phase portrait":
            bars = {"array": rows.sigma[places], "arrayminus": rows.sigma[places], "width": 0}
            dots["error_y"] = bars | {"color": dots["marker"]["color"], "thickness": 1}
        data += [named(dots, "data" if group is None else names[index])] * bool(len(places))
    for place, (group, xs, ys) in enumerate(lines):
        own = group in groups and len(groups) > 1
        colour = panels.colour(list(groups).index(group), 1, len(groups)) if own else ORANGE
        line = panels.line(LINEAR.clipped(xs, wide, 5), scale(scale.clipped(ys, high, 5)), colour)
        data.append(named(line, "solution") if place == 0 and not own and kept.any() else line)
    if (aside := known & rows.set_aside).any():
        dots = panels.dots(
            x[aside], scale(scale.clipped(y[aside], high, -0.03)), 0, 1, 1, "set aside"
        )
        data.append(named(dots | {"marker": {"symbol": "x", "color": RED, "size": 9}}, "set aside"))
    layout = panels.axes(
        title(x_name), title(y_name), xaxis=LINEAR.axis(wide), yaxis=scale.axis(high)
    )
    return Panel(heading, data, layout)
