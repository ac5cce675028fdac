"""A figure for a paper: the panels of a fit, drawn by Matplotlib."""

import html
import io
import math
import string
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from torchgp.errors import SettingsError
from torchgp.io.model import Model
from torchgp.report.fit import check_axes, views_of
from torchgp.report.panels import Panel, Trace, title
from torchgp.report.rows import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".pdf", ".svg", ".png")
_MAX_ROWS, _MAX_VECTOR_ROWS, _MAX_PANELS = 20_000, 3000, 26
_COLUMN, _PAGE = 3.4, 7.0  # inches: a journal's two usual widths
_POINTS = 0.55  # to a pixel of the page's charts
_MAX_INSIDE = 4  # entries of a legend that stands within its panel
_STYLE: Any = {
    **{"font.size": 8, "axes.titlesize": 7, "legend.fontsize": 7, "text.usetex": False},
    **{"xtick.labelsize": 7, "ytick.labelsize": 7, "axes.linewidth": 0.6, "legend.frameon": False},
    **{f"{axis}tick.direction": "in" for axis in "xy"},
    **{"xtick.top": True, "ytick.right": True, "axes.formatter.use_mathtext": True},
    **{"axes.formatter.limits": (-4, 5), "axes.formatter.min_exponent": 3},
    # Text stays text, as publishers ask, and the same fit gives the same file.
    **{"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "torchgp"},
}
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "cross": "P", "star": "*", "x": "X"}
_MARKERS |= {"triangle-up": "^", "triangle-down": "v"}
_DASHES = {"solid": "-", "dash": "--", "dot": ":"}


@np.errstate(over="ignore")  # Matplotlib tries ticks beyond a log axis's ends
def drawn_for_paper(model: Model, rows: Rows, target: str | None, axes: str) -> "Figure":
    """One column of a journal wide, or a whole page if it has several panels."""
    if find_spec("matplotlib") is None:
        raise SettingsError('a figure for a paper needs Matplotlib: pip install "torchgp[figures]"')
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = replace(rows, most=_MAX_ROWS)
    views = views_of(model, rows, target)
    check_axes(axes, views)
    stacks: list[list[Panel]] = []
    for panel in (panel for view in views for panel in view.on(axes) if panel.in_paper):
        stacks += [] if panel.under else [[]]
        stacks[-1].append(panel)
    if len(views) > 1:  # the first stack of each target has the residuals
        stacks = [stack for stack in stacks if len(stack) > 1] or stacks
    if len(stacks) > _MAX_PANELS:
        raise SettingsError(f"a figure has {_MAX_PANELS} panels at most; choose one target")
    columns = 2 if len(stacks) == 4 else min(len(stacks), 3)
    width = _COLUMN if columns == 1 else _PAGE
    height = math.ceil(len(stacks) / columns) * (2.5 if columns == 3 else 3.1)
    with rc_context(_STYLE):
        figure = Figure((width, height), dpi=150, layout="constrained")
        grid = figure.add_gridspec(math.ceil(len(stacks) / columns), columns)
        entries: dict[str, Any] = {}
        for place, stack in enumerate(stacks):
            inner = grid[place].subgridspec(
                len(stack), 1, hspace=0, height_ratios=[3, 1][: len(stack)]
            )
            frames = inner.subplots(sharex=True, squeeze=False)[:, 0]
            for frame, panel in zip(frames, stack, strict=True):
                entries = _draw(frame, panel) | entries
                frame.label_outer()
            figure.align_ylabels(frames)
            letter = f"({string.ascii_lowercase[place]})" * (len(stacks) > 1)
            frames[0].set_title(letter, loc="left", fontweight="bold", fontsize=9)
            frames[0].set_title(
                _text(title(stack[0].note, 28 if columns == 3 else 44)),
                loc="right",
                color="0.3",
                fontsize=6,
            )
        _legend(figure, entries, len(stacks) == 1)
        if len(rows.drawn) < rows.total:
            sampled = f"a sample of {len(rows.drawn):,} of {rows.total:,} rows"
            figure.suptitle(sampled, fontsize=6, color="0.3")
        figure.draw_without_rendering()  # which makes the ticks while the style holds
        if sum(map(_thin_ticks, figure.axes)):
            figure.draw_without_rendering()
    return figure


@np.errstate(over="ignore")
def figure_file(figure: "Figure", suffix: str) -> bytes:
    """The contents of a file of one of the `FORMATS`."""
    from matplotlib import rc_context

    dates = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
    with rc_context(_STYLE):
        figure.savefig(file := io.BytesIO(), format=suffix[1:], dpi=400, metadata=dates.get(suffix))
    return file.getvalue()


def _thin_ticks(frame: "Axes") -> bool:
    """Leaves room for long numbers, such as years. Says whether the x axis needed that."""
    from matplotlib import ticker

    labels = frame.get_xticklabels()
    if not labels or not isinstance(frame.xaxis.get_major_locator(), ticker.AutoLocator):
        return False
    fitting = int(frame.bbox.width / (1.3 * max(each.get_window_extent().width for each in labels)))
    if crowded := len(labels) - 2 > fitting:  # the outer two are beyond the ends
        frame.locator_params("x", nbins=max(fitting, 2), steps=[1, 2, 5, 10])
    return crowded


