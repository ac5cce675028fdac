"""One chart as plain data in Plotly's schema, and the look that all charts share.

The page, the Plotly figures and the figure for a paper all draw these. They are not Plotly's own
classes, which take longer to check a chart than it takes to compute it.
"""

import colorsys
import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.display.text import distinct, shortened
from torchgp.export.plain import printable

Trace = dict[str, Any]

BLUE, ORANGE, RED, GREY, INK = "#3577c2", "#d9631e", "#e02b3c", "#98a2b0", "#1c2430"
_PALETTE = (
    *(BLUE, ORANGE, "#1b9e77", "#c2479f", "#c9a100"),
    *("#4cb0de", "#8a63c9", "#9c6b4a", "#7f8894", "#7fae1b"),
)
COLOURS = len(_PALETTE)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star")
#: What stands for each colour on a dark page. The others suit both.
DARK = {
    **{"white": "#1b212b", INK: "#e3e8ef", "#465060": "#b4bdca", "#edf0f4": "#2a323f"},
    **{"#c8cfd8": "#465163", "#f4f6f9": "#232b37", "#86b3e4": "#2f65a3", "#ffffff": "#1b212b"},
    **{"#e8ecf1": "#333c4a", "#d3e4f8": "#234468", "#fde6d3": "#5c3a20"},
}
_MAX_POINTS = 1000  # of a line
_MAX_LABEL, _TITLE_WIDTH = 40, 32

_AXIS = {
    "automargin": True,
    "exponentformat": "power",
    "minexponent": 4,
    "gridcolor": "#edf0f4",
    "linecolor": "#c8cfd8",
    "showline": True,
    "zeroline": False,
    "title": {"standoff": 8, "font": {"size": 12}},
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
    wide: bool = False  # it has a row of the page to itself
    in_paper: bool = True
    under: bool = False  # a paper's figure has it under the panel before, on the same x axis


@dataclass(frozen=True)
class View:
    """How a formula fits one target."""

    target: str
    scores: str  # on the rows at hand
    panels: dict[str, list[Panel]]  # for "log" and "linear" axes, or one of them; the best first

    def on(self, axes: str) -> list[Panel]:
        """The panels on those `axes`, if it has them, and else on the best."""
        return self.panels.get(axes) or next(iter(self.panels.values()))


def label(text: object, length: int = _MAX_LABEL) -> str:
    """Text that Plotly shows as it is. It would read tags, `%{...}` and `$...$`."""
    plain = shortened(printable(" ".join(str(text).split())), length)
    return html.escape(plain, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def labels(names: Sequence[object], length: int = _MAX_LABEL) -> list[str]:
    """A short `label` for each name, such that they still differ."""
    return [label(each, 10 * len(each) + 1) for each in distinct(list(map(str, names)), length)]


def title(text: str, width: int = _TITLE_WIDTH) -> str:
    """The `label` of an axis, on as many lines as it needs. One may end at an underscore."""
    [text] = distinct([printable(" ".join(text.split()))], 4 * width)
    spaced = text.replace("_", "_\f")  # a form feed, which is no printable text, marks the place
    lines = textwrap.wrap(spaced, width, replace_whitespace=False)
    return "<br>".join(label(line.replace("\f", ""), width) for line in lines)


def number(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def colour(index: int, opacity: float = 1, count: int = COLOURS) -> str:
    """One of `count` different colours."""
    red, green, blue = bytes.fromhex(_PALETTE[index % COLOURS][1:])
    if count > COLOURS:
        shares = colorsys.hls_to_rgb(0.6 + index / count, (0.38, 0.62, 0.5)[index % 3], 0.62)
        red, green, blue = (round(255 * each) for each in shares)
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


def band(x: NDArray[Any], low: NDArray[Any], high: NDArray[Any], color: str) -> Trace:
    known = np.isfinite(low) & np.isfinite(high)
    x, low, high = x[known], low[known], high[known]
    outline = line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], color, width=0)
    return outline | {"fill": "toself", "fillcolor": color}


def dots(x: ArrayLike, y: ArrayLike, index: int, count: int, crowd: int, *lines: str) -> Trace:
    """One of `count` sets of rows. They are fainter and smaller, the more rows the chart has."""
    size, opacity = (7, 0.8) if crowd <= 300 else (4.5, 0.45) if crowd <= 3000 else (2.5, 0.3)
    marker = {"color": colour(index, opacity, count), "symbol": SYMBOLS[index % len(SYMBOLS)]}
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x,
        "y": y,
        "marker": marker | {"size": size},
        "hovertemplate": tooltip(*lines),
        "showlegend": False,
    }


def named(trace: Trace, name: str) -> Trace:
    """With an entry in the legend. `name` has been through `label`."""
    return trace | {"name": name, "showlegend": True}


def thinned(count: int, most: int = _MAX_POINTS) -> NDArray[np.intp]:
    """Positions that stand for `count` points, denser at the start, where most happens."""
    if count <= most:
        return np.arange(count)
    spread = np.r_[np.linspace(1, count, most // 2), np.geomspace(1, count, most // 2)]
    return np.unique(spread.round().astype(np.intp) - 1)
