"""Linear and logarithmic axes, and which of them suits a column."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from torchgp.display.plots import spans_decades
from torchgp.report.panels import GREY, axes
from torchgp.report.rows import Floats

Limits = tuple[float, float]  # of an axis, in the units of `Scale.position`

_LEAST_RATIO = 5  # of the largest value to the smallest; below it a log axis shows nothing new
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Scale:
    """A symlog axis is logarithmic on both sides of zero, and linear within `unit` of it."""

    kind: Literal["linear", "log", "symlog"] = "linear"
    unit: float = 0.0

    @classmethod
    def needed(cls, values: Floats, noise: ArrayLike = 0.0) -> "Scale":
        """A logarithmic one if a linear one would crowd the `values`."""
        if values.min() < 0 < values.max():  # values that pass through zero are often near it
            crowded = spans_decades(np.sqrt(abs(values)), np.sqrt(np.asarray(noise) / 3))
        else:
            crowded = spans_decades(values, noise)
        if not crowded:
            return LINEAR
        least = np.quantile(abs(values[values != 0]), 0.05)
        return LOG if values.min() > 0 else cls("symlog", 10.0 ** math.floor(math.log10(least)))

    @classmethod
    def possible(cls, values: Floats) -> "Scale":
        """A logarithmic one if the `values` allow it."""
        return LOG if 0 < values.min() < values.max() / _LEAST_RATIO else LINEAR

    @np.errstate(all="ignore")
    def position(self, values: ArrayLike) -> Floats:
        """Along the axis: equal steps are equal lengths. NaN for a value that has no place."""
        values = np.asarray(values, np.float64)
        if self.kind == "symlog":
            return np.arcsinh(5 * values / self.unit)
        return np.log10(np.where(values > 0, values, np.nan)) if self.kind == "log" else values

    @np.errstate(all="ignore")
    def value(self, positions: Floats) -> Floats:
        """The inverse of `position`."""
        if self.kind == "symlog":
            return np.sinh(positions) * self.unit / 5
        return 10**positions if self.kind == "log" else positions

    def __call__(self, values: ArrayLike) -> Floats:
        """What a chart is given for `values`. Plotly has no symlog axis of its own."""
        values = np.asarray(values, np.float64)
        return np.where(values > 0, values, np.nan) if self == LOG else self.position(values)

    def clipped(self, values: Floats, limits: Limits, beyond: float = 0.0) -> Floats:
        """`values`, no further outside the `limits` than `beyond` times their distance."""
        reach = beyond * (limits[1] - limits[0])
        return values.clip(*self.value(np.array([limits[0] - reach, limits[1] + reach])))

    def limits(self, *columns: ArrayLike) -> Limits:
        """Around all the values, with a margin."""
        positions = self.position(np.hstack(columns))
        known = positions[np.isfinite(positions)]
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        margin = 0.06 * (high - low) or 0.1 * abs(high) or 1.0
        return low - margin, high + margin

    def axis(self, limits: Limits) -> dict[str, Any]:
        """In Plotly's schema."""
        if self.kind != "symlog":
            return (_log_axis(*limits) if self == LOG else {"type": "linear"}) | {
                "range": list(limits)
            }
        first, last = np.log10([self.unit, abs(self.value(np.array(limits))).max()])
        step = math.ceil(max(last - first, 1) / (3 if limits[0] < -1 and limits[1] > 1 else 6))
        powers = range(round(first) + step - 1, min(math.ceil(last), 308) + 1, step)
        marks = {0.0: "0"} | {
            sign * 10.0**power: _MINUS * (sign < 0) + _power_of_ten(power)
            for sign in (-1, 1)
            for power in powers
        }
        ticks = {"tickvals": self.position(list(marks)).tolist(), "ticktext": list(marks.values())}
        return {"type": "linear", "range": list(limits)} | ticks


LINEAR, LOG = Scale(), Scale("log")


def _power_of_ten(power: int) -> str:
    return f"{10.0**power:g}" if abs(power) < 4 else "10" + str(power).translate(_SUPERSCRIPTS)


def _log_axis(least: float, most: float) -> dict[str, Any]:
    """Plotly's own ticks between the powers of ten are bare digits, which crowd each other."""
    if most - least > 2.5:
        return {"type": "log", "dtick": math.ceil((most - least) / 6)}
    between = {"dtick": "D2", "minorloglabels": "complete"} if most - least > 0.6 else {}
    return {"type": "log", "tickformat": ".8~g"} | between


class LossScale:
    """A log axis with a floor that stands for zero; a linear one where a loss is negative."""

    def __init__(self, losses: ArrayLike) -> None:
        values = np.asarray(losses, np.float64)
        values = values[np.isfinite(values)]
        self.is_log = bool((values > 0).any() and not (values < 0).any())
        self.floor: float | None = None
        self.axis: dict[str, Any] = {"type": "linear"}
        if not self.is_log:
            return
        least, most = np.log10([values[values > 0].min(), values.max()]).tolist()
        if (values == 0).any():
            least = max(math.floor(least - 1 - (most - least) / 8), -307)
            self.floor = 10.0**least
        self.axis = _log_axis(least, most)

    def __call__(self, losses: ArrayLike) -> Floats:
        """Where the losses are drawn."""
        values = np.asarray(losses, np.float64)
        values = np.where(np.isfinite(values), values, np.nan)
        return values if self.floor is None else np.where(values == 0, self.floor, values)

    def layout(self, x: str, y: str) -> dict[str, Any]:
        layout = axes(x, y, yaxis=self.axis)
        if self.floor is None:
            return layout
        rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
        rule |= {"y0": self.floor, "y1": self.floor, "line": {"color": GREY, "dash": "dot"}}
        words = {"text": "exactly 0", "textposition": "start", "yanchor": "bottom"}
        return layout | {"shapes": [rule | {"label": words}]}
