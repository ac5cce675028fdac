"""The first state of a search, and the step from each to the next."""

from dataclasses import replace

import torch

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.engine.shapes import fixed_room, fixed_shapes
from torchgp.evolution.archive import Archive
from torchgp.evolution.assessment import assess, confirm, description
from torchgp.evolution.breeding import breed
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.initialise import random_trees
from torchgp.evolution.islands import Islands, merits
from torchgp.evolution.samples import Reference, Samples, resample
from torchgp.evolution.selection import survivors
from torchgp.evolution.state import State

INITIAL_DEPTH = 4
HASH_SLOTS = 1 << 17
RESAMPLE_AT, RESAMPLE_EVERY = (2, 5), 10  # generations
#: A large table is read whole, to find rows that the sample misses, at this many rows a generation.
AUDIT_ROWS = 100_000
STILL_GAINING = 0.98  # a loss that refinement takes below this share of itself may fall further


def start(env: Environment) -> State:
    chance, count = env.chance(0), env.population_size
    reference = Reference.first(env, chance)
    mean = env.grammar.constant(reference.data.X.new_full((1,), env.problem.mean))
    loss = env.loss(mean, reference.data)
    archive = Archive(mean, loss, torch.ones_like(loss))
    samples = resample(reference, mean, 1.0, 0, env, chance)
    population = _founders(samples, env, chance)
    loss = env.loss(population, samples.many)
    return State(
        generation=0,
        evaluations=count,
        population=population,
        loss=loss,
        rank=loss.argsort(stable=True).argsort(),
        fresh=torch.zeros_like(loss, dtype=torch.bool),
        archive=archive,
        samples=samples,
        seen=torch.zeros(HASH_SLOTS, dtype=torch.long, device=env.device),
        islands=Islands.new(env),
        record=torch.inf,
        stall=0,
        problem=env.problem,
    )


def step(state: State, env: Environment) -> State:
    """The next generation, which follows from `state` and the seed alone."""
    chance = env.chance(state.generation + 1)
    state = _refreshed(state, env, chance)
    with fixed_shapes(env.room):
        return _restart_stalled(_evolved(state, env, chance), env, chance)


def _evolved(state: State, env: Environment, chance: Chance) -> State:
    """Select, vary and simplify; refine and score; survive; archive."""
    brood, seen = breed(state, env, chance)
    everyone, loss = assess(brood.programs, state, env)
    caution = state.samples.reference.caution(everyone, state.unexplained, env, thorough=False)
    level = loss.clamp(min=env.problem.least_loss) * caution
    homes = torch.cat([env.homes, brood.homes])
    kept, rank = survivors(level, env.grammar.nats(everyone), homes, env.homes, env.islands)
    archive = confirm(everyone, level, state, env)

    gaining = loss[: len(state.loss)] < STILL_GAINING * state.loss
    record = float(description(archive.programs, archive.loss, state, env).min())
    gained = record < state.record - 1
    return replace(
        state,
        generation=state.generation + 1,
        evaluations=state.evaluations + len(brood.programs),
        population=trimmed(everyone[kept]),
        loss=loss[kept],
        rank=rank,
        fresh=torch.cat([gaining, torch.ones_like(brood.homes, dtype=torch.bool)])[kept],
        archive=archive,
        seen=seen,
        record=record if gained else state.record,
        stall=0 if gained else state.stall + 1,
    )


def audit(state: State, leader: Population, env: Environment) -> State:
    """The state on new reference rows, among which are those that `leader` gets most wrong."""
    chance = env.chance(state.generation, 1)
    reference = state.samples.reference.audited(leader, env, chance)
    archive = replace(state.archive, loss=env.loss(state.archive.programs, reference.data))
    samples = replace(state.samples, reference=reference)
    record = float(description(archive.programs, archive.loss, state, env).min())
    return _resampled(replace(state, archive=archive, samples=samples, record=record), env, chance)


def _founders(samples: Samples, env: Environment, chance: Chance) -> Population:
    count, method = env.population_size, env.settings.initialisation
    return random_trees(count, INITIAL_DEPTH, method, env.grammar, samples.relevance, chance)


def _refreshed(state: State, env: Environment, chance: Chance) -> State:
    """With new samples where they are due."""
    generation, rows = state.generation, len(env.table)
    audit_every = RESAMPLE_EVERY * max(-(rows // -(AUDIT_ROWS * RESAMPLE_EVERY)), 3)
    if generation and generation % audit_every == 0 and rows > len(state.samples.reference.data):
        return audit(state, state.archive.leader, env)
    due = generation in RESAMPLE_AT or (generation > 0 and generation % RESAMPLE_EVERY == 0)
    return _resampled(state, env, chance) if due else state


def _resampled(state: State, env: Environment, chance: Chance) -> State:
    reference, leader = state.samples.reference, state.archive.leader
    samples = resample(reference, leader, state.unexplained, state.generation, env, chance)
    population, loss = env.refine(
        state.population, samples.many, min(env.settings.refine_iterations, 2)
    )
    shift = merits(population, loss, env) - merits(state.population, state.loss, env)
    islands = replace(state.islands, record=state.islands.record + shift.nan_to_num(0, 0, 0))
    return replace(state, samples=samples, population=population, loss=loss, islands=islands)


def _restart_stalled(state: State, env: Environment, chance: Chance) -> State:
    merit = merits(state.population, state.loss, env)
    islands = state.islands.advance(merit, state.unexplained > env.noisy, env)
    if not fixed_room() and islands.age.all():
        return replace(state, islands=islands)
    lives = islands.age[env.homes] > 0
    population = state.population.where(lives, _founders(state.samples, env, chance))
    loss = state.loss.where(lives, env.loss(population, state.samples.many))
    return replace(state, population=population, loss=loss, islands=islands)