def _legend(figure: "Figure", entries: dict[str, Any], one_panel: bool) -> None:
    handles, names = list(entries.values()), list(entries)
    if one_panel and 0 < len(names) <= _MAX_INSIDE:
        figure.axes[0].legend(handles, names, loc="best")
    elif names:
        width, height = figure.get_size_inches()
        columns = max(int(width / (0.42 + 0.058 * max(map(len, names)))), 1)
        spacing = {"columnspacing": 1, "handletextpad": 0.4, "handlelength": 1.5}
        figure.legend(handles, names, loc="outside lower center", ncols=columns, **spacing)
        figure.set_size_inches(width, height + 0.15 * math.ceil(len(names) / columns))


def _draw(frame: "Axes", panel: Panel) -> dict[str, Any]:
    """Gives the entries for a legend."""
    entries, stacked = {}, 0
    for trace in panel.data:
        handle = None
        if trace["type"] == "scatter":
            handle = _scatter(frame, trace)
        elif trace["type"] == "bar":
            style = {"bottom": stacked, "color": _colour(trace["marker"]["color"])}
            handle = frame.bar(trace["x"], trace["y"], 0.92 * np.diff(trace["x"]).min(), **style)
            stacked = stacked + trace["y"]
        elif trace["type"] == "heatmap":
            counts = np.array(trace["z"])
            frame.imshow(counts, "Blues", vmin=0, vmax=2 * counts.max() or 1, aspect="auto")
            for (row, column), count in np.ndenumerate(counts) if trace["texttemplate"] else ():
                frame.text(column, row, f"{count:,}", ha="center", va="center", fontsize=7)
        else:  # the region where `z` is above zero
            plane = trace["x"], trace["y"], trace["z"]
            frame.contourf(*plane, [0, np.inf], colors=[_colour(trace["fillcolor"])])
            frame.contour(*plane, [0], colors="black", linewidths=0.5)
        if "name" in trace and trace.get("showlegend", panel.layout.get("showlegend")):
            entries[_text(trace["name"])] = handle
    for key in "xy":
        _axis(frame, key, panel.layout[f"{key}axis"])
    return entries


def _scatter(frame: "Axes", trace: Trace) -> Any:
    x, y = trace["x"], trace["y"]
    if "fill" in trace:
        return frame.fill(x, y, color=_colour(trace["fillcolor"]), linewidth=0)[0]
    if trace["mode"] == "lines":
        line = trace["line"]
        style = {"linewidth": line["width"] * _POINTS, "color": _colour(line["color"])}
        return frame.plot(x, y, _DASHES[line.get("dash", "solid")], **style)[0]
    marker, bars = trace["marker"], trace.get("error_y")
    symbol = marker["symbol"].removesuffix("-open")
    is_open = symbol != marker["symbol"]
    return frame.errorbar(
        x,
        y,
        bars and [bars["arrayminus"], bars["array"]],
        fmt=_MARKERS[symbol],
        color=_colour(marker["color"]),
        markersize=marker["size"] * _POINTS * (1.4 if symbol == "star" else 0.9),
        markeredgewidth=0.8 * is_open,
        fillstyle="none" if is_open else "full",
        elinewidth=0.6,
        rasterized=len(x) > _MAX_VECTOR_ROWS,
        zorder=1.9,
    )


def _axis(frame: "Axes", key: str, described: dict[str, Any]) -> None:
    from matplotlib import ticker

    axis, is_log = getattr(frame, f"{key}axis"), described.get("type") == "log"
    axis.set_label_text(_text(described["title"]["text"]))
    if is_log:
        frame.set(**{f"{key}scale": "log"})
        if "tickformat" in described:  # a decade or two, which plain numbers label best
            few = np.ptp(described["range"]) > 0.6
            steps = ticker.LogLocator(subs=(1, 2, 5)) if few else ticker.MaxNLocator(4)
            axis.set(
                major_locator=steps, major_formatter="{x:g}", minor_formatter=ticker.NullFormatter()
            )
    if "tickvals" in described:
        names = list(map(_text, described["ticktext"]))
        slanted = {"rotation": 40, "ha": "right"} if key == "x" and len("".join(names)) > 32 else {}
        axis.set_ticks(described["tickvals"], names, **slanted)
    if "range" in described:
        ends = np.array(described["range"], np.float64)
        frame.set(**{f"{key}lim": 10**ends if is_log else ends})


def _text(label: str) -> str:
    """From Plotly's markup to Matplotlib's, which would typeset what stands between dollars."""
    return html.unescape(label.replace("<br>", "\n")).replace("$", r"\$")


def _colour(text: str) -> Any:
    if not text.startswith("rgba"):
        return text
    *channels, opacity = map(float, text[len("rgba(") : -1].split(","))
    return (*(each / 255 for each in channels), opacity)
