"""The one path from data to a model, for the estimator and the command line alike."""

import logging
import secrets
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from torchgp.display.snapshot import Snapshot
from torchgp.engine.data import Data
from torchgp.errors import SettingsError
from torchgp.evolution.search import Search
from torchgp.evolution.state import State
from torchgp.io.model import Model
from torchgp.language.front import Member, Result
from torchgp.language.system import System
from torchgp.problems.classification import Classification
from torchgp.problems.problem import Problem, TableProblem
from torchgp.problems.rows import RowScorer
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import Weighting
from torchgp.runs import history, monitoring
from torchgp.runs.checkpoint import WHERE_TO_RUN, Checkpoint
from torchgp.runs.fingerprint import fingerprint, require_same
from torchgp.runs.holdout import split
from torchgp.runs.progress import Callback, Progress
from torchgp.runs.ranks import Ranks
from torchgp.runs.record import Sample
from torchgp.runs.signals import stop_on_signal
from torchgp.settings import Settings
from torchgp.settings.search import DEVICE_DEFAULTS
from torchgp.tuning.ordering import in_order
from torchgp.tuning.uncertainty import with_uncertainty

if TYPE_CHECKING:
    from torchgp.dynamics.problem import Dynamics

#: After a signal, a polish that is expected to take longer than this is left out.
HURRIED_SECONDS = 0.6
#: The stops at which a search has done what it was asked.
COMPLETE = ("exact", "loss", "stall", "generations", "max_time")


