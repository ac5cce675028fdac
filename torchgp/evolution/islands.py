"""Subpopulations that evolve apart, each under a size limit of its own, and start afresh."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment

GAIN = 0.1  # the fall in an island's score that counts as progress
SCORE_PER_NAT = 0.03
#: A short law hides among long approximations, so most islands keep to a share of the size limit.
#: They take turns at these, from one start to the next. The first island always has the whole.
SIZE_SHARES = (0.32, 0.45, 0.62, 0.27, 0.38, 0.52, 0.8)
LEAST_CAP = 15


@dataclass(frozen=True)
class Islands:
    """All are (islands,)."""

    age: Tensor  # generations since each began
    stall: Tensor  # generations since each gained
    record: Tensor  # the score at which it last gained
    starts: Tensor  # how often it has begun afresh
    caps: Tensor  # the most nodes in a child

    @classmethod
    def new(cls, env: Environment) -> "Islands":
        """Islands with no history."""
        zeros = torch.zeros(env.islands, dtype=torch.long)
        return cls(zeros, zeros, zeros.double() + torch.inf, zeros, zeros + env.grammar.max_size)

    def advance(self, score: Tensor, noisy: bool, env: Environment) -> "Islands":
        """One generation on. Those whose age is back at zero must be founded again.

        On `noisy` data accuracy is scarcer than brevity, so islands live longer and have no caps.
        """
        gained = score < self.record - GAIN
        stall = (self.stall + 1) * ~gained
        number = torch.arange(env.islands)
        patience = (env.settings.restart_after or 2**60) * (1 + 2 * noisy)
        lives = (stall < patience) | (number == score.argmin())
        starts, most = self.starts + ~lives, env.grammar.max_size
        turn = (number - 1 + starts * max(env.islands - 1, 1)) % len(SIZE_SHARES)
        caps = (
            (most * score.new_tensor(SIZE_SHARES)[turn])
            .long()
            .clamp(min(LEAST_CAP * len(env.grammar.architecture.parts), most), most)
        )
        record = score.where(gained, self.record).where(lives, torch.inf)
        caps = caps.masked_fill((number == 0) | noisy | (not env.settings.restart_after), most)
        return Islands((self.age + 1) * lives, stall * lives, record, starts, caps)


def island_scores(population: Population, loss: Tensor, env: Environment) -> Tensor:
    """(islands,): the best balance of accuracy and simplicity on each; lower is better."""
    score = env.level(loss).log() + SCORE_PER_NAT * env.grammar.nats(population)
    return score.new_full((env.islands,), torch.inf).scatter_reduce_(
        0, env.island_of, score, "amin"
    )
