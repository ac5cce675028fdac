"""Hands the last state of a search to model selection."""

import math
from collections.abc import Callable
from typing import Any

from torchgp.errors import SettingsError
from torchgp.evolution.environment import Environment
from torchgp.evolution.state import State
from torchgp.model_selection.front import results
from torchgp.model_selection.pick import Choice, Findings, choose
from torchgp.problems.scorer import Scorer

#: The finish takes about as long as this many generations, and the front has about this many nodes.
FINISH_GENERATIONS, FINISH_NODES = 5, 1000
SLOW_GENERATION = 0.2  # seconds
NODE_ROWS_A_SECOND = {"cpu": 5e9, "cuda": 1e11}  # on a modest device


def finish_seconds(env: Environment, generation_seconds: float) -> float:
    """About how long `finish` takes, with some to spare."""
    # It works on a few formulas, so it grows more slowly than a generation does.
    generation_seconds = min(generation_seconds, math.sqrt(SLOW_GENERATION * generation_seconds))
    rate = NODE_ROWS_A_SECOND[env.compute_device.type]
    return FINISH_GENERATIONS * generation_seconds + FINISH_NODES * len(env.table) / rate


def finish(state: State, env: Environment) -> tuple[dict[str, Any], Scorer]:
    """The fields of a `Result` that say what was found, and the scorer that gave their losses."""
    valid, reference = state.archive.loss.isfinite(), state.samples.reference
    programs = state.archive.programs[valid]
    if len(programs) == 0:
        raise SettingsError(
            "no formula that keeps to the template, types, units, shapes and limits is defined "
            "on every row yet; loosen them, or search for longer"
        )
    if env.settings.polish:
        findings = Findings(
            state.scorer,
            reference.data,
            reference.probes,
            programs,
            state.best,
            state.exact,
            state.least_loss,
            state.population[state.loss.isfinite()],
            env.guesses,
            state.generation,
            env.problem.positive_columns,
        )
        choice = choose(findings)
    else:
        penalised = state.archive.loss[valid] + env.settings.size_penalty * programs.sizes
        guesses = env.under(state.scorer).refine(env.guesses, reference.data, env.iterations)
        order = penalised.argsort(stable=True)
        choice = Choice(state.scorer, programs[order], programs[:0], guesses.programs)
    return results(choice, sampled=len(reference.data) < len(env.table)), choice.scorer


class Finisher:
    """What follows the last generation. A problem that is one itself finishes in its own way."""

    finish_share = 0.5  # of a time limit, which the finish may take at most

    def finish_seconds(self, env: Environment, generations: int, seconds_each: float) -> float:
        """About how long it takes after so many `generations`."""
        return finish_seconds(env, seconds_each)

    def finish(
        self, state: State, env: Environment, overdue: Callable[[], bool]
    ) -> tuple[dict[str, Any], Scorer]:
        """As `finish`. A long one ends soon after it is `overdue`."""
        return finish(state, env)
