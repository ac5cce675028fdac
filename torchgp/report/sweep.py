"""The page of a sweep, from the files in its folder."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchgp.display.text import shortened
from torchgp.errors import RunError
from torchgp.export.plain import counted
from torchgp.export.spreadsheet import from_text
from torchgp.io.sweep_files import HISTORY, RESULTS, read_description
from torchgp.report import panels
from torchgp.report.comparison import (
    COMMON,
    LOSS_SETTINGS,
    SCORES,
    Comparison,
    compare_arms,
    quartiles,
    with_common_measure,
)
from torchgp.report.document import render
from torchgp.report.listings import Listing, Recipe, bounded, first_of, spelt
from torchgp.report.panels import Panel, labels, number, tooltip
from torchgp.report.scales import LossScale

_TEXTS = ("data", "arm", "status", "stop_reason", "formula", "form", "error")
_HEADINGS = {
    "loss": "training loss",
    "accuracy": "training accuracy",
    "validation_loss": "validation loss",
    "r2": "training R²",
}
_STEPS = {"generation": ("generation", ",d"), "seconds": ("seconds", ".3~g")}
_HISTORY = ("run", "data", "arm", "best_loss", *_STEPS)
_POINTS, _MAX_ARMS, _MAX_TABLES, _MAX_LISTED, _MAX_CELL = 200, 24, 24, 2000, 1000
_DASHES = ("solid", "dash", "dot")


class SweepPage:
    def __init__(self, folder: Path) -> None:
        self.description = read_description(folder)
        columns, later = ("run", "seed", *_TEXTS, *SCORES), (*LOSS_SETTINGS, *COMMON.values())
        self.results = with_common_measure(_table(folder / RESULTS, columns, later))
        self.history = _table(folder / HISTORY, _HISTORY, ("loss", "unexplained"))
        self.comparisons = compare_arms(self.results)

    def render(self, detail: float) -> str:
        """With a `detail` below 1, lines have fewer points and tables fewer rows."""
        results, listed = self.results, max(20, int(_MAX_LISTED * detail))
        arms = list(dict.fromkeys(results["arm"]))
        tables = self.comparisons
        scores = _scores(tables)
        failed = int((results["status"] != "ok").sum())
        facts = [counted(len(results), "run"), counted(len(arms), "arm")]
        facts += [
            counted(results["data"].nunique(), "data set"),
            f"{failed:,} failed" * bool(failed),
        ]
        facts += [f"the first {_MAX_ARMS} arms are drawn"] * (len(arms) > _MAX_ARMS)
        facts += [f"the first {_MAX_TABLES} data sets are drawn"] * (len(tables) > _MAX_TABLES)
        points = max(10, int(_POINTS * detail))
        return render(
            "sweep.html",
            title=f"Sweep: {shortened(str(self.description.get('name', '')), _MAX_CELL)}",
            facts=[fact for fact in facts if fact],
            summary=_summary(tables, scores, listed),
            curves=[self._curves(each, arms[:_MAX_ARMS], points) for each in tables[:_MAX_TABLES]],
            forms=_forms(self.comparisons, listed),
            runs=_runs(results, scores, listed),
            record=self._recipe(),
        )

    def _curves(
        self, table: Comparison, arms: list[str], points: int
    ) -> tuple[str, str, list[Panel]]:
        """A data set's name, what is measured on it, and the charts of that."""
        history, measure = self.history[self.history["data"] == table.data], table.measure
        name, note = f"{table.measure_name} of the pick", ""
        if measure != "loss":
            note = f"The arms' losses differ in kind, so all are measured by {table.measure_name}. "
        if measure not in history or history[measure].isna().all():
            # An earlier release recorded only this.
            measure, name = "best_loss", "lowest loss of any formula"
            if note or history.empty:
                return table.data, note + "There is no history of that to draw.", []
        history = history.dropna(subset=measure)
        charts = [curve_panel(history, arms, step, points, measure, name) for step in _STEPS]
        return table.data, note + "Medians, with a band over the middle half of the runs.", charts

    def _recipe(self) -> Recipe:
        described = self.description
        settings = described.get("base", {}) | {
            f"{table}.{key}": values
            for table in ("grid", "variants")
            for key, values in described.get(table, {}).items()
        }
        settings |= {key: described.get(key) for key in ("seeds", "bootstrap")}
        commands = [bounded(f"{described['command']} --fresh")] if "command" in described else []
        note = "It runs the sweep's file as that is now, in a new folder." * bool(commands)
        return Recipe(commands, spelt(settings), spelt(described.get("versions", {})), note)


