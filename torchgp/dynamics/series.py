"""Measurements over time: checked, sorted, and condensed where there are more than enough."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from torchgp.engine.data import as_floats
from torchgp.errors import DataError, SettingsError
from torchgp.language.front import group_name
from torchgp.language.noise import Floats
from torchgp.language.system import System, as_times, interpolated
from torchgp.problems.labels import encoded

Integers = NDArray[np.int64]

LARGEST = 1e100  # of a value, so that products of several still fit float64
#: Each trajectory has its own starting values, and all are solved for at once.
MOST_STARTING_VALUES = 2000
FEW_ROWS, MANY_ROWS = 400, 51_200  # to which a long series is condensed, as its motion asks
LEAST_BIN = 5  # rows, for a parabola through them to average anything
RESOLVED = 0.997  # the correlation of neighbours, at 80 points to a period
_COLUMNS = ("trajectory", "times", "values", "weights", "inputs", "numbers")


class Drive(NamedTuple):
    """The inputs as cubic pieces."""

    knots: Floats  # (pieces,): where each begins
    pieces: Floats  # (pieces, inputs, 4)
    edges: Integers  # (trajectories + 1,)

    def at(self, series: "Series") -> Floats:
        """(rows, inputs): at the times of `series`."""
        piece = np.empty(len(series), np.int64)
        for rows in series.spans():
            first, end = self.edges[series.trajectory[rows.start] + np.arange(2)]
            piece[rows] = first + np.searchsorted(self.knots[first + 1 : end], series.times[rows])
        powers = (series.times - self.knots[piece])[:, None, None] ** np.arange(3, -1, -1)
        return (self.pieces[piece] * powers).sum(2)


@dataclass(frozen=True, eq=False)
class Series:
    """Rows in order of their trajectory, and then of time."""

    system: System
    labels: tuple[str, ...]  # of the trajectories
    trajectory: Integers  # (rows,)
    times: Floats  # (rows,)
    values: Floats  # (rows, quantities); NaN in a gap
    weights: Floats  # (rows, quantities); zero in a gap
    inputs: Floats  # (rows, inputs); NaN in a gap
    numbers: Integers  # (rows,): their places as they were given

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def then(self, other: "Series") -> Self:
        """With the `other` rows of the same trajectories too."""
        both: dict[str, Any] = {
            n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _COLUMNS
        }
        return replace(self, **both)[np.lexsort((both["times"], both["trajectory"]))]

    @cached_property
    def edges(self) -> Integers:
        """Where each trajectory that has rows begins, and where the last one ends."""
        return np.append(np.flatnonzero(np.diff(self.trajectory, prepend=-1)), len(self))

    def spans(self) -> Iterator[slice]:
        """The rows of each trajectory that has any."""
        return (slice(*pair) for pair in pairwise(self.edges.tolist()))

    @cached_property
    def new_times(self) -> np.ndarray:
        """(rows,): marks those that are not at the time of the row before."""
        return (np.diff(self.times, prepend=np.nan) != 0) | (
            np.diff(self.trajectory, prepend=-1) > 0
        )

    @property
    def instants(self) -> int:
        """How many different times there are, counted in each trajectory."""
        return int(self.new_times.sum())

    @property
    def usable(self) -> Self:
        """The rows with a measured state, in trajectories that have two such times or more."""
        rows = self[self.weights.any(1)]
        return rows[(np.bincount(rows.trajectory, rows.new_times) > 1)[rows.trajectory]]

    @property
    def hidden(self) -> list[str]:
        """The quantities that were never measured."""
        return [n for j, n in enumerate(self.system.quantities) if not self.weights[:, j].any()]

    def drive(self, size: int = 1) -> Drive:
        """The inputs between the rows too; from bins of `size` rows."""
        knots = [np.zeros(1)] * len(self.labels)
        pieces = [np.zeros((1, len(self.system.inputs), 4))] * len(self.labels)
        for rows in self.spans() if self.system.inputs else ():
            own, place = self[rows], self.trajectory[rows.start]
            for name in np.array(self.system.inputs)[np.isnan(own.inputs).all(0)]:
                raise DataError(f'the input "{name}" has no value{self.where(place)}')
            own = own[[0, -1]] if self.system.inputs == (self.system.time,) else own
            own = own.binned(size)
            curve = interpolated(own.times, own.inputs)
            knots[place], pieces[place] = curve.x[:-1], curve.c.transpose(1, 2, 0)
        edges = np.cumsum([0, *map(len, knots)])
        return Drive(np.concatenate(knots), np.ascontiguousarray(np.concatenate(pieces)), edges)

    def where(self, trajectory: int) -> str:
        """Words that end a message about one trajectory."""
        return f' in the trajectory "{self.labels[trajectory]}"' * (self.system.group is not None)

    def correlations(self) -> Floats:
        """(quantities,): of each value with the next, by von Neumann's ratio; NaN if constant."""
        found = np.full(self.values.shape[1], np.nan)
        place = self.new_times.cumsum() - 1
        for j, (column, weights) in enumerate(zip(self.values.T, self.weights.T, strict=True)):
            sums, totals = (
                np.bincount(place, each) for each in (np.nan_to_num(column) * weights, weights)
            )
            y, owner = (
                sums[totals > 0] / totals[totals > 0],
                self.trajectory[self.new_times][totals > 0],
            )
            centred = y - (np.bincount(owner, y) / np.bincount(owner).clip(min=1))[owner]
            jumps = np.diff(y)[np.diff(owner) == 0]
            if (np.abs(jumps) > 1e-14 * np.abs(y).max(initial=0)).any():
                found[j] = 1 - jumps @ jumps / (2 * centred @ centred)
        return found

    def binned(self, size: int) -> Self:
        """One row for `size` neighbours: the middle of a parabola, as a mean would be biased."""
        if size < LEAST_BIN:
            return self
        lengths = np.diff(self.edges)
        # Each trajectory keeps enough bins to show its curvature.
        counts = np.maximum(lengths // size, 2 * LEAST_BIN)
        counts = np.where(lengths < counts * LEAST_BIN, lengths, counts)
        parts = zip(self.edges, lengths, counts, strict=False)
        firsts = np.concatenate([first + np.arange(n) * rows // n for first, rows, n in parts])
        sizes = np.diff(firsts, append=len(self))
        middle = np.add.reduceat(self.times, firsts) / sizes
        width = self.times[firsts + sizes - 1] - self.times[firsts]
        u = (self.times - middle.repeat(sizes)) / np.where(width > 0, width, 1).repeat(sizes)

        def centre(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
            y, terms, moments, pulls = np.nan_to_num(values), weights, [], []
            for power in range(5):
                moments.append(np.add.reduceat(terms, firsts))
                pulls += [np.add.reduceat(terms * y, firsts)] if power < 3 else []
                terms = terms * u
            matrix = np.stack(moments, 1)[:, np.add.outer(range(3), range(3))]
            empty = moments[0] == 0
            matrix += (
                np.diag([0, 1e-13, 1e-13]) * matrix[:, :1, :1] + np.eye(3) * empty[:, None, None]
            )
            first = np.linalg.inv(matrix)[:, 0]
            return np.where(empty, np.nan, (first * np.stack(pulls, 1)).sum(1)), ~empty / first[
                :, 0
            ]

        values, weights = np.stack(list(map(centre, self.values.T, self.weights.T)), 2)
        inputs = np.empty((len(firsts), self.inputs.shape[1]))
        for column, own in zip(inputs.T, self.inputs.T, strict=True):
            column[:] = centre(own, 1.0 * ~np.isnan(own))[0]
        return replace(self[firsts], times=middle, values=values, weights=weights, inputs=inputs)

    def condensed(self) -> tuple[Self, Self]:
        """The fewest rows that resolve the motion, and the rows that they stand for.

        Those are all of them, unless the motion is so fast that `MANY_ROWS` cannot follow it.
        """
        count, best = FEW_ROWS, (-np.inf, self)
        while True:
            bins = self.binned(len(self) // count)
            correlation = float(np.median(np.nan_to_num(bins.correlations(), nan=1.0)))
            if correlation > RESOLVED or (correlation < best[0] and best[0] > 0.5):  # by noise
                return bins if correlation > best[0] else best[1], self
            if len(bins) <= 2 * MANY_ROWS and (
                bins is self or (count >= MANY_ROWS and correlation > 0.95)
            ):
                return bins, self
            if count >= MANY_ROWS or bins is self:
                return self[: len(self) // 2].condensed()
            count, best = 2 * count, (correlation, bins)


def named_series(
    t: Any,
    X: Any,
    inputs: Any = None,
    *,
    order: int | Sequence[int] = 1,
    uses_time: bool = False,
    groups: Any = None,
    weights: Any = None,
    sigma: Any = None,
    variables: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    time: str | None = None,
    group: str | None = None,
    origin: float | None = None,
    numbers: Integers | None = None,
) -> Series:
    """From a user's arrays, as `Dynamics` describes them."""
    if not np.isin(order, (1, 2)).all():
        raise SettingsError(f"order must be 1 or 2, not {order!r}")
    time, (times, first_day) = time or _names(t, None, "t")[0], as_times(t)
    times = _table(times, "t", None, [time])[:, 0]
    if np.isnan(times).any():
        raise DataError(f"the time in row {int(np.isnan(times).argmax())} is missing")
    quantities = _names(X, variables, "x{}")
    values = _table(X, "X", len(times), quantities)
    driving = () if inputs is None else _names(inputs, features, "u{}")
    given = values[:, :0] if inputs is None else _table(inputs, "inputs", len(times), driving)
    if uses_time and time not in driving:
        driving, given = (*driving, time), np.column_stack([given, times])
    given = np.where([name == time for name in driving], times[:, None], given)
    labels: tuple[str, ...] = ("",)
    places = np.zeros(len(times), np.int64)
    if groups is not None:
        found, codes = encoded(groups, "groups", len(times))
        labels, places = tuple(map(group_name, found)), codes.long().numpy()
    group = None if groups is None else group or _names(groups, None, "group")[0]
    orders, origin = (
        tuple(map(int, np.broadcast_to(order, len(quantities)))),
        first_day if origin is None else origin,
    )
    system = System(time, quantities, orders, driving, group, origin)
    names = [*system.states, *system.outputs, *dict.fromkeys([time, *driving])]
    for name in (name for name in names if names.count(name) > 1):
        raise DataError(f'"{name}" names two of the time, the states, their slopes and the inputs')
    if len(labels) * len(system.states) > MOST_STARTING_VALUES:
        raise DataError(
            f"there are {len(labels):,} trajectories; with {len(system.states)} state(s) "
            f"{MOST_STARTING_VALUES // len(system.states):,} is the most, so leave some out"
        )
    each = _weights(weights, sigma, len(times)) * ~np.isnan(values)
    numbers = np.arange(len(times)) if numbers is None else numbers
    rows = places, times, np.where(each > 0, values, np.nan), each, given, numbers
    return Series(system, labels, *rows)[np.lexsort((times, places))]


def _names(table: Any, given: Sequence[str] | None, pattern: str) -> tuple[str, ...]:
    own = (
        list(getattr(table, "columns", [getattr(table, "name", None)])) if given is None else given
    )
    if all(isinstance(name, str) for name in own):
        return tuple(own)
    return tuple(map(pattern.format, range((*np.shape(table), 1, 1)[1])))


def _weights(weights: Any, sigma: Any, rows: int) -> Floats:
    if sigma is not None and weights is not None:
        raise DataError("give weights or sigma, not both: a sigma is a weight of 1/sigma**2")
    if sigma is not None:
        if not ((errors := _table(sigma, "sigma", rows, ["sigma"])) > 1e-100).all():
            raise DataError("sigma must be above zero on every row")
        return errors**-2
    found = np.ones((rows, 1)) if weights is None else _table(weights, "weights", rows, ["weights"])
    if not ((found >= 0).all() and found.any()):
        raise DataError("weights must be finite, not negative, and not all zero")
    return found


def _table(given: Any, what: str, rows: int | None, names: Sequence[str]) -> Floats:
    table = as_floats(given, what).double().numpy(force=True)
    table = table[:, None] if table.ndim == 1 else table
    if table.shape != (rows or len(table), len(names)) or not len(table):
        wanted = "one time for each row" if rows is None else f"the shape {(rows, len(names))}"
        raise DataError(f"{what} must have {wanted}, not the shape {table.shape}")
    for row, column in np.argwhere(np.abs(table) > LARGEST)[:1]:
        raise DataError(
            f'"{names[column]}" is {table[row, column]:g} in row {row}, and {LARGEST:g} is the '
            "most that differential equations take; correct it, or give it in other units"
        )
    peaks = np.fmax.reduce(np.abs(table))
    for column in np.flatnonzero((peaks > 0) & (peaks < 1 / LARGEST)).tolist():
        raise DataError(f'"{names[column]}" stays below {1 / LARGEST:g}; give it in other units')
    return table
