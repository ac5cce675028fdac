"""Refining and scoring: a few rows for every child, more for the promising, all for the best."""

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.engine.shapes import select
from torchgp.evolution.archive import Archive
from torchgp.evolution.environment import Environment
from torchgp.evolution.selection import shortfall, undominated
from torchgp.evolution.state import State

FIRST_SHARE = 4  # one iteration in this many is spent on the few rows
PROMISING_SHARE = 0.2  # of children, which are refined further
CONTINUED_SHARE = 0.1  # of parents, likewise
HOPEFULS = 32  # programs a generation, which are scored on the reference rows
AHEAD = 0.998  # a hopeful's loss is below this share of the archive's
CONFIRMED, CONFIRMING_ROWS = 8, 40_000  # of those, how many are refined there: programs and rows


def assess(children: Population, state: State, env: Environment) -> tuple[Population, Tensor]:
    """The population and then the children, refined, with their losses on the larger sample.

    Some of the best parents are refined further too, since their constants may not have converged.
    """
    samples, iterations, nats = state.samples, env.settings.refine_iterations, env.grammar.nats
    children, _ = env.refine(children, samples.few, iterations // FIRST_SHARE)
    loss, count = env.loss(children, samples.many), len(state.population)
    behind = shortfall(loss, nats(children), state.loss, nats(state.population))
    best_children = behind.argsort(stable=True)[: int(PROMISING_SHARE * len(children)) + 1]
    best_parents = (state.rank + count * ~state.fresh).argsort(stable=True)
    promising = torch.cat([best_parents[: int(CONTINUED_SHARE * count)], count + best_children])

    everyone, loss = Population.stack([state.population, children]), torch.cat([state.loss, loss])
    iterations -= iterations // FIRST_SHARE
    refined, better = env.refine(everyone[promising], samples.many, iterations, damping=1e-5)
    constants = everyone.constants.index_copy(0, promising, refined.constants)
    return everyone.with_constants(constants), loss.index_copy(0, promising, better)


def confirm(programs: Population, level: Tensor, state: State, env: Environment) -> Archive:
    """The archive, with those of `programs` that prove better than it on the reference rows.

    `level` is their loss on the larger sample, times their caution.
    """
    archive, nats, reference = state.archive, env.grammar.nats, state.samples.reference
    rivals = env.loss(archive.programs, state.samples.many) * archive.caution
    behind = torch.stack(
        [
            shortfall(level, cost(programs), rivals, cost(archive.programs)).where(
                undominated(level, cost(programs)), torch.inf
            )
            for cost in (lambda each: each.sizes, nats)
        ]
    ).amin(0)
    behind, order = behind.sort(stable=True)
    hopefuls = trimmed(programs[order[select(behind < AHEAD, HOPEFULS)]])
    if len(hopefuls) == 0:
        return archive

    loss = env.loss(hopefuls, reference.data)
    count = min(CONFIRMED, CONFIRMING_ROWS // len(reference.data))
    top = description(hopefuls, loss, state, env).argsort(stable=True)[:count]
    refined, better = env.refine(
        hopefuls[top], reference.data, min(env.settings.refine_iterations, 3), damping=1e-6
    )
    entrants, loss = Population.stack([refined, hopefuls]), torch.cat([better, loss])
    caution = reference.caution(entrants, state.unexplained, env, thorough=True)
    return archive.add(Archive(entrants, loss, caution), env)


def champion(state: State, env: Environment) -> Population:
    """The archive's program with the shortest description."""
    programs, loss = state.archive.programs, state.archive.loss
    return trimmed(programs[description(programs, loss, state, env).argmin()[None]])


def description(programs: Population, loss: Tensor, state: State, env: Environment) -> Tensor:
    """(programs,): the nats of each program and its residuals on the reference rows."""
    rows, level = len(state.samples.reference.data), loss.clamp(min=env.problem.least_loss)
    return env.description(programs, level, rows, env.constant_nats(env.problem.variance, rows))
