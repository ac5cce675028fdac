"""The one path from data to a model, for the estimator and the command line alike."""

import secrets
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from torchgp.errors import SettingsError
from torchgp.evolution.search import Search
from torchgp.io.model import Model
from torchgp.problems.regression import Regression
from torchgp.runs.holdout import Rows, split
from torchgp.runs.progress import Observer, Progress
from torchgp.runs.ranks import Ranks
from torchgp.runs.signals import stop_on_signal
from torchgp.settings import Settings


class Run:
    """A search that is ready to start: any mistake in the data or settings is raised here.

    The `validation` setting holds out random rows, or whole `groups` (a label for each row), or
    the rows highest in `extrapolate` (a number for each row). With `ranks`, each of them runs this,
    on the same data.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        settings: Settings,
        *,
        weights: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        target: str = "y",
        groups: ArrayLike | None = None,
        extrapolate: ArrayLike | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        if groups is not None and extrapolate is not None:
            raise SettingsError("validation holds out groups or a column's far end, not both")
        if not settings.validation and (groups is not None or extrapolate is not None):
            raise SettingsError("set validation to the share of rows to hold out, such as 0.2")
        problem = Regression(X, y, weights, variables)  # checks the rows to be held out too
        # The seed is drawn here, because the split needs it before the search does.
        seed = secrets.randbits(32) if settings.seed is None else settings.seed
        if ranks is not None:
            seed = _common_seed(seed, problem, settings, ranks)
        settings = settings.model_copy(update={"seed": seed})

        self.held_out: Rows | None = None
        if settings.validation:
            weights = None if weights is None else np.asarray(weights, np.float64)
            rows = Rows(np.asarray(X), np.ravel(y), weights)
            training, self.held_out = split(rows, settings.validation, seed, groups, extrapolate)
            problem = Regression(*training, variables)
        self.settings = settings
        self.target = target
        self.search = Search(problem, settings, ranks)

    def execute(self, *observers: Observer) -> Model:
        """Searches to the end. Ctrl-C or SIGTERM stops early with the best so far."""
        with stop_on_signal(self.search.stop):
            for state in self.search:
                for observer in observers:
                    observer(self._progress(state))
            result = self.search.result()
            if self.held_out is not None:
                front = tuple(
                    replace(member, validation_loss=self.held_out.loss(member.expression))
                    for member in result.front
                )
                result = replace(result, front=front)
        return Model(result, self.target, self.settings.model_dump(mode="json"))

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


def _common_seed(seed: int, problem: Regression, settings: Settings, ranks: Ranks) -> int:
    """Rank 0's seed, once it is plain that all ranks have one table and one set of settings."""
    shared = settings.model_dump(exclude={"seed", "device", "backend", "n_jobs"})
    summary = repr((shared, problem.variables, len(problem), f"{problem.variance:.9e}"))
    seeds, digests = ranks.gather(torch.tensor([seed, zlib.crc32(summary.encode())])).T.tolist()
    if len(set(digests)) > 1:
        raise SettingsError("the ranks have different tables or settings; give all the same")
    return seeds[0]
