"""Refining and scoring: a few rows for every child, more for the promising, all for the best."""

import time
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.environment import Environment
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import Refinement, State
from torchgp.model_selection.pareto import shortfall, undominated
from torchgp.problems.scorer import Refined

FIRST_SHARE = 4  # one iteration in this many is spent on the few rows
PROMISING_SHARE = 0.2  # of children, which are refined further
CONTINUED_SHARE = 0.1  # of parents, likewise
CONTENDERS = 32  # programs a generation, which are scored on the reference rows
AHEAD = 0.998  # a contender's loss is below this share of the archive's
CONFIRMED, CONFIRMING_ROWS = 8, 40_000  # of those, how many are refined there: programs and rows


class Assessed(NamedTuple):
    """The population, and then the children."""

    inherited: Population  # with the constants that they pass on
    programs: Population  # with the constants that they were scored at
    loss: Tensor  # on the larger sample
    refinement: Refinement


def assess(children: Population, state: State, env: Environment, rng: Random) -> Assessed:
    """Some of the best parents are refined further too, since they may not have converged."""
    samples, nats, count = state.samples, env.grammar.nats, len(state.population)
    iterations, share = env.iterations_after(state.generation), env.settings.refine_share
    born = Population.stack([state.population, children])
    if iterations == 0:
        loss = torch.cat([state.loss, env.loss(children, samples.many)])
        return Assessed(born, born, loss, Refinement(0, state.loss.new_zeros(()), 0.0))

    chosen = torch.arange(len(children))
    if share < 1:
        chosen = rng.uniform(len(children)).argsort()[: max(round(share * len(children)), 1)]
    began = time.perf_counter()
    first = env.refine(
        children[chosen] if share < 1 else children,
        samples.few,
        iterations // FIRST_SHARE,
        keeps_shapes=False,
    )
    seconds = time.perf_counter() - began
    children = children.with_constants(
        children.constants.index_copy(0, chosen, first.programs.constants)
    )
    scored = share == 1 and not env.scorer.sampled
    loss = first.loss if scored else env.loss(children, samples.many)

    behind = shortfall(loss, nats(children), state.loss, nats(state.population))[chosen]
    best_children = chosen[behind.argsort(stable=True)[: int(PROMISING_SHARE * len(chosen)) + 1]]
    best_parents = (state.rank + count * ~state.fresh).argsort(stable=True)
    promising = torch.cat(
        [best_parents[: int(CONTINUED_SHARE * share * count)], count + best_children]
    )
    everyone = born.with_constants(Population.stack([state.population, children]).constants)
    began = time.perf_counter()
    second = env.refine(
        everyone[promising], samples.many, iterations - iterations // FIRST_SHARE, 1e-5
    )
    seconds += time.perf_counter() - began

    everyone = everyone.with_constants(
        everyone.constants.index_copy(0, promising, second.programs.constants)
    )
    loss = torch.cat([state.loss, loss]).index_copy(0, promising, second.loss)
    gain = (_decades(first, env) + _decades(second, env)) / max(len(chosen), 1)
    inherited = everyone if env.settings.inheritance == "lamarckian" else born
    return Assessed(inherited, everyone, loss, Refinement(len(chosen), gain, seconds))


def _decades(refined: Refined, env: Environment) -> Tensor:
    return (
        (env.level(refined.first_loss) / env.level(refined.loss)).log10().nan_to_num(0, 0, 0).sum()
    )


def confirm(
    programs: Population, loss: Tensor, level: Tensor, state: State, env: Environment
) -> Archive:
    """The archive, with those of `programs` that prove better than it on the reference rows.

    `loss` is theirs on the larger sample, and `level` is that times their penalty.
    """
    archive, nats, reference = state.archive, env.grammar.nats, state.samples.reference
    rivals = env.loss(archive.programs, state.samples.many) if env.scorer.sampled else archive.loss
    behind = torch.stack(
        [
            shortfall(
                level, cost(programs), rivals * archive.penalty, cost(archive.programs)
            ).where(undominated(level, cost(programs)), torch.inf)
            for cost in (lambda each: each.sizes, nats)
        ]
    ).amin(0)
    behind, order = behind.sort(stable=True)
    chosen = order[behind < AHEAD][:CONTENDERS]
    contenders = trimmed(programs[chosen])
    if len(contenders) == 0:
        return archive

    known = not env.scorer.sampled and env.settings.inheritance == "lamarckian"
    loss = loss[chosen] if known else env.loss(contenders, reference.data)
    if iterations := min(env.iterations_after(state.generation), 3):
        count = min(CONFIRMED, CONFIRMING_ROWS // len(reference.data))
        top = state.description(contenders, loss).argsort(stable=True)[:count]
        refined, better, _ = env.refine(contenders[top], reference.data, iterations, damping=1e-6)
        contenders, loss = Population.stack([refined, contenders]), torch.cat([better, loss])
    penalty = reference.penalty(contenders, state.unexplained, env, thorough=True)
    return archive.add(Archive(contenders, loss, penalty), env)
