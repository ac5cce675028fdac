"""The best program of every size, and of every length of description."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.selection import undominated


@dataclass(frozen=True)
class Archive:
    """All are scored on the same rows, so the loss at a size never rises."""

    programs: Population
    loss: Tensor  # (programs,)

    def add(
        self, programs: Population, loss: Tensor, grammar: Grammar, least_loss: float
    ) -> "Archive":
        everyone, loss = Population.stack([self.programs, programs]), torch.cat([self.loss, loss])
        level = loss.clamp(min=least_loss)
        kept = undominated(level, everyone.sizes) | undominated(
            level, grammar.nats(everyone).round()
        )
        return Archive(trimmed(everyone[kept]), loss[kept])

    @property
    def leader(self) -> Population:
        return self.programs[self.loss.argmin()[None]]
