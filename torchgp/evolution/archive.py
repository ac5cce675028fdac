"""The best program of every size, and of every length of description."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.model_selection.pareto import undominated

CAPACITY_PER_NODE = 6  # more than the sizes and lengths of description that there are


@dataclass(frozen=True)
class Archive:
    """All are scored on the same rows, and again when those or the noise model change."""

    programs: Population
    loss: Tensor  # (programs,)
    penalty: Tensor  # (programs,): the factor on the loss of one that blows up near the data

    def add(self, other: "Archive", env: Environment) -> "Archive":
        """The Pareto-optimal programs of both, with and without their penalties."""
        programs = Population.stack([self.programs, other.programs])
        loss, penalty = torch.cat([self.loss, other.loss]), torch.cat([self.penalty, other.penalty])
        level = env.level(loss).where(penalty.isfinite(), torch.inf)
        kept = undominated(level, programs.sizes) | undominated(level * penalty, programs.sizes)
        kept |= undominated(level * penalty, env.grammar.nats(programs).round())
        kept[0] |= ~kept.any()  # until some program is valid
        index = kept.nonzero()[: CAPACITY_PER_NODE * env.grammar.max_size, 0]
        return Archive(trimmed(programs[index]), loss.where(kept, torch.inf)[index], penalty[index])

    @property
    def leader(self) -> Population:
        """The program with the least loss."""
        return trimmed(self.programs[self.loss.argmin()[None]])
