"""Charts of how a formula fits one target."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from torchgp.errors import SettingsError
from torchgp.export.plain import counted, undefined_on
from torchgp.io.model import Model
from torchgp.language.noise import Noise
from torchgp.report import panels
from torchgp.report.curves import traced
from torchgp.report.importance import importance_panel, importances
from torchgp.report.panels import GREY, ORANGE, RED, Panel, Trace, View, labels, named, title
from torchgp.report.rows import Floats, Rows, predictions, used_inputs
from torchgp.report.scales import LINEAR, LOG, Limits, Scale
from torchgp.report.scores import described

_MAX_GROUPS = 30  # that get a colour; of more, so many get a curve
_FEW_GROUPS = 4  # whose legend fits above a small chart
_MAX_INPUTS = 5  # that get a curve
_MAX_HEADING = 24  # characters of a name; the axis has all of it
_WIDE_RATIO = 2.0  # of data to prediction, past which per cent would be lopsided


class _Axis(NamedTuple):
    """The rows along one direction of a chart."""

    name: str
    values: Floats  # (rows,)
    scale: Scale
    limits: Limits


def regression_views(model: Model, rows: Rows) -> Iterator[View]:
    """One for each target."""
    known = () if model.result.best.transform else model.noise_  # or it is the left side's
    drawn, noises = rows.drawn, known or [None] * len(model.outputs)
    predicted, kept = predictions(model, drawn.X, drawn.groups), ~drawn.set_aside
    for output, (scores, noise) in enumerate(zip(described(model, rows), noises, strict=True)):
        floor = noise.scale if noise and noise.kind == "constant" else 0.0
        floors = floor if drawn.sigma is None else drawn.sigma[kept]
        y, inputs = drawn.y[kept, output], used_inputs(model, output)
        up, ranking = Scale.needed(y, floors), []
        if len(model.variables) > 1:
            shares = importances(model, drawn, output, up)
            ranking = [importance_panel(model, shares, output)]
            inputs.sort(key=lambda column: -shares[model.variables[column]])
        inputs = inputs[:_MAX_INPUTS] if ranking else [0]

        linear, order = [LINEAR] * (1 + len(inputs)), ["log", "linear"]
        if (log := [up, *(Scale.needed(drawn.X[:, column]) for column in inputs)]) == linear:
            log = list(map(Scale.possible, [y, *drawn.X.T[inputs]]))
            order = ["linear"] + ["log"] * (log != linear)
        by_axes = {}
        for name in order:
            up, *across = log if name == "log" else linear
            fit = _Fit(model, drawn, output, predicted[:, output], noise, up)
            by_axes[name] = fit.panels(dict(zip(inputs, across, strict=True))) + ranking
        yield View(model.outputs[output], scores, by_axes)


@dataclass(frozen=True)
class _Fit:
    model: Model
    rows: Rows
    output: int
    predicted: Floats  # (rows,)
    noise: Noise | None
    up: Scale  # the target's

    @property
    def actual(self) -> Floats:
        return self.rows.y[:, self.output]

    @property
    def target(self) -> str:
        return self.model.outputs[self.output]

    @np.errstate(all="ignore")
    def panels(self, inputs: dict[int, Scale]) -> list[Panel]:
        """The data and its residuals against the only input, or else against the predictions."""
        rows, predicted, up = self.rows, self.predicted, self.up
        columns = {
            column: _Axis(self.model.variables[column], x, scale, scale.limits(x))
            for (column, scale), x in zip(inputs.items(), rows.X.T[list(inputs)], strict=True)
        }
        along = _Axis(f"predicted {self.target}", predicted, up, up.limits(predicted))
        curves = [self._curve(column, x, len(columns) == 1) for column, x in columns.items()]
        against = self._against(along)
        if len(curves) == 1:
            found = [*curves, self._residuals(*columns.values()), replace(against, in_paper=False)]
        else:
            found = [against, self._residuals(along), *curves]
        # The groups are named once, and so is the band.
        first, *others = found
        own = curves[:1] * (len(rows.by_group) == 1)
        for panel in others:
            panel.layout["showlegend"] = any(panel is each for each in own)
        return [replace(first, wide=_FEW_GROUPS < len(rows.by_group) <= _MAX_GROUPS), *others]

    def _against(self, x: _Axis) -> Panel:
        y = self._target_axis(f"actual {self.target}", self.actual, self.rows.sigma, x.values)
        ends = self.up(self.up.value(np.array(x.limits)))
        diagonal = panels.line(ends, ends, GREY, dash="dash")
        notes = [undefined_on(int(np.isnan(x.values).sum()), len(self.rows))]
        if self.up == LOG and (count := int((x.values <= 0).sum())):
            notes.append(f"{counted(count, 'prediction')} at or below 0 not shown")
        data = [diagonal, *self._dots(x, y, self.rows.sigma)]
        return _panel("Actual against predicted", data, x, y, *notes)

    def _residuals(self, x: _Axis) -> Panel:
        """In the units in which the noise is likeliest to be of one size."""
        errors, kept, noise = self.actual - self.predicted, ~self.rows.set_aside, self.noise
        ratios, scale, spread = self.actual / self.predicted, LINEAR, 0.0
        share = noise.scale if noise and noise.power == 1 and not noise.has_floor else 0.0
        if self.rows.sigma is not None:
            name, errors, spread = (
                "residual / \N{GREEK SMALL LETTER SIGMA}",
                errors / self.rows.sigma,
                1.0,
            )
        elif self.up == LINEAR:
            name, spread = "residual", noise.scale if noise and noise.power == 0 else 0.0
        elif (
            not (ratios <= 0)[kept].any()
            and (abs(np.log(ratios)) > np.log(_WIDE_RATIO))[kept].any()
        ):
            name, errors, scale, spread = "actual / predicted", ratios, LOG, share / np.log(10)
        else:
            errors = 100 * errors / np.maximum(abs(self.predicted), self.up.unit)
            name, spread = "residual (%)", 100 * share
        spread *= self.rows.sigma is not None or self.rows.weights is None
        reach = np.r_[scale.position(errors[kept]), 2 * spread]
        y = _Axis(name, errors, scale, scale.limits(scale.value(np.r_[reach, -reach])))
        ends = x.scale(x.scale.value(np.array(x.limits)))
        rules = [
            panels.line(ends, scale.value(np.full(2, level)), GREY, width=1, dash=dash)
            for level, dash in {-2 * spread: "dot", 2 * spread: "dot", 0.0: "solid"}.items()
        ]
        note = "dotted: twice the noise" * bool(spread)
        return replace(_panel("Residuals", rules + self._dots(x, y), x, y, note), under=True)

    def _curve(self, column: int, x: _Axis, alone: bool) -> Panel:
        """The formula along one input, with any others held at their medians."""
        rows, actual, sigma, notes = self.rows, self.actual, self.rows.sigma, []
        there = self.predicted
        if alone:
            notes.append(undefined_on(int(np.isnan(self.predicted).sum()), len(rows)))
        else:  # each row keeps its residual, and moves with the formula to the medians
            held = np.where(np.arange(rows.X.shape[1]) == column, rows.X, rows.medians)
            there = predictions(self.model, held, rows.groups)[:, self.output]
            if self.up == LINEAR:
                actual = actual + (there - self.predicted)
            else:
                factors = there / self.predicted
                actual, sigma = actual * factors, None if sigma is None else sigma * abs(factors)
            notes.append("data moved to the other inputs' medians")
        y = self._target_axis(self.target, actual, sigma, there)
        count, bands, lines = len(rows.by_group), list[Trace](), list[Trace]()
        for index, (group, places) in enumerate(islice(rows.by_group.items(), _MAX_GROUPS)):
            own = x.values[places]
            inputs = own if np.ptp(own) and count <= _MAX_GROUPS else x.values
            band, line = self._traces(group, rows.medians[places[0]], column, inputs, x, y, index)
            bands, lines = bands + band, lines + line
        if count > _MAX_GROUPS:
            notes.append(f"curves of the first {_MAX_GROUPS} of {count:,} groups")
        dots = self._dots(x, y, sigma)
        if count == 1:
            dots[0], lines[0] = named(dots[0], "data"), named(lines[0], "formula")
        bands[:1] = [named(each, "95&#37; band") for each in bands[:1]]
        name = x.name if len(x.name) < _MAX_HEADING else "one input"
        heading = "The formula over the data" if alone else f"Along {name}"
        return _panel(heading, [*bands, *dots, *lines], x, y, *notes)

    def _traces(
        self,
        group: str | None,
        row: Floats,
        column: int,
        inputs: Floats,
        x: _Axis,
        y: _Axis,
        index: int,
    ) -> tuple[list[Trace], list[Trace]]:
        """One group's band, if it has one, and its curve: over `inputs`, and else as in `row`."""
        model = self.model if group is None else self.model.for_group(group)
        count = len(self.rows.by_group)

        def table(steps: Floats) -> Floats:
            return np.where(np.arange(len(row)) == column, steps[:, None], row)

        def formula(steps: Floats) -> Floats:
            return predictions(model, table(steps))[:, self.output]

        steps, values = traced(formula, inputs, x.scale, y.scale, y.limits)
        place = x.scale(steps)
        if 1 < count <= _MAX_GROUPS:
            color, fill = (panels.colour(index, opacity, count) for opacity in (1, 0.16))
        else:
            color, fill = ORANGE if count == 1 else panels.colour(1, 0.5), panels.colour(1, 0.25)
        together = {} if group is None else {"legendgroup": str(index)}
        line = panels.line(place, y.scale(values), color, width=2 if count == 1 else 1.4)
        bands = []
        if count <= panels.COLOURS:
            with suppress(SettingsError):  # it has no standard errors
                ends = np.reshape(model.prediction_band(table(steps)), (2, len(steps), -1))
                low, high = y.scale(y.scale.clipped(ends[..., self.output], y.limits, 1))
                bands.append(panels.band(place, low, high, fill))
        return bands, [line | together]

    def _target_axis(
        self, name: str, values: Floats, sigma: Floats | None, predicted: Floats
    ) -> _Axis:
        """With room for the error bars, and for predictions that would not flatten the data."""
        reach = [values] if sigma is None else [values, values - sigma, values + sigma]
        reach = [each[~self.rows.set_aside] for each in reach]
        near = self.up.clipped(predicted, self.up.limits(*reach), 1)
        return _Axis(name, values, self.up, self.up.limits(*reach, near[predicted == near]))

    def _dots(self, x: _Axis, y: _Axis, sigma: Floats | None = None) -> list[Trace]:
        """Each group's rows, and then those set aside, which stop at the chart's edge."""
        rows, traces = self.rows, []
        parts = rows.by_group if len(rows.by_group) <= _MAX_GROUPS else {None: np.arange(len(rows))}
        names, numbers = labels(list(parts), 20), rows.numbers

        def dots(places: np.ndarray, heights: Floats, index: int, *heading: str) -> Trace:
            # Where a chart is given the values themselves, the page need not hold them twice.
            exact = heights is y.values and "symlog" not in (x.scale.kind, y.scale.kind)
            held = [np.zeros(len(places)) if numbers is None else numbers[places] + 1.0]
            held += [] if exact else [x.values[places], y.values[places]]
            keys = ("x", "y") if exact else ("customdata[1]", "customdata[2]")
            lines = [*heading, *["row %{customdata[0]}"] * (numbers is not None)]
            lines += [f"{title(a.name)}: %{{{k}:.6~g}}" for a, k in zip((x, y), keys, strict=True)]
            spots = x.scale(x.values[places]), y.scale(heights[places])
            trace = panels.dots(*spots, index, len(parts), len(rows), *lines)
            return trace | {"customdata": np.column_stack(held)}

        for index, (group, places) in enumerate(parts.items()):
            places = places[~rows.set_aside[places]]
            trace = dots(places, y.values, index, *[names[index]] * (group is not None))
            if group is not None:
                trace = named(trace, names[index]) | {"legendgroup": str(index)}
            if sigma is not None:
                trace["error_y"] = _error_bars(y, places, sigma, trace["marker"]["color"])
            traces.append(trace)
        inside = y.scale.clipped(y.values, y.limits, -0.03)
        symbols = {"x": np.equal, "triangle-up-open": np.less, "triangle-down-open": np.greater}
        for symbol, holds in symbols.items():
            if len(places := np.flatnonzero(holds(inside, y.values) & rows.set_aside)):
                trace = dots(places, inside, 0, "set aside")
                trace["marker"] = {"symbol": symbol, "color": RED, "size": 9}
                traces.append(named(trace, "set aside") if len(traces) == len(parts) else trace)
        return traces


def _error_bars(y: _Axis, places: np.ndarray, sigma: Floats, color: str) -> Trace:
    values, sigma = y.values[places], sigma[places]
    low, high = (y.scale(y.scale.clipped(values + each, y.limits, 1)) for each in (-sigma, sigma))
    lengths = {"array": abs(high - y.scale(values)), "arrayminus": abs(y.scale(values) - low)}
    return lengths | {"symmetric": False, "color": color, "thickness": 1, "width": 0}


def _panel(heading: str, data: list[Trace], x: _Axis, y: _Axis, *notes: str) -> Panel:
    across, up = (axis.scale.axis(axis.limits) for axis in (x, y))
    layout = panels.axes(title(x.name), title(y.name), xaxis=across, yaxis=up)
    return Panel(heading, data, layout, "; ".join(filter(None, notes)))
