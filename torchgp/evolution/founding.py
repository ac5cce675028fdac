"""The programs that an island begins with."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.initialise import Supply
from torchgp.evolution.samples import Samples
from torchgp.evolution.state import State

INITIAL_DEPTH = 4
ATTEMPTS = 4  # at a random program that keeps to the user's rules


def founders(samples: Samples, env: Environment, chance: Chance) -> tuple[Population, Tensor]:
    """A population of random programs, and their losses; infinite for one that breaks a rule."""
    grammar, supply = env.grammar, Supply(env.grammar, env.settings, chance, samples.relevance)
    arguments = env.population_size, INITIAL_DEPTH, env.settings.initialisation
    programs = supply.individuals(*arguments)
    for _ in range(0 if grammar.is_simple else ATTEMPTS):
        programs = programs.where(grammar.within_limits(programs), supply.individuals(*arguments))
    loss = env.loss(programs, samples.many)
    return programs, loss.where(grammar.within_limits(programs), torch.inf)


def with_guesses(state: State, env: Environment) -> State:
    """The first state, with the user's guesses refined, on every island and in the archive."""
    if len(env.guesses) == 0:
        return state
    guesses, loss, _ = env.refine(env.guesses, state.samples.reference.data, env.iterations)
    archive = state.archive.add(Archive(guesses, loss, torch.ones_like(loss)), env)
    seat = torch.arange(len(env.homes), device=env.device) - torch.searchsorted(
        env.homes, env.homes
    )
    free, which = seat >= len(guesses), (seat + env.homes) % len(guesses)
    population = state.population.where(free, guesses[which])
    loss = state.loss.where(free, env.loss(guesses, state.samples.many)[which])
    # An island of age zero would take no notice of its parents in guided mutation.
    islands = replace(state.islands, age=state.islands.age + 1)
    rank = loss.argsort(stable=True).argsort()
    return replace(
        state, population=population, loss=loss, rank=rank, archive=archive, islands=islands
    )
