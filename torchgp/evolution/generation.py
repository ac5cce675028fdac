"""The first state of a search, and the step from each to the next."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.breeding import Brood, groom, guided_children, random_children, unseen
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.initialise import random_trees
from torchgp.evolution.samples import Samples, reference_rows, resample
from torchgp.evolution.selection import shortfall, survivors, undominated
from torchgp.evolution.state import State
from torchgp.fitting.linear import solve_weights

INITIAL_DEPTH = 4
HASH_SLOTS = 1 << 17
RESAMPLE_EVERY = 8  # generations
PROMISING_SHARE = 0.2  # of children, which are refined further
CONFIRMED = 8  # programs a generation, which are refined on the reference rows
CONFIRMING_ROWS = 40_000  # rows times programs, at most
ISLAND_GAIN = 0.05  # the fall in merit that counts as an island's progress
MERIT_PER_NAT = 0.02


def start(env: Environment) -> State:
    chance, count = Chance(env.device, env.seed, 0), env.settings.population_size
    reference = reference_rows(env, chance)
    mean = env.grammar.constant(
        torch.tensor([env.problem.mean], dtype=torch.float64, device=env.device)
    )
    archive = Archive(mean, env.loss(mean, reference))
    samples = resample(env, reference, mean, 0, chance, None)
    population = _founders(count, samples, env, chance)
    zeros = torch.zeros(env.islands, dtype=torch.long, device=env.device)
    return State(
        generation=0,
        evaluations=count,
        population=population,
        loss=(loss := env.loss(population, samples.many)),
        rank=loss.argsort(stable=True).argsort(),
        archive=archive,
        samples=samples,
        seen=zeros.new_zeros(HASH_SLOTS),
        island_age=zeros,
        island_stall=zeros,
        island_record=zeros + torch.inf,
        record=torch.inf,
        stall=0,
        problem=env.problem,
    )


def step(state: State, env: Environment) -> State:
    """Select, vary, simplify, refine, score, survive, archive."""
    chance = Chance(env.device, env.seed, state.generation + 1)
    if state.generation and (state.generation % RESAMPLE_EVERY == 0 or state.generation == 4):
        state = _resampled(state, env, chance)
    brood = Brood.stack(random_children(state, env, chance) + guided_children(state, env, chance))
    env.check()
    brood, seen = unseen(groom(brood, env), state, env, chance)
    children, loss = _assess(brood.programs, state, env)

    everyone = Population.stack([state.population, children])
    losses, homes = torch.cat([state.loss, loss]), torch.cat([env.homes, brood.homes])
    level = losses.clamp(min=env.problem.least_loss)
    kept, rank = survivors(level, env.grammar.nats(everyone), homes, env.homes)
    archive = _confirm(children, loss, state, env)
    record = float(_description(archive.programs, archive.loss, state, env).min())
    gained = record < state.record - 1
    state = replace(
        state,
        generation=state.generation + 1,
        evaluations=state.evaluations + len(children),
        population=trimmed(everyone[kept]),
        loss=losses[kept],
        rank=rank,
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
    record = (
        state.island_record
        + _merit(population, loss, env)
        - _merit(state.population, state.loss, env)
    )
    return replace(
        state,
        samples=samples,
        population=population,
        loss=loss,
        island_record=record.nan_to_num(torch.inf, torch.inf),
    )


def _assess(children: Population, state: State, env: Environment) -> tuple[Population, Tensor]:
    """Refines every child on a few rows and the promising on many, where all are scored."""
    samples, iterations = state.samples, env.settings.refine_iterations
    if iterations == 0 or len(children) == 0:
        return children, env.loss(children, samples.many)
    children = solve_weights(children, samples.few, env.backend)
    children, _ = env.refine(children, samples.few, iterations // 2)
    loss = env.loss(children, samples.many)
    behind = shortfall(
        loss, env.grammar.nats(children), state.loss, env.grammar.nats(state.population)
    )
    promising = behind.argsort(stable=True)[: int(PROMISING_SHARE * len(children)) + 1]
    refined, better = env.refine(
        children[promising], samples.many, iterations - iterations // 2, 1e-5
    )
    constants = children.constants.index_copy(0, promising, refined.constants)
    return children.with_constants(constants), loss.index_copy(0, promising, better)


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
    hopefuls = trimmed(children[best & (behind < 0.999)])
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


def _merit(population: Population, loss: Tensor, env: Environment) -> Tensor:
    """(islands,): the best balance of accuracy and simplicity on each."""
    merit = loss.clamp(min=env.problem.least_loss).log() + MERIT_PER_NAT * env.grammar.nats(
        population
    )
    return merit.new_full((env.islands,), torch.inf).scatter_reduce_(0, env.homes, merit, "amin")


def _restart_stalled(state: State, env: Environment, chance: Chance) -> State:
    merit = _merit(state.population, state.loss, env)
    gained = merit < state.island_record - ISLAND_GAIN
    stall = (state.island_stall + 1) * ~gained
    restart = stall >= env.settings.restart_after
    restart[merit.argmin()] = False
    state = replace(
        state,
        island_age=(state.island_age + 1) * ~restart,
        island_stall=stall * ~restart,
        island_record=merit.where(gained, state.island_record).masked_fill(restart, torch.inf),
    )
    if not restart.any():
        return state
    founders = _founders(len(env.homes), state.samples, env, chance)
    population = founders.where(restart[env.homes], state.population)
    return replace(state, population=population, loss=env.loss(population, state.samples.many))
