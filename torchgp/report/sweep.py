"""The page of a sweep, from the files in its folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchgp.errors import RunError
from torchgp.export.spreadsheet import from_text
from torchgp.io.reading import read_bounded
from torchgp.report import panels
from torchgp.report.document import render
from torchgp.report.listings import Listing, Recipe, bounded, counted, first_of, spelt
from torchgp.report.panels import LossScale, Panel, label, number, shortened, tooltip

_FORMAT, _VERSION, _MAX_DESCRIPTION = "torchgp-sweep", 1, 8 * 2**20
_TEXTS = ("data", "arm", "status", "stop_reason", "formula", "form", "error")
_SCORES = {"loss": "loss", "validation_loss": "validation loss", "r2": "R²"}
_SCORES |= {name: name for name in ("accuracy", "size", "generations", "seconds")}
_STEPS = {"generation": ("generation", ",d"), "seconds": ("seconds", ".3~g")}
_HISTORY = ("run", "data", "arm", "best_loss", *_STEPS)
_POINTS, _MAX_ARMS, _MAX_TABLES, _MAX_LISTED, _MAX_CELL = 200, 24, 24, 2000, 200
_MAX_FORMS = 6  # of each data set
_DASHES = ("solid", "dash", "dot")


class SweepPage:
    def __init__(self, description: Path) -> None:
        self.description, folder = _description(description), description.parent
        self.results = _table(folder / "results.csv", ("run", "seed", *_TEXTS, *_SCORES))
        self.history = _table(folder / "history.csv", _HISTORY)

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
            summary=_summary(results, listed),
            curves={
                shortened(str(name), _MAX_CELL): [
                    curve_panel(part, arms[:_MAX_ARMS], step, points) for step in _STEPS
                ]
                for name, part in tables[:_MAX_TABLES]
            },
            forms=_forms(results, listed),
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
    # A run with no valid formula yet is the worst, and is not left out.
    worst = np.finfo(float).max / 4
    found = np.quantile(np.where(np.isfinite(losses), losses, worst), [0.25, 0.5, 0.75], axis=0)
    return steps, np.where(found > worst / 8, np.nan, found)


def _summary(results: pd.DataFrame, most: int) -> Listing:
    scores = _known_scores(results)
    arms = results.groupby(["data", "arm"], sort=False)
    rows = []
    for (data, arm), runs in list(arms)[:most]:
        done = runs[runs["status"] == "ok"]
        count = str(len(done)) + f" of {len(runs)}" * (len(done) < len(runs))
        rows.append([*_cells(data, arm), count, *(_middle(done[name]) for name in scores)])
    header = ["data", "arm", "runs", *scores.values()]
    return Listing(header, rows, ["text"] * 2, first_of(len(rows), len(arms), "arms"))


def _middle(values: pd.Series) -> str:
    if values.isna().all():
        return ""
    with np.errstate(invalid="ignore"):
        low, median, high = (number(each, 3) for each in values.quantile([0.25, 0.5, 0.75]))
    return median if low == high else f"{median} [{low}, {high}]"


def _forms(results: pd.DataFrame, most: int) -> Listing:
    done = results[results["status"] == "ok"]
    rows = []
    for data, table in done.groupby("data", sort=False):
        forms = table.groupby("form")["loss"].agg(["size", "median"])
        forms = forms.sort_values(["size", "median"], ascending=[False, True])
        for form, count, loss in forms[:_MAX_FORMS].itertuples():
            rows.append(_cells(data, f"{count} of {len(table)}", number(loss, 3), form))
        if len(rest := forms[_MAX_FORMS:]):
            others = counted(len(rest), "other form")
            rows.append(_cells(data, f"{rest['size'].sum()} of {len(table)}", "", others))
    header, kinds = ["data", "runs", "median loss", "form"], ["text", "", "", "code"]
    return Listing(header, rows[:most], kinds, first_of(most, len(rows), "forms"))


def _runs(results: pd.DataFrame, most: int) -> Listing:
    scores = _known_scores(results)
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


def _known_scores(results: pd.DataFrame) -> dict[str, str]:
    return {key: name for key, name in _SCORES.items() if results[key].notna().any()}


def _cells(*values: object) -> list[str]:
    return [shortened(str(value), _MAX_CELL) for value in values]


def _description(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_bounded(path, _MAX_DESCRIPTION, "sweep's description", RunError))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("format") != _FORMAT:
        raise RunError(f"{path} is cut short, or does not describe a torchgp sweep")
    if found.get("version") != _VERSION:
        raise RunError(f"{path} is from a newer release; upgrade torchgp to open it")
    return found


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
