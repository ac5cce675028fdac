"""What makes a team of formulas a system of differential equations."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from torchgp.errors import FormulaError, SettingsError
from torchgp.language.arrays import without_torch
from torchgp.language.noise import Floats

PRIME = "'"
_EPOCH = datetime(1970, 1, 1)
_LEFT_SIDE = re.compile(
    r"""(?:^|[;\n])[ \t]*
    (?:(?P<name>\w+|"[^"]*"|`[^`]*`)(?P<primes>'+) | "(?P<inside>[^"]*?)(?P<own>'+)")
    [ \t]*=(?!=)""",
    re.VERBOSE,
)
_PRIMES = str.maketrans({"\u2032": "'", "\u2019": "'", "\u2033": "''"})  # as editors write them


@dataclass(frozen=True)
class Start:
    """The state from which a system follows the measurements, from `time` to `until`."""

    trajectory: str  # its label; empty if there is only one
    time: float
    until: float
    state: tuple[float, ...]  # by `System.states`


@dataclass(frozen=True)
class System:
    """Each formula gives the first or second derivative of one of the `quantities`.

    The formulas' variables are the `states`, and then the `inputs`.
    """

    time: str
    quantities: tuple[str, ...]
    orders: tuple[int, ...]
    inputs: tuple[str, ...] = ()  # which drive the system; time may be one
    group: str | None = None  # the column that labels the trajectories
    #: Where times are dates, they count the days since this one, in days since 1970 began.
    origin: float | None = None

    @property
    def states(self) -> tuple[str, ...]:
        """The quantities, and then the slopes of those of the second order."""
        pairs = zip(self.quantities, self.orders, strict=True)
        return (*self.quantities, *(name + PRIME for name, order in pairs if order == 2))

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.states, *self.inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        """What each formula gives, such as x' or x''."""
        return tuple(
            n + PRIME * order for n, order in zip(self.quantities, self.orders, strict=True)
        )

    @property
    def sources(self) -> tuple[int, ...]:
        """For each state, the formula that gives its slope, or -1 less the state that is that."""
        states, outputs = self.states, self.outputs
        slopes = (name + PRIME for name in states)
        return tuple(outputs.index(s) if s in outputs else -1 - states.index(s) for s in slopes)

    @property
    def formula_states(self) -> list[int]:
        """For each formula, the state whose slope it gives."""
        return [self.sources.index(place) for place in range(len(self.quantities))]

    def group_among(self, columns: list[str]) -> str | None:
        """The `group`, unless a table lacks it, which is then of one trajectory."""
        return self.group if self.group in columns else None

    def written(self, time: float, digits: int = 6) -> str:
        """A time as the table had it: a number with so many `digits` or more, or a date."""
        if self.origin is None or not abs(self.origin + time) < 700_000:
            whole = len(f"{abs(time):.0f}")
            return f"{time:z.{min(max(digits, whole + 2), 15)}g}"
        moment = _EPOCH + timedelta(milliseconds=round((self.origin + time) * 86_400_000))
        return str(moment).removesuffix(" 00:00:00").removeprefix("1970-01-01 ")

    def read(self, text: str) -> float:
        """The inverse of `written`. Beside dates, a number is of days from the first."""
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
        with suppress(ValueError, TypeError):
            moment = datetime.fromisoformat(text if "-" in text else f"1970-01-01 {text}")
            return (moment - _EPOCH) / timedelta(days=1) - self.origin  # type: ignore[operator]
        example = "a number" if self.origin is None else "a date such as 2024-03-31 14:30"
        raise SettingsError(f'"{text}" is no value of "{self.time}"; write {example}')


def as_times(given: Any, origin: float | None = None) -> tuple[Any, float | None]:
    """Numbers, and their origin. Dates count days from `origin` or the first; spans, seconds."""
    values = np.asarray(without_torch(given))
    if values.dtype == object and values.size and isinstance(values.flat[0], date):
        import pandas as pd  # slow to import

        values = np.asarray(pd.to_datetime(values.ravel(), utc=True).tz_localize(None))
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s"), origin
    if values.dtype.kind != "M":
        return values, origin
    days = (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    origin = float(np.nanmin(days)) if origin is None else origin
    return days - origin, origin


def equations(text: str) -> dict[str, tuple[int, str]]:
    """By quantity, the order and the right side of each of `x' = ...; y'' = ...`.

    Text that does not begin with such a left side has none.
    """
    text, found = text.translate(_PRIMES).strip(), dict[str, tuple[int, str]]()
    sides = list(_LEFT_SIDE.finditer(text)) if _LEFT_SIDE.match(text) else []
    for left, end in zip(sides, [*(each.start() for each in sides[1:]), len(text)], strict=False):
        name = left["inside"] if left["name"] is None else left["name"].strip('"`')
        if name in found:
            raise FormulaError(f'"{name}" has two equations')
        if (order := len(left["primes"] or left["own"])) > 2:
            raise FormulaError(
                f'"{name}" is of order {order}; name its slope as a state of its own'
            )
        found[name] = order, text[left.end() : end].strip(" \t\r\n;")
    return found


def interpolated(times: Floats, inputs: Floats) -> Any:
    """SciPy's piecewise cubic through `inputs` (rows, inputs), which may have gaps.

    Akima's is as close as a spline to a smooth input, and does not overshoot a step.
    """
    from scipy.interpolate import Akima1DInterpolator  # slow to import

    knots, place = np.unique(times, return_inverse=True)
    knots = knots if len(knots) > 1 else np.append(knots, knots + 1)
    filled = np.empty((len(knots), inputs.shape[1]))
    for column, values in zip(filled.T, inputs.T, strict=True):
        known = ~np.isnan(values)
        sums, counts = (np.bincount(place[known], w, len(knots)) for w in (values[known], None))
        column[:] = np.interp(knots, knots[counts > 0], sums[counts > 0] / counts[counts > 0])
    return Akima1DInterpolator(knots, filled, method="makima")
