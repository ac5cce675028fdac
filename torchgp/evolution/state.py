"""What changes from one generation to the next."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.engine.threads import threads
from torchgp.evolution.archive import Archive
from torchgp.evolution.islands import Islands
from torchgp.evolution.samples import Samples
from torchgp.language.front import Member
from torchgp.model_selection.description import Description
from torchgp.model_selection.exactness import Exact
from torchgp.model_selection.pareto import undominated
from torchgp.model_selection.pick import certainly_exact
from torchgp.problems.scorer import Scorer


class Refinement(NamedTuple):
    """What refinement gained and cost in one generation."""

    programs: int  # children that were refined
    gain: Tensor  # the factors of ten by which it lowered losses, for each such child
    seconds: float  # the search's course never depends on it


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
    islands: Islands = field(repr=False)
    record: float  # the shortest description in the archive, in nats
    stall: int  # generations since that fell
    refinement: Refinement = field(repr=False)
    scorer: Scorer = field(repr=False)

    @cached_property
    def least_loss(self) -> float:
        """As the scorer counts it, from zero."""
        return float(self.archive.loss.min())

    @property
    def best_loss(self) -> float:
        """The least loss in the archive."""
        return self.least_loss + self.scorer.lowest

    @property
    def unexplained(self) -> float:
        """The best loss, as a share of the target's variance."""
        return self.scorer.unexplained(self.least_loss)

    def description(self, programs: Population, loss: Tensor) -> Tensor:
        """(programs,): the nats of each program and of its `loss` on the reference rows."""
        return self.prices.estimate(programs, loss)

    @cached_property
    def prices(self) -> Description:
        """Those of the quick estimate, which do not change as the loss falls."""
        scorer = self.scorer
        return Description(scorer, self.samples.reference.data, scorer.baseline, scorer.least_loss)

    @cached_property
    def exact(self) -> Exact | None:
        """The best program, polished, if it fits the reference rows exactly."""
        return certainly_exact(self.best, self.scorer, self.samples.reference.data)

    @cached_property
    def best(self) -> Population:
        """The archive's program with the shortest description."""
        programs, loss = self.archive.programs, self.archive.loss
        return trimmed(programs[self.description(programs, loss).argmin()[None]])

    @property
    def front(self) -> tuple[Member, ...]:
        """The best formula of each size so far, unpolished; scored on a sample of a large table."""
        return self._front[0]

    @property
    def pick(self) -> int:
        """The place in `front` of the shortest description."""
        return self._front[1]

    @cached_property
    @threads(1)
    def _front(self) -> tuple[tuple[Member, ...], int]:
        programs, loss = self.archive.programs, self.archive.loss
        sizes = self.scorer.sizes(programs)
        kept = undominated(loss, sizes)
        kept[0] |= ~kept.any()
        order = kept.nonzero()[:, 0][sizes[kept].argsort()]
        programs, loss = programs[order], loss[order]
        members = self.scorer.shown(programs, loss, self.samples.reference.data)
        return tuple(members), int(self.description(programs, loss).argmin())

    @property
    def mean_size(self) -> float:
        """The mean number of nodes in the population."""
        return float(self.population.sizes.double().mean())

    @property
    @threads(1)
    def diversity(self) -> float:
        """The share of the population that is left when programs of one shape count once."""
        return len(self.population.shape_hashes().unique()) / len(self.population)
