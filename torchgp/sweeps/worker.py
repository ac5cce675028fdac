"""What a worker process does with a cell."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from torchgp.errors import RunError
from torchgp.io.model import Model
from torchgp.runs.history import Entry
from torchgp.runs.job import Job, Say
from torchgp.sweeps.forms import form_of
from torchgp.sweeps.plan import Cell

if TYPE_CHECKING:
    from torchgp.io.tables import TrainingTable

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
    job = _job(cell, seed)
    if cell.arm not in _warm:
        _finished(job.changed(generations=1, extend_to=None).run().execute())
        _warm.add(cell.arm)
    run = (_Bootstrapped(**vars(job)) if bootstrap else job).run()
    refined, gain, seconds = 0, 0.0, 0.0

    def tally(_: object) -> None:  # a long run's history is thinned, so cannot be summed later
        nonlocal refined, gain, seconds
        entry = run.history[-1]
        refined += entry["refined"]
        gain += entry["refinement_gain"] * entry["refined"]
        seconds += entry["refinement_seconds"]

    model = _finished(run.execute(tally))
    result, best = model.result, model.result.best
    scores = {
        **{
            key: getattr(best, key) for key in ("loss", "r2", "validation_loss", "accuracy", "size")
        },
        **{key: getattr(result, key) for key in ("generations", "evaluations", "stop_reason")},
        "seconds": run.elapsed,
        "device": f"{run.search.device} ({run.search.backend})",
        "refinement_gain": gain / max(refined, 1),
        "refinement_seconds": seconds,
        "formula": str(best.expression),
        "form": form_of(best.expression, len(model.variables)),
    }
    return Outcome(scores, run.history, model)


def _job(cell: Cell, seed: int) -> Job:
    return cell.job.changed(seed=seed, device=cell.device)


def _finished(model: Model) -> Model:
    if model.stop_reason_ == "interrupted":
        raise RunError("a signal stopped its process")
    return model
