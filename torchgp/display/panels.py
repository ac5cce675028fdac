"""The dashboard's panels. Each is drawn straight to lines, as Rich's tables would cost too much."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from torchgp.display.front import PICKED, score_columns
from torchgp.display.plots import FAINT, Axis, Line, Point, Series, plot, spans_decades
from torchgp.display.snapshot import Row, Snapshot
from torchgp.display.text import clock, distinct
from torchgp.export.plain import printable

CURVE, POINTS, PICK = Style(color="cyan"), Style(color="magenta"), Style.parse(PICKED)


class Chart(NamedTuple):
    title: str
    draw: Callable[[int, int], list[Line]]  # of a width and a height


def charts(snapshot: Snapshot, options: ConsoleOptions, dots: bool) -> list[Chart]:
    """Those that suit the problem, the most telling first."""
    found = [_history(snapshot, dots), _trade_off(snapshot, dots)]
    if snapshot.recall:
        found.insert(1, _recall(snapshot, options))
    elif snapshot.fit:
        found.insert(1, _fit(snapshot, dots))
    return found


def _history(snapshot: Snapshot, dots: bool) -> Chart:
    points = snapshot.losses
    x = Axis(0, snapshot.elapsed, label=clock)
    y = Axis.around([loss for _, loss in points], log=True)
    series = [Series(_steps(points), CURVE, joined=True)]
    title = "Loss vs time" + " (log)" * y.log
    return Chart(title, lambda width, height: plot(series, x, y, width, height, dots))


def _trade_off(snapshot: Snapshot, dots: bool) -> Chart:
    points: list[Point] = [(row.size, row.loss) for row in snapshot.front]
    picked = [point for point, row in zip(points, snapshot.front, strict=True) if row.picked]
    x = Axis.around([size for size, _ in points], label="{:.0f}".format)
    y = Axis.around([loss for _, loss in points], log=True)
    series = [Series(_steps(points), CURVE, ".", joined=True), Series(picked, PICK, solid=True)]
    title = "Loss vs size" + " (log)" * y.log
    return Chart(title, lambda width, height: plot(series, x, y, width, height, dots))


def _fit(snapshot: Snapshot, dots: bool) -> Chart:
    actual = [value for value, _ in snapshot.fit]
    axis = Axis.around(actual, log=spans_decades(actual))
    ideal = Series([(axis.low, axis.low), (axis.high, axis.high)], FAINT, ".", joined=True)
    series = [ideal, Series(snapshot.fit, POINTS, "o")]
    scale = " (log)" if axis.log else " (scaled)" * (len(snapshot.outputs) > 1)
    title = f"{'Fit' if scale else 'Predicted'} vs actual{scale}"
    return Chart(title, lambda width, height: plot(series, axis, axis, width, height, dots))


def _recall(snapshot: Snapshot, options: ConsoleOptions) -> Chart:
    def draw(width: int, height: int) -> list[Line]:
        classes = snapshot.recall
        if len(classes) > height:
            classes = sorted(classes, key=lambda each: each[1])[:height]
        names = [printable(name, options.encoding) for name, _ in classes]
        names = distinct(names, max(width // 3, 8), "..." if options.ascii_only else "…")
        margin = min(max(map(cell_len, names)), width - 8)
        return [
            [
                Segment(fitted(name, margin, options) + " "),
                *bar(share, width - margin - 6, POINTS, options),
                Segment(f"{share:5.0%}"),
            ]
            for name, (_, share) in zip(names, classes, strict=True)
        ]

    return Chart("Accuracy by class", draw)


def _steps(points: list[Point]) -> list[Point]:
    """A value holds until the next one."""
    corners = (each for old, new in pairwise(points) for each in ((new[0], old[1]), new))
    return [*points[:1], *corners]


def front_lines(snapshot: Snapshot, options: ConsoleOptions, height: int) -> list[Line]:
    """A heading and as many members as fit, always with the pick."""
    rows = _thinned(snapshot.front, max(height - 1, 1))
    scores = score_columns(rows, options, snapshot.outputs)
    columns = [[heading, *cells] for heading, cells in scores.items()]
    gap, widths = " " * (1 + (options.max_width >= 60)), [max(map(len, c)) for c in columns]
    formulas = ["formula", *(printable(row.formula[:1000], options.encoding) for row in rows)]
    styles = [FAINT, *(PICK if row.picked else None for row in rows)]
    lines = []
    for formula, style, *cells in zip(formulas, styles, *columns, strict=True):
        text = gap.join([*map(str.rjust, cells, widths), formula])
        lines.append([Segment(fitted(text, options.max_width, options), style)])
    return lines


def _thinned(front: list[Row], count: int) -> list[Row]:
    if len(front) <= count:
        return front
    last = len(front) - 1
    places = {round(last - last * step / max(count - 1, 1)) for step in range(count)}
    for pick in (place for place, row in enumerate(front) if row.picked):
        places.remove(min(places, key=lambda place: abs(place - pick)))
        places.add(pick)
    return [front[place] for place in sorted(places)]


def bar(share: float, width: int, style: Style, options: ConsoleOptions) -> Line:
    full, empty = "#-" if options.ascii_only else "━─"
    done = round(width * share) if 0 <= share <= 1 else 0
    return [Segment(full * done, style), Segment(empty * (width - done), FAINT)]


def fitted(text: str, width: int, options: ConsoleOptions) -> str:
    """`text`, padded or cut short to `width` cells."""
    cut = ("..." if options.ascii_only else "…") * (cell_len(text) > width)
    return set_cell_size(text, max(width - len(cut), 0)) + cut
