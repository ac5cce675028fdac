"""Small plots made of characters: Braille dots, or ASCII marks where those cannot be shown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rich.segment import Segment
from rich.style import Style

from torchgp.display.text import short_number

Point = tuple[float, float]
Line = list[Segment]

FAINT = Style(dim=True)
_BRAILLE = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # by column, then from the bottom
_HUGE = 1e300  # differences of smaller values are finite


def spans_decades(values: ArrayLike, noise: ArrayLike = 0.0) -> bool:
    """Whether a linear axis would crowd a third of the values into its first twentieth.

    Those within `noise` of zero do not count, since a log axis would only magnify their errors.
    """
    sizes = np.abs(values)
    crowded = (sizes > 3 * np.asarray(noise)) & (sizes < sizes.max(initial=0) / 20)
    return bool(3 * crowded.sum() >= sizes.size > 0)


class Series(NamedTuple):
    points: Sequence[Point]
    style: Style
    mark: str = "*"  # where there are no dots
    joined: bool = False
    solid: bool = False  # drawn as its mark even where there are dots


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool = False
    label: Callable[[float], str] = short_number

    @classmethod
    def around(
        cls,
        values: Sequence[float],
        log: bool = False,
        label: Callable[[float], str] = short_number,
    ) -> "Axis":
        """It is linear, even if asked to be logarithmic, where some value is negative."""
        values = [value for value in values if abs(value) < _HUGE]
        positive = [value for value in values if value > 0]
        if log and positive and min(values) >= 0:
            least = min(positive)
            low = min(values) or least / 10 or least  # zero is drawn on the floor
            return cls(low, max(positive), True, label)
        return cls(min(values, default=0), max(values, default=1), False, label)

    def share(self, value: float) -> float:
        """How far along `value` lies, from 0 to 1."""
        ends = self.low, min(max(value, self.low), self.high), self.high
        low, value, high = map(math.log, ends) if self.log else ends
        return (value - low) / (high - low) if high > low else 0.5

    def at(self, share: float) -> str:
        if self.log:
            return self.label(self.low ** (1 - share) * self.high**share)
        return self.label(self.low + share * (self.high - self.low))


def plot(
    series: Sequence[Series], x: Axis, y: Axis, width: int, height: int, dots: bool
) -> list[Line]:
    """`height` lines, the last of which labels `x`. Later series cover earlier ones."""
    rows = height - 1
    ticks = {0, rows - 1, rows // 2 if rows >= 5 else 0} if y.high > y.low else {rows // 2}
    labels = {row: y.at(row / max(rows - 1, 1)) for row in ticks}
    margin = max(map(len, labels.values())) + 1
    columns = max(width - margin, 2)
    cells: dict[tuple[int, int], tuple[str, Style | None]] = {}
    for each in series:
        for place, bits in _raster(each, x, y, columns, rows).items():
            cells[place] = (
                chr(_BRAILLE + bits) if dots and not each.solid else each.mark,
                each.style,
            )
    lines = []
    for row in reversed(range(rows)):
        runs = groupby((cells.get((c, row), (" ", None)) for c in range(columns)), lambda c: c[1])
        drawn = [Segment("".join(mark for mark, _ in run), style) for style, run in runs]
        lines.append([Segment(f"{labels.get(row, '')} ".rjust(margin), FAINT), *drawn])
    first, last = x.at(0), x.at(1)
    return [*lines, [Segment(" " * margin + first + last.rjust(columns - len(first)), FAINT)]]


def _raster(
    series: Series, x: Axis, y: Axis, columns: int, rows: int
) -> dict[tuple[int, int], int]:
    """The Braille bits of each cell that the series touches."""
    spots = [
        (round(x.share(along) * (2 * columns - 1)), round(y.share(up) * (4 * rows - 1)))
        for along, up in series.points
        if math.isfinite(along) and math.isfinite(up)
    ]
    for (x0, y0), (x1, y1) in pairwise(spots[:] if series.joined else []):
        steps = max(abs(x1 - x0), abs(y1 - y0))
        spots += [
            (round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps))
            for step in range(1, steps)
        ]
    cells: dict[tuple[int, int], int] = {}
    for along, up in spots:
        place = along // 2, up // 4
        cells[place] = cells.get(place, 0) | _DOTS[along % 2][up % 4]
    return cells
