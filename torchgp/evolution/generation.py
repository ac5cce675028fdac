"""The first state of a search, and the step from each to the next."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.breeding import breed
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.initialise import random_trees
from torchgp.evolution.islands import Islands, merits
from torchgp.evolution.samples import Samples, reference_rows, resample
from torchgp.evolution.selection import shortfall, survivors, undominated
from torchgp.evolution.state import State

INITIAL_DEPTH = 4
HASH_SLOTS = 1 << 17
RESAMPLE_EVERY = 10  # generations
PROMISING_SHARE = 0.2  # of children, which are refined further
CONTINUED_SHARE = 0.1  # of parents, likewise
CONFIRMED = 8  # programs a generation, which are refined on the reference rows
CONFIRMING_ROWS = 40_000  # rows times programs, at most


def start(env: Environment) -> State:
    chance, count = Chance(env.device, env.seed, 0), env.settings.population_size
    reference = reference_rows(env, chance)
    mean = env.grammar.constant(
        torch.tensor([env.problem.mean], dtype=torch.float64, device=env.device)
    )
    archive = Archive(mean, env.loss(mean, reference))
    samples = resample(env, reference, mean, 0, chance, None)
    population = _founders(count, samples, env, chance)
    return State(
        generation=0,
        evaluations=count,
        population=population,
        loss=(loss := env.loss(population, samples.many)),
        rank=loss.argsort(stable=True).argsort(),
        fresh=loss.isnan(),
        archive=archive,
        samples=samples,
        seen=torch.zeros(HASH_SLOTS, dtype=torch.long, device=env.device),
        islands=Islands.new(env),
        record=torch.inf,
        stall=0,
        problem=env.problem,
    )


def step(state: State, env: Environment) -> State:
    """Select, vary, simplify, refine, score, survive, archive."""
    chance = Chance(env.device, env.seed, state.generation + 1)
    if state.generation and (state.generation % RESAMPLE_EVERY == 0 or state.generation in (2, 5)):
        state = _resampled(state, env, chance)
    brood, seen = breed(state, env, chance)
    everyone, losses = _assess(brood.programs, state, env)
    homes = torch.cat([env.homes, brood.homes])
    level = losses.clamp(min=env.problem.least_loss)
    kept, rank = survivors(level, env.grammar.nats(everyone), homes, env.homes)
    archive = _confirm(everyone, losses, state, env)
    record = float(_description(archive.programs, archive.loss, state, env).min())
    gained = record < state.record - 1
    state = replace(
        state,
        generation=state.generation + 1,
        evaluations=state.evaluations + len(brood.programs),
        population=trimmed(everyone[kept]),
        loss=losses[kept],
        rank=rank,
        fresh=torch.cat([losses[: len(state.loss)] < 0.98 * state.loss, brood.homes >= 0])[kept],
        archive=archive,
        seen=seen,
        record=record if gained else state.record,
        stall=0 if gained else state.stall + 1,
    )
    return _restart_stalled(state, env, chance)


def _founders(count: int, samples: Samples, env: Environment, chance: Chance) -> Population:
    method = env.settings.initialisation
    return random_trees(count, INITIAL_DEPTH, method, env.grammar, samples.relevance, chance)


def _resampled(state: State, env: Environment, chance: Chance) -> State:
    samples = resample(
        env, state.samples.reference, state.archive.leader, state.generation, chance, state.samples
    )
    population, loss = env.refine(
        state.population, samples.many, min(env.settings.refine_iterations, 2)
    )
    shift = merits(population, loss, env) - merits(state.population, state.loss, env)
    islands = replace(state.islands, record=state.islands.record + shift.nan_to_num(0, 0, 0))
    return replace(state, samples=samples, population=population, loss=loss, islands=islands)


def _assess(children: Population, state: State, env: Environment) -> tuple[Population, Tensor]:
    """The population and then the children, with their losses on the larger sample.

    Every child is refined on a few rows. The promising go on with more rows and iterations, as do
    some of the best parents, whose constants may not have converged yet.
    """
    samples, iterations, nats = state.samples, env.settings.refine_iterations, env.grammar.nats
    children, _ = env.refine(children, samples.few, iterations // 4)
    loss = env.loss(children, samples.many)
    behind = shortfall(loss, nats(children), state.loss, nats(state.population))
    best_children = behind.argsort(stable=True)[: int(PROMISING_SHARE * len(children)) + 1]
    best_parents = (state.rank + ~state.fresh * len(state.rank)).argsort(stable=True)[
        : int(CONTINUED_SHARE * len(state.rank))
    ]
    promising = torch.cat([best_parents, len(state.rank) + best_children])

    everyone, loss = Population.stack([state.population, children]), torch.cat([state.loss, loss])
    refined, better = env.refine(
        everyone[promising], samples.many, iterations - iterations // 4, 1e-5
    )
    constants = everyone.constants.index_copy(0, promising, refined.constants)
    return everyone.with_constants(constants), loss.index_copy(0, promising, better)


def _confirm(children: Population, loss: Tensor, state: State, env: Environment) -> Archive:
    """The archive, with the children that prove better than it on the reference rows."""
    archive, grammar, reference = state.archive, env.grammar, state.samples.reference
    least = env.problem.least_loss
    level = loss.clamp(min=least)
    best = undominated(level, children.sizes) | undominated(level, grammar.nats(children))
    rivals = env.loss(archive.programs, state.samples.many)
    behind = shortfall(loss, children.sizes, rivals, archive.programs.sizes)
    behind = behind.minimum(
        shortfall(loss, grammar.nats(children), rivals, grammar.nats(archive.programs))
    )
    hopefuls = trimmed(children[best & (behind < 0.998)])
    if len(hopefuls) == 0:
        return archive
    loss = env.loss(hopefuls, reference)
    merit = _description(hopefuls, loss, state, env)
    top = merit.argsort(stable=True)[: min(CONFIRMED, CONFIRMING_ROWS // len(reference))]
    refined, better = env.refine(
        hopefuls[top], reference, min(env.settings.refine_iterations, 3), 1e-6
    )
    return archive.add(
        Population.stack([refined, hopefuls]), torch.cat([better, loss]), grammar, least
    )


def _description(programs: Population, loss: Tensor, state: State, env: Environment) -> Tensor:
    rows, level = len(state.samples.reference), loss.clamp(min=env.problem.least_loss)
    return env.description(programs, level, rows, env.constant_nats(env.problem.variance, rows))


def _restart_stalled(state: State, env: Environment, chance: Chance) -> State:
    merit = merits(state.population, state.loss, env)
    unexplained = state.best_loss / max(env.problem.variance, env.problem.least_loss)
    islands = state.islands.advance(merit, unexplained, env)
    if islands.age.all():
        return replace(state, islands=islands)
    founders = _founders(len(env.homes), state.samples, env, chance)
    population = state.population.where(islands.age[env.homes] > 0, founders)
    loss = env.loss(population, state.samples.many)
    return replace(state, population=population, loss=loss, islands=islands)
