"""The programs that an island begins with."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.environment import Environment
from torchgp.evolution.random_trees import TreeSampler
from torchgp.evolution.randomness import Random
from torchgp.evolution.samples import Samples
from torchgp.evolution.state import State

INITIAL_DEPTH = 4
ATTEMPTS = 4  # at a random program that keeps to the user's rules


def random_population(samples: Samples, env: Environment, rng: Random) -> tuple[Population, Tensor]:
    """A population of random programs, and their losses; infinite for one that breaks a rule."""
    grammar, sampler = env.grammar, TreeSampler(env.grammar, env.settings, rng, samples.relevance)
    arguments = env.population_size, INITIAL_DEPTH, env.settings.initialisation
    programs = sampler.individuals(*arguments)
    for _ in range(0 if grammar.is_simple else ATTEMPTS):
        programs = programs.where(grammar.within_limits(programs), sampler.individuals(*arguments))
    loss = env.loss(programs, samples.many)
    return programs, loss.where(grammar.within_limits(programs), torch.inf)


def with_guesses(state: State, env: Environment) -> State:
    """The first state, with the user's guesses refined, on every island and in the archive."""
    if len(env.guesses) == 0:
        return state
    guesses, loss, _ = env.refine(env.guesses, state.samples.reference.data, env.iterations)
    archive = state.archive.add(Archive(guesses, loss, torch.ones_like(loss)), env)
    seat = torch.arange(len(env.island_of)) - torch.searchsorted(env.island_of, env.island_of)
    free, which = seat >= len(guesses), (seat + env.island_of) % len(guesses)
    population = state.population.where(free, guesses[which])
    loss = state.loss.where(free, env.loss(guesses, state.samples.many)[which])
    # An island of age zero would take no notice of its parents in guided mutation.
    islands = replace(state.islands, age=state.islands.age + 1)
    rank = loss.argsort(stable=True).argsort()
    return replace(
        state, population=population, loss=loss, rank=rank, archive=archive, islands=islands
    )
