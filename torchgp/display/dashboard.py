"""The dashboard: a snapshot laid out for the room that there is."""

from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style

from torchgp.display.panels import CURVE, Chart, bar, charts, fitted, front_lines
from torchgp.display.plots import FAINT, Line
from torchgp.display.snapshot import Snapshot
from torchgp.display.text import clock, memory, short_count, short_number
from torchgp.export.plain import printable

BOLD = Style(bold=True)
STATES = {"running": "bold cyan", "finished": "bold green", "dead": "bold red"}
FRAME_WIDTH, FRAME_HEIGHT = 4, 2
CHART_WIDTH = 26  # the least, with its frame
CHART_HEIGHTS = range(6, 15)
FRONT_HEIGHT = 7  # the least, with its frame, that leaves room for charts


@dataclass(frozen=True)
class Dashboard:
    """A Rich renderable. It is never wider or taller than the screen."""

    snapshot: Snapshot
    state: str = "running"  # or finished, or dead
    hint: str = ""
    dots: bool = True  # whether the font has Braille dots

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, height = options.max_width, max((options.height or options.size.height) - 1, 1)
        head, foot = self._head(options), _flowed(self._figures(), width)
        if self.hint:  # it leaves room for the terminal's "^C", which would else start a line
            foot.append([Segment(fitted(self.hint, width - 3, options).rstrip(), FAINT)])
        room = height - len(head) - len(foot)
        if room >= FRONT_HEIGHT - 2:
            lines = [*head, *self._panels(room, options), *foot]
        else:
            room = min(height - len(head), 3)
            lines = [*head, *front_lines(self.snapshot, options, room), *foot]
        for line in lines[:height]:
            yield from Segment.adjust_line_length(line, width, pad=False)
            yield Segment.line()

    def _head(self, options: ConsoleOptions) -> list[Line]:
        snapshot, width = self.snapshot, options.max_width
        state = Segment(f"{self.state.capitalize()} ", Style.parse(STATES[self.state]))
        times = f" {snapshot.completed:.0%}  {clock(snapshot.elapsed)}"
        if snapshot.stop_reason is not None:
            times = f" {clock(snapshot.elapsed)}, {printable(snapshot.stop_reason, 'ascii')}"
        elif snapshot.seconds_left is not None and self.state == "running":
            times += f", {clock(snapshot.seconds_left)} left"
        length = max(width - state.cell_length - len(times), 0)
        figures = [
            ("generation", f"{snapshot.generation:,}"),
            ("best loss", short_number(snapshot.best_loss, 4)),
            ("scored", short_count(snapshot.evaluations)),
            *[("formulas/s", short_count(snapshot.rate))] * bool(snapshot.rate),
        ]
        progress = [state, *bar(snapshot.completed, length, CURVE, options), Segment(times)]
        return [progress, *_flowed(figures, width)]

    def _figures(self) -> list[tuple[str, str]]:
        snapshot, used = self.snapshot, memory(self.snapshot.memory)
        if snapshot.device is None:
            return []
        if snapshot.device_memory is not None:
            used += f" + {memory(snapshot.device_memory)} on the GPU"
        gain = short_count(10 ** min(snapshot.refinement_gain, 14))
        refinement = f"{gain}x better, {snapshot.refinement_share:.0%} of time"
        return [
            ("diversity", f"{snapshot.diversity:.0%}"),
            ("mean size", f"{snapshot.mean_size:.1f}"),
            ("refinement", refinement if snapshot.refinement_share else "none"),
            ("device", printable(snapshot.device, "ascii")),
            ("memory", used),
        ]

    def _panels(self, room: int, options: ConsoleOptions) -> list[Line]:
        """The charts in as many rows as they need and have room for, above the front."""
        snapshot, width = self.snapshot, options.max_width
        found = charts(snapshot, options, self.dots and not options.ascii_only)
        across = min(max(width // CHART_WIDTH, 1), len(found))
        rows = [found[start : start + across] for start in range(0, len(found), across)]
        rows = rows[: max(room - FRONT_HEIGHT, 0) // CHART_HEIGHTS[0]]
        lines = []
        for row in rows:
            spare = min(room - FRONT_HEIGHT, room * (1 + len(rows)) // (3 + len(rows)))
            height = min(max(spare // len(rows), CHART_HEIGHTS[0]), CHART_HEIGHTS[-1])
            lines += _side_by_side(row, min(height, max(width // across // 3, 8)), options)
        inner = options.update_width(width - FRAME_WIDTH)
        members = front_lines(snapshot, inner, room - len(lines) - FRAME_HEIGHT)
        title = "Front" + " (on a sample)" * snapshot.sampled
        title += f" for {printable(snapshot.target, options.encoding)}" * bool(snapshot.target)
        return lines + _framed(title, members, width, len(members) + FRAME_HEIGHT, options)


def _side_by_side(row: list[Chart], height: int, options: ConsoleOptions) -> list[Line]:
    framed = []
    for place, chart in enumerate(row):
        width = (options.max_width + place) // len(row)
        lines = chart.draw(width - FRAME_WIDTH, height - FRAME_HEIGHT)
        framed.append(_framed(chart.title, lines, width, height, options))
    return [[each for part in parts for each in part] for parts in zip(*framed, strict=True)]


def _framed(
    title: str, lines: list[Line], width: int, height: int, options: ConsoleOptions
) -> list[Line]:
    edge = box.ROUNDED.substitute(options)
    name = Segment(f" {fitted(title, width - 5, options).rstrip()} ", BOLD)
    rule = edge.top * (width - 2 - name.cell_length)
    left, right = Segment(f"{edge.mid_left} ", FAINT), Segment(f" {edge.mid_right}", FAINT)
    body = Segment.set_shape(lines, width - FRAME_WIDTH, height - FRAME_HEIGHT)
    return [
        [Segment(edge.top_left + rule[:1], FAINT), name, Segment(rule[1:] + edge.top_right, FAINT)],
        *([left, *line, right] for line in body),
        [Segment(edge.get_bottom([width - 2]), FAINT)],
    ]


def _flowed(figures: list[tuple[str, str]], width: int) -> list[Line]:
    """Named figures, in as few lines as hold them whole."""
    lines: list[Line] = []
    for name, value in figures:
        if not lines or Segment.get_line_length(lines[-1]) + len(name) + 1 + len(value) > width:
            lines.append([])
        lines[-1] += [Segment(f"{name} ", FAINT), Segment(f"{value}   ")]
    return lines
