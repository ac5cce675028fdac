"""The one path from data to a model, for the estimator and the command line alike."""

import secrets
import zlib
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import ArrayLike

from torchgp.errors import SettingsError
from torchgp.evolution.search import Search
from torchgp.io.model import Model
from torchgp.language.front import Member, Result
from torchgp.problems.classification import Classification
from torchgp.problems.problem import Problem, TableProblem
from torchgp.problems.rows import RowScorer
from torchgp.runs.holdout import split
from torchgp.runs.progress import Observer, Progress
from torchgp.runs.ranks import Ranks
from torchgp.runs.signals import stop_on_signal
from torchgp.settings import Settings


class Run:
    """A search that is ready to start: any mistake in the data or settings is raised here.

    The `validation` setting holds out random rows, or whole `validation_groups` (a label for each
    row), or the rows highest in `extrapolate` (a number for each row). `group` names the column
    that a regression's groups came from. With `ranks`, each of them runs this, on the same data.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        *,
        group: str = "group",
        validation_groups: ArrayLike | None = None,
        extrapolate: ArrayLike | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        if validation_groups is not None and extrapolate is not None:
            raise SettingsError("validation holds out groups or a column's far end, not both")
        if not settings.validation and (validation_groups is not None or extrapolate is not None):
            raise SettingsError("set validation to the share of rows to hold out, such as 0.2")
        # The seed is drawn here, because the split needs it before the search does.
        seed = secrets.randbits(32) if settings.seed is None else settings.seed
        if ranks is not None:
            seed = _common_seed(seed, problem, settings, ranks)
        settings = settings.model_copy(update={"seed": seed})

        self.held_out: TableProblem | None = None
        if settings.validation:
            if not isinstance(problem, TableProblem):
                raise SettingsError("validation: a custom fitness has no rows to hold out")
            problem, self.held_out = split(
                problem, settings.validation, seed, validation_groups, extrapolate
            )
        self.problem, self.settings = problem, settings
        self.group = group if getattr(problem, "groups", ()) else None
        self.target = getattr(problem, "target", ", ".join(problem.outputs))
        self.search = Search(problem, settings, ranks)

    def execute(self, *observers: Observer) -> Model:
        """Searches to the end. Ctrl-C or SIGTERM stops early with the best so far."""
        with stop_on_signal(self.search.stop):
            for state in self.search:
                for observer in observers:
                    observer(self._progress(state))
            result = self.search.result()
            return self.model(replace(result, front=tuple(map(self._validated, result.front))))

    def model(self, result: Result) -> Model:
        problem = self.problem
        model = Model(
            result,
            self.target,
            self.settings.model_dump(mode="json"),
            problem.variables,
            problem.outputs,
            "regression" if isinstance(problem, TableProblem) else "custom",
            group=self.group,
        )
        if isinstance(problem, Classification):
            return replace(model, task="classification", classes=problem.classes)
        return model

    def _validated(self, member: Member) -> Member:
        scorer, held_out = self.search.scorer, self.held_out
        if held_out is None or not isinstance(scorer, RowScorer):
            return member
        data = held_out.data(held_out.X.device, scorer.table.loss)
        predictions = held_out.predictions(member).to(data.device)
        return replace(member, validation_loss=scorer.loss_of(predictions, data))

    def _progress(self, state: Any) -> Progress:
        elapsed = self.search.elapsed
        budgets = (elapsed, self.search.time_limit), (state.generation, self.settings.generations)
        completed = max((spent / limit for spent, limit in budgets if limit), default=0.0)
        return Progress(
            state.generation,
            state.evaluations,
            elapsed,
            state.best_loss,
            min(completed, 1.0),
            lambda: state.front,
        )


def _common_seed(seed: int, problem: Problem, settings: Settings, ranks: Ranks) -> int:
    """Rank 0's seed, once it is plain that all ranks have one table and one set of settings."""
    shared = settings.model_dump(mode="json", exclude={"seed", "device", "backend", "n_jobs"})
    summary = repr(
        (
            shared,
            problem.variables,
            len(problem),
            f"{float(getattr(problem, 'y', problem.X).double().square().sum()):.9e}",
        )
    )
    seeds, digests = ranks.gather(torch.tensor([seed, zlib.crc32(summary.encode())])).T.tolist()
    if len(set(digests)) > 1:
        raise SettingsError("the ranks have different tables or settings; give all the same")
    return seeds[0]