class Run:
    """A search that is ready to start: any mistake in the data or settings is raised here.

    The `validation` setting holds out random rows, or whole `validation_groups` (a label for each
    row), or the rows highest in `extrapolate` (a number for each row). `group` names the column
    that the problem's groups came from. With `ranks`, each of them runs this, on the same data.

    It can `resume` from a checkpoint of the same data and settings. `max_time` and `generations`
    then mean that much more; or, without `more`, they count from the first start.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        *,
        group: str = "group",
        encoded: tuple[str, ...] = (),
        validation_groups: ArrayLike | None = None,
        extrapolate: ArrayLike | None = None,
        ranks: Ranks | None = None,
        resume: Checkpoint | None = None,
        more: bool = True,
    ) -> None:
        if validation_groups is not None and extrapolate is not None:
            raise SettingsError("validation holds out groups or a column's far end, not both")
        if not settings.validation and (validation_groups is not None or extrapolate is not None):
            raise SettingsError("set validation to the share of rows to hold out, such as 0.2")
        if resume is not None:
            settings = resume.continued(settings, more)
        # The seed is drawn here, because the split needs it before the search does.
        seed = secrets.randbits(32) if settings.seed is None else settings.seed
        if ranks is not None:
            seed = _common_seed(seed, problem, settings, ranks)
        settings = settings.model_copy(update={"seed": seed})

        self.held_out: TableProblem | None = None
        #: If the problem is one of differential equations.
        self.system: System | None = getattr(problem, "system", None)
        if settings.validation and self.system:
            problem = cast("Dynamics", problem).without_ends(settings.validation)
        elif settings.validation:
            if not isinstance(problem, TableProblem):
                raise SettingsError(
                    "validation: a custom fitness holds its own targets, so torchgp cannot part "
                    "its rows; leave some out of the fitness, and score the front on those"
                )
            problem, self.held_out = split(
                problem, settings.validation, seed, validation_groups, extrapolate
            )
        self.problem, self.settings = problem, settings  # whose limits count from the first start
        self.encoded = encoded  # the columns of text or dates of which inputs were made
        self.group = group if getattr(problem, "groups", ()) else None
        self.target = getattr(problem, "target", ", ".join(problem.outputs))
        #: The best so far, once an exception has ended `execute`.
        self.partial: Model | None = None
        self.stop_reason: str | None = None
        self.history: list[history.Entry] = list(resume.history) if resume else []
        self.resumed, self._earlier_seconds = resume is not None, resume.elapsed if resume else 0.0
        self._ended: float | None = None
        self._fingerprint = fingerprint(problem)
        if resume is None:
            self.search = Search(problem, settings, ranks)
        else:
            require_same(self._fingerprint, resume.fingerprint)
            self.search = self._resumed_search(resume, more, ranks)
        self._defaults = resume.defaults if resume else DEVICE_DEFAULTS[self.search.device.type]
        self._first_generation = self.search.state.generation

    def _resumed_search(self, checkpoint: Checkpoint, more: bool, ranks: Ranks | None) -> Search:
        settings, arrays, reason = self.settings, checkpoint.arrays, checkpoint.stop_reason
        if settings.max_time is not None:
            settings = settings.changed(max_time=max(settings.max_time - checkpoint.elapsed, 1e-9))
        if ranks is not None and ranks.rank:  # its rows are not those that rank 0's losses are of
            arrays = arrays | {"computed_on": np.array("rank 0")}
        search = Search(self.problem, checkpoint.pinned(settings), ranks, resume=arrays)
        if DEVICE_DEFAULTS[search.device.type] != checkpoint.defaults:
            self.settings = checkpoint.pinned(self.settings)
        if reason == "exact" or (reason in COMPLETE and not more):
            search.stop_reason = reason
        return search

    @property
    def elapsed(self) -> float:
        """Seconds of searching, across resumes."""
        return self._earlier_seconds + self.search.elapsed if self._ended is None else self._ended

    def execute(self, *callbacks: Callback) -> Model:
        """Searches to the end, or until a callback returns True, or Ctrl-C or SIGTERM comes."""
        search = self.search
        with stop_on_signal(search.stop):
            try:
                self.stop_reason = self._evolve(callbacks)
                hurried = self.stop_reason == "interrupted" and not self._polish_is_quick()
                result = replace(search.result(not hurried), stop_reason=self.stop_reason)
                return self.model(result if hurried else self._appraised(result))
            except Exception:
                if np.isfinite(search.state.best_loss):
                    result = search.result(polished=False)
                    self.partial = self.model(replace(result, stop_reason="error"))
                raise
            finally:
                self._ended = self.elapsed

    def _evolve(self, callbacks: tuple[Callback, ...]) -> str:
        """Runs the generations, and says why they ended."""
        asked = False
        for state in self.search:
            history.extend(self.history, monitoring.entry(state, self.elapsed))
            progress = self._progress(state)
            answers = [callback(progress) for callback in callbacks]
            if any(answer is True or answer is np.True_ for answer in answers):
                asked = True
                self.search.stop()
        reason = self.search.stop_reason or "interrupted"
        return "callback" if asked and reason == "interrupted" else reason

    def _polish_is_quick(self) -> bool:
        """Before a generation has been timed, there is no telling."""
        timed = self.search.state.generation > self._first_generation
        # A system's finish cuts itself short.
        return timed and (self.search.finish_seconds <= HURRIED_SECONDS or bool(self.system))

    def checkpoint(self) -> Checkpoint:
        """The search after its last whole generation. Any thread may ask for it."""
        reason, arrays = self.stop_reason, dict(self.search.snapshot())
        generation = int(arrays["generation"])
        entries = [each for each in self.history[:] if each["generation"] <= generation]
        # The time in an unfinished generation is lost with it.
        elapsed = self.elapsed if reason else entries[-1]["elapsed"] if entries else 0.0
        settings = self.settings.model_dump(mode="json")
        return Checkpoint(
            arrays, self._fingerprint, settings, self._defaults, elapsed, reason, entries
        )

    def sample(self) -> Sample | None:
        """At most 5,000 of the training rows, for plots. A custom fitness has none."""
        if self.system:
            return monitoring.series_sample(cast("Dynamics", self.problem))
        return monitoring.sample(self.problem) if isinstance(self.problem, TableProblem) else None

    def model(self, result: Result) -> Model:
        """`result`, with all that is needed to predict and to save."""
        problem = self.problem
        model = Model(
            result,
            self.target,
            self.settings.model_dump(mode="json"),
            problem.variables,
            problem.outputs,
            "regression" if isinstance(problem, TableProblem) else "custom",
            group=self.group,
            encoded=self.encoded,
            system=self.system,
        )
        if isinstance(problem, Classification):
            return replace(model, task="classification", classes=problem.classes)
        return model

    def _appraised(self, result: Result) -> Result:
        if self.system:  # whose finish has done all this, by shooting
            return result
        search, scorer = self.search, self.search.last_scorer
        result, weighed = self._in_order(result).with_each(self._validated), None
        if isinstance(scorer, TargetScorer):

            def weighed(data: Data) -> tuple[list[Data], Sequence[Weighting], Sequence[float]]:
                return scorer.by_target(data), scorer.weightings, scorer.shares

        given = scorer.table.loss, str(search.device), search.backend, weighed, result.pick
        front = with_uncertainty(result.front, self.problem, *given)
        return replace(result, front=front)

    def _in_order(self, result: Result) -> Result:
        """With the pick's interchangeable terms in one order in all groups, where rules allow."""
        grammar = self.search.last_scorer.grammar
        if self.group is None or grammar.rules_on_constants or grammar.prover:
            return result
        assert isinstance(self.problem, TableProblem)
        front = list(result.front)
        front[result.pick], notes = in_order(result.best, self.problem)
        for note in notes if self.settings.template else ():
            logging.getLogger("torchgp").info("Note: %s", note)
        return replace(result, front=tuple(front))

    def _validated(self, member: Member) -> Member:
        scorer, held_out = self.search.last_scorer, self.held_out
        if held_out is None or not isinstance(scorer, RowScorer):
            return member
        data = held_out.data(held_out.X.device, scorer.table.loss)
        predictions = held_out.predictions(member).to(data.device)
        return replace(member, validation_loss=scorer.loss_of(predictions, data))

    def _progress(self, state: State) -> Progress:
        elapsed, completed = self.elapsed, self._completed(state)
        snapshot = cache(lambda: self.snapshot(state))
        counts = state.generation, state.evaluations
        return Progress(*counts, elapsed, state.best_loss, completed, lambda: state.front, snapshot)

    def _completed(self, state: State) -> float:
        """The share of what was asked for since the latest start."""
        first, last = self._first_generation, self.settings.generations
        budgets = (
            (self.search.elapsed, self.search.time_limit),
            (state.generation - first, last and last - first),
        )
        return min(max([0.0, *(spent / limit for spent, limit in budgets if limit)]), 1.0)

    def snapshot(self, state: State, result: Result | None = None) -> Snapshot:
        """What the dashboard shows of `state`, or of the `result` that it led to."""
        completed = self._completed(state) if result is None else 1.0
        return Snapshot(
            target=self.target,
            generation=state.generation,
            evaluations=state.evaluations,
            elapsed=self.elapsed,
            completed=completed,
            seconds_left=self.search.elapsed * (1 / completed - 1) if completed else None,
            **monitoring.trends(self.history),
            **self._monitor.read(state, result),
        )

    @cached_property
    def _monitor(self) -> monitoring.Monitor:
        return monitoring.Monitor(self.search)


def _common_seed(seed: int, problem: Problem, settings: Settings, ranks: Ranks) -> int:
    """Rank 0's seed, once it is plain that all ranks have one table and one set of settings."""
    shared = settings.model_dump(mode="json", exclude={"seed", *WHERE_TO_RUN})
    summary = repr((shared, fingerprint(problem)))
    seeds, digests = ranks.gather(torch.tensor([seed, zlib.crc32(summary.encode())])).T.tolist()
    if len(set(digests)) > 1:
        raise SettingsError("the ranks have different tables or settings; give all the same")
    return seeds[0]
