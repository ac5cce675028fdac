"""The driver: runs generations until there is a reason to stop."""

import secrets
import time
from collections.abc import Iterator

import torch

from torchgp.engine.threads import threads
from torchgp.evolution.environment import Environment
from torchgp.evolution.finish import finish
from torchgp.evolution.generation import audit, start, step
from torchgp.evolution.state import State
from torchgp.fitting.exactness import exact_fit
from torchgp.language.front import Result
from torchgp.problems.regression import Regression
from torchgp.settings import Settings
from torchgp.settings.search import FALLBACK_SECONDS, FALLBACK_STALL

#: The finish takes about as long as this many generations, and scores about this many programs.
FINISH_GENERATIONS, FINISH_PROGRAMS = 4, 30
NODE_ROWS_A_SECOND = 2e9  # a modest processor's


class _Stop(Exception):
    """Ends a generation early; its argument is the reason."""


class Search:
    """Iterate over it for one `State` a generation, then ask for the `result`.

    The clock decides only when to stop, so a seed and a number of generations repeat a search.
    """

    def __init__(self, problem: Regression, settings: Settings | None = None) -> None:
        self.problem, self.settings = problem, settings or Settings()
        self.seed = secrets.randbelow(2**31) if self.settings.seed is None else self.settings.seed
        self._env = Environment(problem, self.settings, self.seed)
        self.device, self.backend = self._env.device, self._env.backend.name
        unlimited = self.settings.max_time is None and self.settings.generations is None
        self.time_limit = FALLBACK_SECONDS if unlimited else self.settings.max_time
        self._stall_limit = self.settings.stall or (FALLBACK_STALL if unlimited else None)
        self.stop_reason: str | None = None
        self._began = time.monotonic()
        self._interrupted, self._reserve = False, 0.0
        with threads(self._env.n_jobs), torch.inference_mode():
            self.state = start(self._env)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def stop(self) -> None:
        """Ends the search soon. It is safe to call from a signal handler or another thread."""
        self._interrupted = True

    def __iter__(self) -> Iterator[State]:
        while self.stop_reason is None:
            self._env.check = self._check
            try:
                with threads(self._env.n_jobs), torch.inference_mode():
                    self._check()
                    state = step(self.state, self._env)
                    state, exact = self._verified(state)
                    self.stop_reason = "exact" if exact else self._reason_to_stop(state)
            except _Stop as stop:
                (self.stop_reason,) = stop.args
                return
            finally:
                self._env.check = lambda: None
            self.state = state
            scoring = (
                FINISH_PROGRAMS
                * self.settings.max_size
                / 2
                * len(self.problem)
                / NODE_ROWS_A_SECOND
            )
            self._reserve = FINISH_GENERATIONS * self.elapsed / state.generation + scoring
            yield state

    def result(self) -> Result:
        """The polished front and the default pick. The search's own state is left as it is."""
        state = self.state
        with threads(self._env.n_jobs), torch.inference_mode():
            front, pick = finish(state, self._env)
        reason = self.stop_reason or "interrupted"
        return Result(front, pick, state.generation, state.evaluations, self.seed, reason)

    def _check(self) -> None:
        if self._interrupted:
            raise _Stop("interrupted")
        limit = self.time_limit
        if limit is not None and self.elapsed > limit - min(self._reserve, limit / 2):
            raise _Stop("max_time")

    def _verified(self, state: State) -> tuple[State, bool]:
        """Whether the leader fits every row exactly. Rows that it misses join the reference."""
        env, reference = self._env, state.samples.reference.data
        if state.generation > 1 and not state.best_loss < self.state.best_loss:
            return state, False
        exact = exact_fit(state.archive.leader, env.problem, reference, env.backend)
        if exact is None or len(reference) == len(env.table):
            return state, exact is not None
        state = audit(state, exact.program, env)
        reference = state.samples.reference.data
        return state, exact_fit(exact.program, env.problem, reference, env.backend) is not None

    def _reason_to_stop(self, state: State) -> str | None:
        settings = self.settings
        relative = settings.stop_relative_loss
        thresholds = (
            settings.stop_loss,
            None if relative is None else relative * self.problem.variance,
        )
        if any(limit is not None and state.best_loss <= limit for limit in thresholds):
            return "loss"
        if state.generation == settings.generations:
            return "generations"
        return "stall" if self._stall_limit and state.stall >= self._stall_limit else None
