"""Readings of a search for the history and the dashboard. None of them changes the search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
import torch

from torchgp.display.plots import spans_decades
from torchgp.display.snapshot import DIGITS, Row
from torchgp.evolution.search import Search
from torchgp.evolution.state import State
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Result
from torchgp.problems.classification import Classification
from torchgp.problems.problem import TableProblem
from torchgp.runs.history import Entry
from torchgp.runs.record import Sample

if TYPE_CHECKING:
    from torchgp.dynamics.problem import Dynamics

SAMPLE_ROWS, SAMPLE_CELLS = 5000, 2_000_000
PLOTTED_POINTS = 200
RECENT = 20  # entries, over which rates are averaged


def entry(state: State, elapsed: float) -> Entry:
    """One generation's line of the history."""
    return {
        "generation": state.generation,
        "evaluations": state.evaluations,
        "elapsed": round(elapsed, 4),
        "best_loss": state.best_loss,
        "mean_size": round(state.mean_size, 3),
        "diversity": round(state.diversity, 4),
        "refined": int(state.refinement.programs),
        "refinement_gain": round(float(state.refinement.gain), 4),
        "refinement_seconds": round(state.refinement.seconds, 6),
    }


def some_rows(problem: TableProblem, most: int) -> TableProblem:
    """At most `most` rows at random, the same each time, in their order."""
    count = min(len(problem), most, max(SAMPLE_CELLS // len(problem.variables), 1))
    rows = np.random.default_rng(0).choice(len(problem), count, replace=False)
    return problem.subset(torch.from_numpy(np.sort(rows)))


def sample(problem: TableProblem) -> Sample:
    """The rows that a run's folder keeps for plots."""
    rows = some_rows(problem, SAMPLE_ROWS)
    X, y = (each.double().numpy(force=True) for each in (rows.X, rows.targets))
    weights = None if rows.weights is None else rows.weights.double().numpy(force=True)
    labels = None
    if rows.groups:
        labels = np.array(rows.groups)[rows.y[:, -1].long().numpy(force=True)]
    elif isinstance(problem, Classification):
        labels = np.array(list(map(str, problem.classes)))[y.astype(int)]
    precision = getattr(rows, "precision", None)
    sigma = None if precision is None else (precision * weights) ** -0.5
    return Sample(X, y, weights, labels, sigma, rows.numbers, np.array(len(problem)))


def series_sample(problem: "Dynamics") -> Sample:
    """The same of a series: `X` is the time and then the inputs, and `y` has gaps."""
    series = problem.series
    rows = series[
        np.linspace(0, len(series) - 1, min(len(series), SAMPLE_ROWS)).round().astype(int)
    ]
    labels = None if series.system.group is None else np.array(series.labels)[rows.trajectory]
    weights = rows.weights.max(1)
    sigma = np.where(weights > 0, weights, np.nan) ** -0.5 if problem.has_sigma else None
    X = np.column_stack([rows.times, rows.inputs])
    return Sample(X, rows.values, weights, labels, sigma, rows.numbers, np.array(len(series)))


def trends(history: Sequence[Entry]) -> dict[str, Any]:
    """The dashboard's loss curve, and its rates over the recent generations."""
    if not history:
        return {}
    last, recent = history[-1], history[-RECENT:]
    first = recent[0] if len(recent) > 1 else dict.fromkeys(last, 0)
    seconds = max(last["elapsed"] - first["elapsed"], 1e-9)
    generation_seconds = seconds / (last["generation"] - first["generation"])
    refining = sum(each["refinement_seconds"] for each in recent) / len(recent)
    gain = sum(each["refinement_gain"] * each["refined"] for each in recent)
    plotted = [*history[: -1 : len(history) // PLOTTED_POINTS + 1], last]
    return {
        "losses": [(each["elapsed"], each["best_loss"]) for each in plotted],
        "rate": (last["evaluations"] - first["evaluations"]) / seconds,
        "diversity": last["diversity"],
        "mean_size": last["mean_size"],
        "refinement_gain": gain / max(sum(each["refined"] for each in recent), 1),
        "refinement_share": min(refining / generation_seconds, 1.0) if gain else 0.0,
    }


def fit(rows: TableProblem, member: Member) -> dict[str, Any]:
    """How well `member` predicts `rows`. A team's targets are put on one scale."""
    predicted, actual = rows.predictions(member).numpy(), rows.targets.double().numpy(force=True)
    if isinstance(rows, Classification):
        right = (predicted.argmax(0) if len(predicted) > 1 else predicted[0] > 0) == actual
        places = np.unique(actual).astype(int)
        return {"recall": [(str(rows.classes[p]), right[actual == p].mean()) for p in places]}
    actual = actual.reshape(len(rows), -1).T
    pairs = np.stack([actual, predicted], 2)  # (targets, rows, 2)
    if len(pairs) == 1:
        return {"fit": pairs[0].tolist()}
    with np.errstate(all="ignore"):
        for own in pairs:
            if (own[:, 0] > 0).all() and spans_decades(own[:, 0]):
                own[:] = np.log(own.clip(min=own[:, 0].min() / 10))
            own[:] = (own - own[:, 0].mean()) / own[:, 0].std()
    return {"fit": pairs[:, :: len(pairs)].reshape(-1, 2).tolist()}


class Monitor:
    """Reads a search for the dashboard."""

    def __init__(self, search: Search) -> None:
        self.search, problem = search, search.problem
        self.rows = (
            some_rows(problem, PLOTTED_POINTS) if isinstance(problem, TableProblem) else None
        )
        self.tidier = Tidier(search.scorer.grammar.by_name, ())
        self.shown: dict[Expression, str] = {}  # the last front's formulas, most of which last

    def read(self, state: State, result: Result | None) -> dict[str, Any]:
        """The fields of a `Snapshot` that come from `state`, or from the finished `result`."""
        search, device = self.search, self.search.device
        front, pick = (state.front, state.pick) if result is None else (result.front, result.pick)
        text = self._plainly if result is None and search.settings.polish else None
        self.shown = {
            m.expression: text(m.expression) if text else m.expression.format(DIGITS) for m in front
        }
        partly = len(state.samples.reference.data) < len(search.problem)
        return {
            "front": [Row.of(m, m is front[pick], self.shown[m.expression]) for m in front],
            "outputs": search.problem.outputs,
            "best_loss": min(member.loss for member in front),
            "sampled": partly and not (result and result.polished),
            "stop_reason": result and result.stop_reason,
            "device": f"{device} ({search.backend})",
            "memory": psutil.Process().memory_info().rss,
            "device_memory": torch.cuda.memory_reserved(device) if device.type == "cuda" else None,
            **({} if self.rows is None else fit(self.rows, front[pick])),
        }

    def _plainly(self, formula: Expression) -> str:
        """Much as the polish will write it: `x - 2*y`, not `x + y*(-2)`."""
        if formula in self.shown:
            return self.shown[formula]
        tidy = formula if formula.functions else self.tidier.tidy(formula)
        return (tidy if tidy.size <= formula.size + 2 else formula).format(DIGITS)
