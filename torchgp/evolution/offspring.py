"""Children with their islands, and the population as the makers of children see it."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.evolution.selection import Candidates
from torchgp.evolution.state import State


@dataclass(frozen=True)
class Offspring:
    """Children, with the islands that they are born on."""

    programs: Population
    island_of: Tensor  # (programs,): the island of each

    @classmethod
    def stack(cls, batches: list["Offspring"]) -> "Offspring":
        """All of `batches`, in order."""
        programs = Population.stack([each.programs for each in batches])
        return cls(programs, torch.cat([each.island_of for each in batches]))

    def __getitem__(self, index: Tensor | slice) -> "Offspring":
        return Offspring(trimmed(self.programs[index]), self.island_of[index])


def rates(state: State, env: Environment) -> tuple[float | None, int]:
    """The mutation rate and the tournament size. Adaptive ones explore while the loss is high."""
    settings = env.settings
    if not settings.adaptive:
        return settings.mutation_rate, settings.tournament_size
    heat = state.unexplained**0.25
    rate = 1 - settings.crossover_rate if settings.mutation_rate is None else settings.mutation_rate
    return min(rate * (0.5 + heat), 1), max(round(settings.tournament_size * (1.5 - heat)), 2)


def candidates(state: State, env: Environment) -> Candidates:
    """The population, as selection sees it."""
    programs = state.population
    errors = partial(env.scorer.errors, programs, state.samples.few)
    return Candidates(
        state.loss, programs.sizes, state.rank, env.island_of, errors, rates(state, env)[1]
    )
