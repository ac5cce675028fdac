"""The driver: runs generations until there is a reason to stop."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from torchgp.engine.threads import threads
from torchgp.errors import RankLostError
from torchgp.evolution.assessment import champion
from torchgp.evolution.environment import Environment
from torchgp.evolution.finish import finish, finish_seconds
from torchgp.evolution.generation import audit, start, step
from torchgp.evolution.migration import MIGRATE_EVERY, Peers, agree, migrate
from torchgp.evolution.state import State
from torchgp.fitting.exactness import convinces, exact_fit, may_be_exact
from torchgp.language.front import Result
from torchgp.problems.regression import Regression
from torchgp.settings.search import FALLBACK_SECONDS, FALLBACK_STALL, Settings

#: An exact fit that may be a mere approximation stands after this many generations with no better.
PATIENCE = 40
_CUT_SHORT = ("interrupted", "max_time")


class _Stop(Exception):
    """Ends a generation early; its argument is the reason."""


class Search:
    """Iterate over it for one `State` a generation, then ask for the `result`.

    The clock decides only when to stop, so a seed and a number of generations repeat a search.
    """

    def __init__(
        self, problem: Regression, settings: Settings | None = None, peers: Peers | None = None
    ) -> None:
        self.problem, self.settings, self._peers = problem, settings or Settings(), peers
        self.seed = secrets.randbelow(2**31) if self.settings.seed is None else self.settings.seed
        self._env = Environment(problem, self.settings, self.seed, peers.rank if peers else 0)
        self.device, self.backend = self._env.device, self._env.backend.name
        unlimited = self.settings.max_time is None and self.settings.generations is None
        self.time_limit = FALLBACK_SECONDS if unlimited else self.settings.max_time
        self._stall_limit = self.settings.stall or (FALLBACK_STALL if unlimited else None)
        self.stop_reason: str | None = None
        self._interrupted, self._reserve = False, finish_seconds(self._env, 0.0)
        if peers is not None:
            peers.all_started()
        self._began = time.monotonic()
        with self._working():
            self.state = start(self._env)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def stop(self) -> None:
        """Ends the search soon. It is safe to call from a signal handler or another thread."""
        self._interrupted = True

    def __iter__(self) -> Iterator[State]:
        while self.stop_reason is None:
            before = self.state
            with self._working():
                state, self.stop_reason = self._with_peers(*self._generation())
            # Tensors from inference mode would refuse a user's autograd, but their copies do not.
            population = state.population
            population = population.with_nodes(
                population.codes.clone(), population.constants.clone()
            )
            self.state = replace(state, population=population, loss=state.loss.clone())
            if state.generation > before.generation:
                self._reserve = finish_seconds(self._env, self.elapsed / state.generation)
                yield self.state

    def result(self) -> Result:
        """The polished front and the default pick. The search's own state is left as it is."""
        state = self.state
        with self._working():
            front, pick = finish(state, self._env)
        reason = self.stop_reason or "interrupted"
        return Result(front, pick, state.generation, state.evaluations, self.seed, reason)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with threads(self._env.n_jobs), torch.inference_mode():
            yield

    def _generation(self) -> tuple[State, str | None]:
        """The next state, or the present one if that was cut short; and any reason to stop."""
        self._env.check = self._check
        try:
            self._check()
            state, exact = self._verified(step(self.state, self._env))
            return state, "exact" if exact else self._reason_to_stop(state)
        except _Stop as stop:
            return self.state, stop.args[0]
        finally:
            self._env.check = lambda: None

    def _with_peers(self, state: State, reason: str | None) -> tuple[State, str | None]:
        if self._peers is None:
            return state, reason
        try:
            reason = agree(reason, self._peers)
            if reason in _CUT_SHORT:  # back to the last generation, which may have migrated already
                state = self.state
                due = state.generation % MIGRATE_EVERY != 0
            else:
                due = state.generation % MIGRATE_EVERY == 0 or reason is not None
            if due:
                state = migrate(state, self._env, self._peers)
        except RankLostError:
            reason = "rank_lost"
        return state, reason

    def _check(self) -> None:
        if self._interrupted:
            raise _Stop("interrupted")
        limit = self.time_limit
        if limit is not None and self.elapsed > limit - min(self._reserve, limit / 2):
            raise _Stop("max_time")

    def _verified(self, state: State) -> tuple[State, bool]:
        """Whether to stop at an exact fit. Rows that a near miss gets wrong join the reference."""
        env, reference = self._env, state.samples.reference.data
        if state.stall % PATIENCE or not may_be_exact(state.best_loss, env.problem):
            return state, False
        best = champion(state, env)
        if state.stall == 0 and not convinces(float(env.grammar.nats(best)), state.unexplained):
            return state, False
        exact = exact_fit(best, env.problem, reference, env.backend)
        if exact is None or len(reference) == len(env.table):
            return state, exact is not None
        audited = audit(state, exact.program, env)
        if exact_fit(exact.program, env.problem, audited.samples.reference.data, env.backend):
            return state, True
        return audited, False

    def _reason_to_stop(self, state: State) -> str | None:
        settings, relative = self.settings, self.settings.stop_relative_loss
        thresholds = (
            settings.stop_loss,
            None if relative is None else relative * self.problem.variance,
        )
        if any(limit is not None and state.best_loss <= limit for limit in thresholds):
            return "loss"
        if state.generation == settings.generations:
            return "generations"
        return "stall" if self._stall_limit and state.stall >= self._stall_limit else None
