"""One chart as plain data in Plotly's schema, and the look that all charts share.

A page holds hundreds of charts, and Plotly's own classes take longer to check one than it takes
to compute it.
"""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Trace = dict[str, Any]

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9631e", "#98a2b0", "#1c2430"
_PALETTE = (BLUE, ORANGE, "#1b9e77", "#b5479b", "#c9a100", "#4cb0de", "#7a5195", "#8c5a3c")
COLOURS = len(_PALETTE)
_MAX_POINTS = 1000  # of a line
_MAX_LABEL = 40

_AXIS = {
    "automargin": True,
    "exponentformat": "power",
    "minexponent": 4,
    "gridcolor": "#edf0f4",
    "linecolor": "#c8cfd8",
    "showline": True,
    "zeroline": False,
    "title": {"standoff": 8},
}
TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#465060"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": "white"}},
        "legend": {"itemsizing": "constant", "traceorder": "normal"},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


@dataclass(frozen=True)
class Panel:
    title: str  # plain text; whatever is in `data` and `layout` has been through `label`
    data: list[Trace]
    layout: dict[str, Any]
    note: str = ""


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def label(text: object, length: int = _MAX_LABEL) -> str:
    """Text that Plotly shows as it is. It would read tags, `%{...}` and `$...$`."""
    plain = shortened(" ".join(str(text).splitlines()), length)
    return html.escape(plain, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def number(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def colour(index: int, opacity: float = 1) -> str:
    red, green, blue = bytes.fromhex(_PALETTE[index % COLOURS][1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axes(x: str, y: str, **more: dict[str, Any]) -> dict[str, Any]:
    """A layout with these titles; `more` adds to `xaxis` and `yaxis`."""
    titles = {"xaxis": x, "yaxis": y}
    return {key: {"title": {"text": text}} | more.get(key, {}) for key, text in titles.items()}


def ticks(names: Sequence[str]) -> dict[str, Any]:
    """Names at 0, 1, 2... As categories, Plotly would take some for numbers or dates."""
    return {"tickvals": list(range(len(names))), "ticktext": list(names), "showgrid": False}


def tooltip(*lines: str) -> str:
    return "<br>".join(lines) + "<extra></extra>"


def line(x: ArrayLike, y: ArrayLike, color: str, **style: Any) -> Trace:
    """A line with no tooltip and no entry in the legend."""
    quiet = {"hoverinfo": "skip", "showlegend": False}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, **quiet} | {
        "line": {"color": color, "width": 1.5} | style
    }


def band(
    x: NDArray[Any], low: NDArray[Any], high: NDArray[Any], index: int, opacity: float
) -> Trace:
    known = np.isfinite(low) & np.isfinite(high)
    x, low, high = x[known], low[known], high[known]
    outline = line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], colour(index), width=0)
    return outline | {"fill": "toself", "fillcolor": colour(index, opacity)}


def dots(x: ArrayLike, y: ArrayLike, index: int, crowd: int, *lines: str) -> Trace:
    """Rows of data, which are the fainter and smaller the more of them the chart has."""
    size, opacity = (7, 0.7) if crowd <= 300 else (4.5, 0.45)
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x,
        "y": y,
        "marker": {"color": colour(index, opacity), "size": size},
        "hovertemplate": tooltip(*lines),
        "showlegend": False,
    }


def thinned(count: int, most: int = _MAX_POINTS) -> NDArray[np.intp]:
    """Positions that stand for `count` points, denser at the start, where most happens."""
    if count <= most:
        return np.arange(count)
    spread = np.r_[np.linspace(1, count, most // 2), np.geomspace(1, count, most // 2)]
    return np.unique(spread.round().astype(np.intp) - 1)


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
        # Plotly's own ticks between the powers of ten are bare digits, which crowd each other.
        self.axis = {"type": "log", "tickformat": ".8~g"}
        if most - least > 2.5:
            self.axis = {"type": "log", "dtick": math.ceil((most - least) / 6)}
        elif most - least > 0.6:
            self.axis |= {"dtick": "D2", "minorloglabels": "complete"}

    def __call__(self, losses: ArrayLike) -> NDArray[np.float64]:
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
