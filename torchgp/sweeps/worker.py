"""What a worker process does with a cell."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from torchgp.errors import RunError
from torchgp.io.model import Model
from torchgp.language.front import Member
from torchgp.runs.history import Entry
from torchgp.runs.job import Job, Say
from torchgp.sweeps.forms import form_of
from torchgp.sweeps.plan import Cell

if TYPE_CHECKING:
    from torchgp.evolution.state import State
    from torchgp.io.tables import TrainingTable
    from torchgp.problems.problem import TableProblem

_SPACING = 1.2  # the ratio of one generation whose pick is scored to the one before
_SCORED_ROWS = 100_000
_BOOTSTRAP_STREAM = 1  # apart from the draws that hold rows out
#: The arms that this process has run, and so has loaded and compiled everything for.
_warm: set[str] = set()


class Outcome(NamedTuple):
    scores: dict[str, Any]
    history: list[Entry]
    model: Model


@dataclass(frozen=True)
class _Bootstrapped(Job):
    """A job on as many rows as its table has, drawn with replacement by its seed."""

    def _read(self, say: Say) -> "TrainingTable":
        table = super()._read(say)
        rng, rows = (
            np.random.default_rng([self.settings.seed or 0, _BOOTSTRAP_STREAM]),
            len(table.y),
        )
        counts = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        # A row that is drawn twice weighs double. As two rows, one could be held out and one not.
        drawn = counts > 0
        if table.sigma is not None:
            weighing = {"sigma": table.sigma[drawn] / np.sqrt(counts[drawn])}
        else:
            weighing = {
                "weights": (counts * (1.0 if table.weights is None else table.weights))[drawn]
            }
        labels = {name: column[drawn] for name, column in table.labels.items()}
        return replace(table, X=table.X[drawn], y=table.y[drawn], labels=labels, **weighing)


def check(cell: Cell, seed: int) -> None:
    """Raises what is wrong with the cell's table, or with its settings for that table."""
    _job(cell, seed).run()


def search(cell: Cell, seed: int, bootstrap: bool) -> Outcome:
    from torchgp.runs.monitoring import some_rows  # which loads torch

    job = _job(cell, seed)
    if cell.arm not in _warm:
        _finished(job.changed(generations=1, extend_to=None).run().execute())
        _warm.add(cell.arm)
    run = (_Bootstrapped(**vars(job)) if bootstrap else job).run()
    refined, gain, seconds = 0, 0.0, 0.0
    states: list[State] = []  # whose picks are scored afterwards, so as to cost the search no time

    def tally(_: object) -> None:  # a long run's history is thinned, so cannot be summed later
        nonlocal refined, gain, seconds
        entry = run.history[-1]
        refined += entry["refined"]
        gain += entry["refinement_gain"] * entry["refined"]
        seconds += entry["refinement_seconds"]
        if not states or entry["generation"] >= _SPACING * states[-1].generation:
            states.append(run.search.state)

    model = _finished(run.execute(tally))
    result, best = model.result, model.result.best
    rows = some_rows(cast("TableProblem", run.problem), _SCORED_ROWS)
    picks = {state.generation: state.front[state.pick] for state in states}
    for generation, pick in (picks | {result.generations: best}).items():
        # A long history is thinned, so the next entry that it kept may have to serve.
        if entry := next((e for e in run.history if e["generation"] >= generation), None):
            entry |= {"loss": pick.loss, "unexplained": _unexplained(rows, pick)}
    scores = {
        **{
            key: getattr(best, key) for key in ("loss", "r2", "validation_loss", "accuracy", "size")
        },
        **{key: getattr(result, key) for key in ("generations", "evaluations", "stop_reason")},
        "unexplained": _unexplained(rows, best),
        "validation_unexplained": run.held_out and _unexplained(run.held_out, best),
        "seconds": run.elapsed,
        "device": f"{run.search.device} ({run.search.backend})",
        "refinement_gain": gain / max(refined, 1),
        "refinement_seconds": seconds,
        "formula": str(best.expression),
        "form": form_of(best.expression, len(model.variables)),
    }
    return Outcome(scores, run.history, model)


@np.errstate(all="ignore")
def _unexplained(rows: "TableProblem", member: Member) -> float:
    """1 - R², or a classifier's share of wrong rows. Every row counts once, whatever the loss."""
    predicted, actual = rows.predictions(member).numpy(), rows.targets.double().numpy(force=True)
    if member.accuracy is not None:
        classes = predicted.argmax(0) if len(predicted) > 1 else predicted[0] > 0
        return float(np.mean(classes != actual))
    actual = actual.reshape(len(rows), -1).T
    share = np.mean(((predicted - actual) ** 2).mean(1) / actual.var(1))
    return math.inf if np.isnan(share) else float(share)


def _job(cell: Cell, seed: int) -> Job:
    return cell.job.changed(seed=seed, device=cell.device)


def _finished(model: Model) -> Model:
    if model.stop_reason_ == "interrupted":
        raise RunError("a signal stopped its process")
    return model
