"""The driver: runs generations until there is a reason to stop."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch

from torchgp.engine.garbage import rare_collections
from torchgp.engine.threads import threads
from torchgp.errors import RankLostError, SettingsError
from torchgp.evolution.environment import Environment
from torchgp.evolution.finish import Finisher
from torchgp.evolution.generation import audit, start, step
from torchgp.evolution.migration import MIGRATE_EVERY, Peers, agree, migrate
from torchgp.evolution.snapshot import Arrays, restore, snapshot
from torchgp.evolution.state import State
from torchgp.language.front import Member, Result
from torchgp.model_selection.exactness import convinces, exact_fit, may_be_exact
from torchgp.model_selection.proof import with_proofs
from torchgp.problems.classification import Classification
from torchgp.problems.problem import Problem, TableProblem
from torchgp.settings.search import FALLBACK_SECONDS, FALLBACK_STALL, Settings

#: An exact fit that may be a mere approximation stands after this many generations with no better.
PATIENCE = 40
_CUT_SHORT = ("interrupted", "max_time")


class _Stop(Exception):
    """Ends a generation early; its argument is the reason."""


class Search:
    """Iterate over it for one `State` a generation, then ask for the `result`.

    The clock decides only when to stop, so a seed and a number of generations repeat a search.
    It can `resume` from a `snapshot` of one with the same problem, seed and other settings but
    for when it stops and where it runs. `generations` then counts from the first start.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings | None = None,
        peers: Peers | None = None,
        *,
        resume: Arrays | None = None,
    ) -> None:
        self.problem, self.settings, self._peers = problem, settings or Settings(), peers
        self.seed = secrets.randbelow(2**31) if self.settings.seed is None else self.settings.seed
        for sentence in self.settings.without_effect():
            logging.getLogger("torchgp").warning(sentence)
        with threads(1):
            adapted = problem.adapted(self.settings)
            self._env = Environment(problem, adapted, self.seed, peers.rank if peers else 0)
        self.scorer = self._env.scorer
        self.last_scorer = self.scorer  # of the last `result`, with the noise that it found
        if self.settings.stop_accuracy is not None and not isinstance(problem, Classification):
            raise SettingsError("stop_accuracy: only a classification has an accuracy")
        self.device, self.backend = self._env.compute_device, self._env.backend.name
        unlimited = self.settings.max_time is None and self.settings.generations is None
        self.time_limit = FALLBACK_SECONDS if unlimited else self.settings.max_time
        self._stall_limit = self.settings.stall or (FALLBACK_STALL if unlimited else None)
        self.stop_reason: str | None = None
        self._finisher = problem if isinstance(problem, Finisher) else Finisher()
        self._interrupted = False
        if peers is not None:
            peers.all_started()
        self._began = time.monotonic()
        with self._working():
            self.state = start(self._env) if resume is None else restore(resume, self._env)
        self._first_generation = self.state.generation
        self.finish_seconds = self._finisher.finish_seconds(self._env, self.state.generation, 0.0)
        if self._out_of_generations(self.state):
            self.stop_reason = "generations"

    @property
    def elapsed(self) -> float:
        """The seconds that the search has run."""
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
            self.state = copy(state)  # with all that it has worked out
            vars(self.state).update(population=population, loss=state.loss.clone())
            if state.generation > before.generation:
                each = self.elapsed / (state.generation - self._first_generation)
                self.finish_seconds = self._finisher.finish_seconds(
                    self._env, state.generation, each
                )
                yield self.state

    def snapshot(self) -> Arrays:
        """The state after the last whole generation, as NumPy arrays."""
        return snapshot(self.state, self._env)

    def result(self, polished: bool = True) -> Result:
        """The front and the default pick. The search's own state is left as it is.

        Unless `polished`, they are the state's own, which calls no fitness function again.
        """
        state, reason = self.state, self.stop_reason or "interrupted"
        found: dict[str, Any]
        if polished:
            with self._working():
                found, self.last_scorer = self._finisher.finish(state, self._env, self._overdue)
        else:
            found, self.last_scorer = {"front": state.front, "pick": state.pick}, state.scorer
        if "outliers" in found and isinstance(self.problem, TableProblem):
            found["outliers"] = self.problem.numbered(found["outliers"])
        front = found["front"]
        if reason == "loss" and not self._is_good_enough(front[found["pick"]]):
            good = (place for place, each in enumerate(front) if self._is_good_enough(each))
            found |= {"pick": next(good, found["pick"]), "ties": ()}
        found |= {"generations": state.generation, "evaluations": state.evaluations}
        result = Result(**found, seed=self.seed, stop_reason=reason, polished=polished)
        return with_proofs(result, prover) if (prover := self._env.grammar.prover) else result

    @contextmanager
    def _working(self) -> Iterator[None]:
        with threads(self._env.n_jobs), torch.inference_mode(), rare_collections():
            yield

    def _generation(self) -> tuple[State, str | None]:
        """The next state, or the present one if that was cut short; and any reason to stop."""
        self.scorer.check = self._check
        try:
            self._check()
            state, exact = self._verified(step(self.state, self._env))
            return state, "exact" if exact else self._reason_to_stop(state)
        except _Stop as stop:
            return self.state, stop.args[0]
        finally:
            self.scorer.check = lambda: None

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
                state = migrate(state, self._env.under(state.scorer), self._peers)
        except RankLostError:
            reason = "rank_lost"
        return state, reason

    def _check(self) -> None:
        if self._interrupted:
            raise _Stop("interrupted")
        limit, share = self.time_limit, self._finisher.finish_share
        if limit is not None and self.elapsed > limit - min(self.finish_seconds, share * limit):
            raise _Stop("max_time")

    def _overdue(self) -> bool:
        return self._interrupted or self.elapsed > (self.time_limit or torch.inf)

    def _verified(self, state: State) -> tuple[State, bool]:
        """Whether to stop at an exact fit. Rows that a near miss gets wrong join the reference."""
        scorer, reference = state.scorer, state.samples.reference
        if state.stall % PATIENCE or not may_be_exact(state.least_loss, scorer):
            return state, False
        if state.stall == 0 and not convinces(state.best, scorer, state.unexplained):
            return state, False
        exact = state.exact
        if exact is None or not reference.misses_rows(self._env):
            return state, exact is not None
        audited = audit(state, exact.program, self._env)
        if exact_fit(exact.program, audited.scorer, audited.samples.reference.data):
            return (audited if audited.scorer.is_weighted else state), True
        return audited, False

    def _out_of_generations(self, state: State) -> bool:
        settings = self.settings
        extends = settings.extend_to is not None and state.best_loss > settings.extend_above
        limit = settings.extend_to if extends else settings.generations
        return limit is not None and state.generation >= limit

    def _reaches(self, loss: float) -> bool:
        limit, share, scorer = (
            self.settings.stop_loss,
            self.settings.stop_relative_loss,
            self.scorer,
        )
        if limit is not None and loss <= limit:
            return True
        return share is not None and loss - scorer.lowest <= share * scorer.baseline

    def _is_good_enough(self, member: Member) -> bool:
        accurate = (member.accuracy or 0) >= (self.settings.stop_accuracy or 2)
        # Limits on the loss are in terms that a user can know beforehand: not by the noise.
        plain = (1 - member.r2) * self.scorer.baseline
        return accurate or self._reaches(plain if self.scorer.learns_noise else member.loss)

    def _reason_to_stop(self, state: State) -> str | None:
        settings = self.settings
        if (settings.stop_loss, settings.stop_relative_loss, settings.stop_accuracy) != (None,) * 3:
            leader, data = state.archive.leader, state.samples.reference.data
            (best,) = state.scorer.members(leader, state.archive.loss.min()[None], data)
            if self._is_good_enough(best):
                return "loss"
        if self._out_of_generations(state):
            return "generations"
        return "stall" if self._stall_limit and state.stall >= self._stall_limit else None
