"""The page of a sweep, from the files in its folder."""

from pathlib import Path

import numpy as np
import pandas as pd

from torchgp.errors import RunError
from torchgp.export.plain import counted
from torchgp.export.spreadsheet import from_text
from torchgp.io.sweep_files import HISTORY, RESULTS, read_description
from torchgp.report import panels
from torchgp.report.comparison import SCORES, Comparison, compare_arms, known_scores, quartiles
from torchgp.report.document import render
from torchgp.report.listings import Listing, Recipe, bounded, first_of, spelt
from torchgp.report.panels import LossScale, Panel, label, number, shortened, tooltip

_TEXTS = ("data", "arm", "status", "stop_reason", "formula", "form", "error")
_HEADINGS = {"validation_loss": "validation loss", "r2": "R²"}
_STEPS = {"generation": ("generation", ",d"), "seconds": ("seconds", ".3~g")}
_HISTORY = ("run", "data", "arm", "best_loss", *_STEPS)
_POINTS, _MAX_ARMS, _MAX_TABLES, _MAX_LISTED, _MAX_CELL = 200, 24, 24, 2000, 200
_DASHES = ("solid", "dash", "dot")


class SweepPage:
    def __init__(self, folder: Path) -> None:
        self.description = read_description(folder)
        self.results = _table(folder / RESULTS, ("run", "seed", *_TEXTS, *SCORES))
        self.history = _table(folder / HISTORY, _HISTORY)
        self.comparisons = compare_arms(self.results)

    def render(self, detail: float) -> str:
        """With a `detail` below 1, lines have fewer points and tables fewer rows."""
        results, listed = self.results, max(20, int(_MAX_LISTED * detail))
        arms = list(dict.fromkeys(results["arm"]))
        tables = list(self.history.groupby("data", sort=False))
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
            summary=_summary(self.comparisons, known_scores(results), listed),
            curves={
                shortened(str(name), _MAX_CELL): [
                    curve_panel(part, arms[:_MAX_ARMS], step, points) for step in _STEPS
                ]
                for name, part in tables[:_MAX_TABLES]
            },
            forms=_forms(self.comparisons, listed),
            runs=_runs(results, listed),
            record=self._recipe(),
        )

    def _recipe(self) -> Recipe:
        described = self.description
        settings = described.get("base", {}) | {
            f"{table}.{key}": values
            for table in ("grid", "variants")
            for key, values in described.get(table, {}).items()
        }
        settings |= {key: described.get(key) for key in ("seeds", "bootstrap")}
        commands = [bounded(described["command"])] if "command" in described else []
        return Recipe(commands, spelt(settings), spelt(described.get("versions", {})))


def curve_panel(history: pd.DataFrame, arms: list[str], step: str, points: int) -> Panel:
    """Each arm's median loss. A run that has ended keeps its last loss."""
    name, digits = _STEPS[step]
    curves = {
        arm: _quartiles(runs, step, points)
        for arm, runs in history.groupby("arm", sort=False)
        if arm in arms
    }
    scale = LossScale(np.concatenate([[], *(losses.ravel() for _, losses in curves.values())]))
    bands, lines = [], []
    for arm, (steps, (low, median, high)) in curves.items():
        index = arms.index(str(arm))
        dash, together = _DASHES[index // panels.COLOURS], {"legendgroup": str(index)}
        bands.append(panels.band(steps, scale(low), scale(high), index, 0.12) | together)
        line = panels.line(steps, scale(median), panels.colour(index), width=2, dash=dash)
        tip = tooltip(label(arm, 80), f"{name}: %{{x:{digits}}}", "median: %{customdata:.4~g}")
        line |= {"name": label(arm), "showlegend": len(arms) > 1, "customdata": median}
        if len(steps) == 1:
            line |= {"mode": "markers", "marker": {"color": panels.colour(index), "size": 8}}
        lines.append(line | together | {"hoverinfo": "all", "hovertemplate": tip})
    title = f"Loss against {'time' if step == 'seconds' else 'generations'}"
    return Panel(title, [*bands, *lines], scale.layout(name, "best loss"))


def _quartiles(runs: pd.DataFrame, step: str, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps from where every run has begun, and the (3, steps) quartiles of the loss at each."""
    each = [
        (run[step].to_numpy(float), run["best_loss"].to_numpy(float))
        for _, run in runs.sort_values(step, kind="stable").groupby("run")
    ]
    steps = np.unique(runs[step].to_numpy(float))
    steps = steps[steps >= max(at[0] for at, _ in each)]
    steps = steps[panels.thinned(len(steps), points)]
    losses = np.array([loss[np.searchsorted(at, steps, "right") - 1] for at, loss in each])
    found = quartiles(losses)
    return steps, np.where(np.isfinite(found), found, np.nan)


def _summary(comparisons: list[Comparison], scores: list[str], most: int) -> Listing:
    arms = [(each.data, arm) for each in comparisons for arm in each.arms]
    any_solved = any(arm.solved for _, arm in arms)
    rows = [
        _cells(
            data, arm.name, arm.runs, *[arm.solved] * any_solved, *map("".join, arm.scores.values())
        )
        for data, arm in arms[:most]
    ]
    header = ["data", "arm", "runs", *["solved"] * any_solved, *_headings(scores)]
    return Listing(header, rows, ["text"] * 2, first_of(most, len(arms), "arms"))


def _forms(comparisons: list[Comparison], most: int) -> Listing:
    rows = [_cells(each.data, *form) for each in comparisons for form in each.forms]
    header, kinds = ["data", "runs", "median loss", "form"], ["text", "", "", "code"]
    return Listing(header, rows[:most], kinds, first_of(most, len(rows), "forms"))


def _runs(results: pd.DataFrame, most: int) -> Listing:
    scores = known_scores(results)
    rows = [
        [
            *_cells(run["data"], run["arm"], run["seed"]),
            *("" if pd.isna(run[name]) else number(run[name]) for name in scores),
            *_cells(run["formula"] if run["status"] == "ok" else f"failed: {run['error']}"),
        ]
        for run in results.head(most).to_dict("records")
    ]
    header = ["data", "arm", "seed", *_headings(scores), "formula"]
    kinds = ["text", "text", "", *[""] * len(scores), "code"]
    note = first_of(most, len(results), "runs; results.csv has them all")
    return Listing(header, rows, kinds, note)


def _headings(scores: list[str]) -> list[str]:
    return [_HEADINGS.get(name, name) for name in scores]


def _cells(*values: object) -> list[str]:
    return [shortened(str(value), _MAX_CELL) for value in values]


def _table(path: Path, columns: tuple[str, ...]) -> pd.DataFrame:
    texts = [name for name in columns if name in _TEXTS or name == "seed"]
    numbers = [name for name in columns if name not in texts]
    try:
        return pd.read_csv(
            path,
            usecols=list(columns),
            converters=dict.fromkeys(texts, from_text),
            dtype=dict.fromkeys(numbers, "float64"),
        )
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}; run the sweep again") from None
    except ValueError as error:
        raise RunError(f"{path} is damaged: {error}") from None
