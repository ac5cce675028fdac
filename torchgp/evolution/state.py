"""What changes from one generation to the next."""

from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.islands import Islands
from torchgp.evolution.samples import Samples
from torchgp.evolution.selection import undominated
from torchgp.language.front import Member
from torchgp.problems.regression import Regression


@dataclass(frozen=True, eq=False)
class State:
    """A search after a generation. Later generations never change it."""

    generation: int
    evaluations: int  # programs that have been refined and scored
    population: Population = field(repr=False)  # island after island
    loss: Tensor = field(repr=False)  # (programs,) on the present sample; infinite if invalid
    rank: Tensor = field(repr=False)  # (programs,) within the island, lower first
    fresh: Tensor = field(repr=False)  # (programs,): whether refinement may still gain
    archive: Archive = field(repr=False)
    samples: Samples = field(repr=False)
    seen: Tensor = field(repr=False)  # (slots,): hashes of programs that have been scored
    islands: Islands = field(repr=False)
    record: float  # the shortest description in the archive, in nats
    stall: int  # generations since that fell
    problem: Regression = field(repr=False)

    @cached_property
    def best_loss(self) -> float:
        return float(self.archive.loss.min())

    @property
    def unexplained(self) -> float:
        """The best loss, as a share of the target's variance."""
        return self.best_loss / max(self.problem.variance, self.problem.least_loss)

    @cached_property
    def front(self) -> tuple[Member, ...]:
        """The best formula of each size so far, unpolished; scored on a sample of a large table."""
        programs, loss = self.archive.programs, self.archive.loss
        kept = undominated(loss, programs.sizes)
        pairs = zip(programs[kept].expressions(), loss[kept].tolist(), strict=True)
        members = [Member(formula, value, self.problem.r2(value)) for formula, value in pairs]
        return tuple(sorted(members, key=lambda member: member.size))