def curve_panel(
    history: pd.DataFrame, arms: list[str], step: str, points: int, measure: str, heading: str
) -> Panel:
    """Each arm's median of the column `measure`. A run that has ended keeps its last value."""
    name, digits = _STEPS[step]
    curves = {
        arm: _quartiles(runs, step, points, measure)
        for arm, runs in history.groupby("arm", sort=False)
        if arm in arms
    }
    scale = LossScale(np.concatenate([[], *(losses.ravel() for _, losses in curves.values())]))
    bands, lines, names = [], [], labels(arms)
    for arm, (steps, (low, median, high)) in curves.items():
        index = arms.index(str(arm))
        dash, together = _DASHES[index // panels.COLOURS], {"legendgroup": str(index)}
        fill = panels.colour(index, 0.12)
        bands.append(panels.band(steps, scale(low), scale(high), fill) | together)
        line = panels.line(steps, scale(median), panels.colour(index), width=2, dash=dash)
        tip = tooltip(names[index], f"{name}: %{{x:{digits}}}", "median: %{customdata:.4~g}")
        line |= {"name": names[index], "showlegend": len(arms) > 1, "customdata": median}
        if len(steps) == 1:
            line |= {"mode": "markers", "marker": {"color": panels.colour(index), "size": 8}}
        lines.append(line | together | {"hoverinfo": "all", "hovertemplate": tip})
    title = f"Against {'time' if step == 'seconds' else 'generations'}"
    return Panel(title, [*bands, *lines], scale.layout(name, heading))


def _quartiles(
    runs: pd.DataFrame, step: str, points: int, measure: str
) -> tuple[np.ndarray, np.ndarray]:
    """Steps from where every run has begun, and the (3, steps) quartiles of the loss at each."""
    each = [
        (run[step].to_numpy(float), run[measure].to_numpy(float))
        for _, run in runs.sort_values(step, kind="stable").groupby("run")
    ]
    steps = np.unique(runs[step].to_numpy(float))
    steps = steps[steps >= max(at[0] for at, _ in each)]
    steps = steps[panels.thinned(len(steps), points)]
    losses = np.array([loss[np.searchsorted(at, steps, "right") - 1] for at, loss in each])
    found = quartiles(losses)
    return steps, np.where(np.isfinite(found), found, np.nan)


def _scores(comparisons: list[Comparison]) -> dict[str, str]:
    """The heading of each score that any data set has."""
    known = {name for each in comparisons for name in each.arms[0].scores}
    common = " or ".join({c.measure_name: 0 for c in comparisons if c.measure != "loss"})
    headings = {
        "unexplained": f"training {common}",
        "validation_unexplained": f"validation {common}",
    }
    order = [*headings, *SCORES]
    return {name: (headings | _HEADINGS).get(name, name) for name in order if name in known}


def _summary(comparisons: list[Comparison], scores: dict[str, str], most: int) -> Listing:
    arms = [(each.data, arm) for each in comparisons for arm in each.arms]
    any_solved = any(arm.solved for _, arm in arms)
    rows = [
        _cells(data, arm.name, arm.runs, *[arm.solved] * any_solved)
        + [_unbroken(*arm.scores.get(name, ("", ""))) for name in scores]
        for data, arm in arms[:most]
    ]
    header = ["data", "arm", "runs", *["solved"] * any_solved, *scores.values()]
    return Listing(header, rows, ["text"] * 2, first_of(most, len(arms), "arms"))


def _unbroken(median: str, middle_half: str) -> str:
    return median + middle_half.replace(", ", ",\N{NO-BREAK SPACE}")


def _forms(comparisons: list[Comparison], most: int) -> Listing:
    rows = [_cells(each.data, *form) for each in comparisons for form in each.forms]
    measures = " or ".join({each.measure_name: 0 for each in comparisons})
    header, kinds = ["data", "runs", f"median {measures}", "form"], ["text", "", "", "code"]
    return Listing(header, rows[:most], kinds, first_of(most, len(rows), "forms"))


def _runs(results: pd.DataFrame, scores: dict[str, str], most: int) -> Listing:
    rows = [
        [
            *_cells(run["data"], run["arm"], run["seed"]),
            *("" if pd.isna(run[name]) else number(run[name]) for name in scores),
            *_cells(run["formula"] if run["status"] == "ok" else f"failed: {run['error']}"),
        ]
        for run in results.head(most).to_dict("records")
    ]
    header = ["data", "arm", "seed", *scores.values(), "formula"]
    kinds = ["text", "text", "", *[""] * len(scores), "code"]
    note = first_of(most, len(results), "runs; results.csv has them all")
    return Listing(header, rows, kinds, note)


def _cells(*values: object) -> list[str]:
    return [shortened(str(value), _MAX_CELL) for value in values]


def _table(path: Path, columns: tuple[str, ...], optional: tuple[str, ...]) -> pd.DataFrame:
    wanted = (*columns, *optional)
    texts = [name for name in wanted if name in (*_TEXTS, *LOSS_SETTINGS, "seed")]
    try:
        table = pd.read_csv(
            path,
            usecols=wanted.__contains__,
            converters=dict.fromkeys(texts, from_text),
            dtype={name: "float64" for name in wanted if name not in texts},
        )
        if missing := [name for name in columns if name not in table]:
            raise ValueError(f"it lacks the column {missing[0]}")
        return table
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}; run the sweep again") from None
    except ValueError as error:
        raise RunError(f"{path} is damaged: {error}") from None
