"""Choosing the columns of a table of measurements over time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchgp.errors import DataError
from torchgp.export.plain import counted
from torchgp.io.tables.dates import holds_dates, read_days
from torchgp.io.tables.encoding import encoded, with_encoded
from torchgp.io.tables.labels import read_labels, unlabelled
from torchgp.io.tables.numbers import why_not_numeric
from torchgp.io.tables.selection import check_weighing, opened, refuse
from torchgp.io.tables.table import Table
from torchgp.io.tables.training import listed
from torchgp.io.tables.uncertainty import error_bars

Names = Sequence[str]


@dataclass(frozen=True)
class SeriesTable:
    """`Dynamics(t, X, inputs, **options)` takes it. An empty cell is NaN."""

    t: np.ndarray  # (rows,)
    X: np.ndarray  # (rows, states)
    inputs: np.ndarray | None  # (rows, inputs)
    options: dict[str, Any]
    notes: tuple[str, ...]  # what the user should know of how it was read
    unused: tuple[str, ...]  # columns

    def describe(self) -> Iterator[str]:
        """What was read and what was not, a line at a time."""
        states, inputs = self.options["variables"], self.options["features"]
        yield (
            f"Read {counted(len(self.t), 'row')} over {self.options['time']}: "
            f"{counted(len(states), 'state')}: {listed(states)}"
            + f"; {counted(len(inputs), 'input')}: {listed(inputs)}"
            * bool(inputs)
        )
        if (groups := self.options["groups"]) is not None:
            yield f"Column {self.options['group']} labels {len(np.unique(groups)):,} trajectories"
        yield from self.notes


def read_series(
    source: str | Path,
    time: str,
    *,
    target: Names | Callable[[list[str]], Names] | None = None,
    features: Names | Callable[[list[str]], Names] | None = None,
    ignore: Names = (),
    encode: Names = (),
    remade: Names = (),
    group: str | Callable[[list[str]], str | None] | None = None,
    weights: str | None = None,
    sigma: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    origin: float | None = None,
) -> SeriesTable:
    """The states are the `target`, or else all numeric columns that have no other part.

    `target`, `features` and `group` may be functions that choose among the columns' names. Dates
    count the days from the first, or from an `origin`. `remade` is as in `read_training_table`.
    """
    with opened(source, decimal) as (table, numbers):
        table = with_encoded(table, numbers, remade)
        encode = [name for name in encode if name != time]
        group = group(table.names) if callable(group) else group
        made = [each for column in table.pick(encode) for each in encoded(column, numbers, dates)]
        names = [*table.names, *(column.name for column in made)]
        named = features(names) if callable(features) else features or ()
        own = [name for name in named if name in table.names or not callable(features)]
        inputs = table.pick([name for name in own if name not in encode])
        inputs += [column for column in made if column.name in named or not callable(features)]
        aside: dict[str, list[Any]] = {"the --time": [time], "the --group": [group]}
        aside["the --weights or --sigma"] = [weights, sigma]
        aside |= {"an input": [n for n in (*own, *encode) if n != time], "in --ignore": [*ignore]}
        chosen = target(table.names) if callable(target) else target or None
        states, notes = _states(table, chosen, aside)

        clock, first_day = table.pick([time])[0], None
        times = read_days(clock, dates) if holds_dates(clock) else numbers.read(clock).astype(float)
        if holds_dates(clock):
            times -= (first_day := float(np.nanmin(times)) if origin is None else origin)
            notes.append(f"Column {time} holds dates, which count as days from the first")
        labels = None if group is None else read_labels(table.pick([group])[0], numbers)
        weighing = table.pick([name for name in (weights, sigma) if name is not None])
        numeric = [*table.pick(states), *inputs, *weighing]
        values = {c.name: numbers.read(c) for c in numeric if c.name != time} | {time: times}
        keep: Any = ~np.isnan([times, *(values[column.name] for column in weighing)]).any(0)
        keep &= True if labels is None else ~unlabelled(labels)
        if not keep.any():
            raise DataError("no rows are left, as each lacks its time, label or weight")
        for column in (clock, *numeric):
            refuse(column, np.isinf(values[column.name]), "is infinite; correct it, or empty it")
        for column in weighing:
            check_weighing(column, values[column.name], keep, column.name == sigma)

    def stacked(names: Names) -> np.ndarray:
        return np.column_stack([np.empty((keep.sum(), 0)), *(values[n][keep] for n in names)])

    if dropped := int((~keep).sum()):
        notes.append(f"Dropped {counted(dropped, 'row')} without a time, label or weight")
    if labels is None and (restarts := _restarts(times[keep])):
        notes.append(
            f"The times start again {counted(restarts, 'time')}, yet all rows are taken for one "
            "trajectory; if they are of several, name the column of their labels in --group"
        )
    X, driving = stacked(states), tuple(column.name for column in inputs)
    if gaps := int(np.isnan(X).sum()):
        notes.append(f"Took {counted(gaps, 'empty cell')} for gaps; the rest of those rows is used")
    options: dict[str, Any] = {"time": time, "variables": tuple(states), "features": driving}
    options |= {"group": group, "groups": None if labels is None else labels[keep]}
    for key, name in (("weights", weights), ("sigma", sigma)):
        options[key] = None if name is None else values[name][keep]
    options |= {"origin": first_day, "numbers": np.flatnonzero(keep)}
    unused = tuple(name for name in table.names if name not in (time, *states, *driving))
    U = stacked(driving) if driving else None
    return SeriesTable(times[keep], X, U, options, (*table.notes, *notes), unused)


def _restarts(times: np.ndarray) -> int:
    """How often they go back by most of their span; 0 if the rows are just in no order."""
    steps = np.diff(times)
    return int((steps < -np.ptp(times) / 2).sum()) if 4 * (steps < 0).sum() <= len(times) else 0


def _states(
    table: Table, chosen: Names | None, aside: dict[str, list[Any]]
) -> tuple[list[str], list[str]]:
    """With a line on each column that is left out. `aside` has the columns of other parts."""
    parts: dict[str, str] = {}
    for part, names in (aside | {"a state": [*(chosen or ())]}).items():
        for name in (name for name in names if name is not None):
            if parts.setdefault(name, part) != part:
                raise DataError(f'column "{name}" cannot be both {parts[name]} and {part}')
    table.pick(list(parts))
    for column in table.pick([*(chosen or ())]):
        if reason := why_not_numeric(column):
            raise DataError(f'the state "{column.name}" is not numeric ({reason})')
    if chosen is not None:
        return list(chosen), []
    reasons = {c.name: why_not_numeric(c) for c in table.columns if c.name not in parts}
    states, bars = [name for name, why in reasons.items() if not why], error_bars(table.names)
    for name in (name for name in states if name in bars):
        raise DataError(
            f'column "{name}" looks like the uncertainty of "{bars[name]}", but would be a state; '
            "name it in --sigma, leave it out with --ignore, or choose the states with --target"
        )
    if not states:
        raise DataError("no numeric column is left to be a state")
    return states, [f"Left out {name}: {why}" for name, why in reasons.items() if why]
