"""Few rows first: the nested samples on which children are refined, ranked and confirmed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.stocking import COMBINED_VARIABLES, Core, cores
from torchgp.problems.relevance import Relevance
from torchgp.problems.sampling import draw, spread
from torchgp.problems.vicinity import Vicinity

REFERENCE_ROWS = 1 << 14  # the archive is scored on all rows, up to this many
RANKING_FACTOR = 4  # children are ranked on this many times the rows that first refine them
PINNED_ODDS = 8  # a row that is drawn with this many times the usual odds stays
RELEVANCE_ROWS = 2048
RANKING_POINTS = 128  # of the vicinity
#: Samples double for each factor of NOISE_STEP by which the best loss, as a share of the target's
#: variance, stays above QUIET; up to MOST_DOUBLINGS, and once every RAMP generations at most.
QUIET, NOISE_STEP, MOST_DOUBLINGS, RAMP = 2e-5, 30.0, 3, 4
SINGLE_ABOVE = 1e-5  # of that share, float32 is precise enough
#: A formula that blows up near the data counts as this many nats longer and, on noisy data, as
#: this much less accurate.
WILD_NATS, WILD_LOSS = 4.0, 0.3


@dataclass(frozen=True, eq=False)
class Reference:
    """The rows that the archive is scored on: all of them, unless the table is large."""

    data: Data
    vicinity: Vicinity
    pinned: Tensor  # (rows,): places in the table of rows that some leader got badly wrong

    @classmethod
    def first(cls, env: Environment, chance: Chance) -> "Reference":
        rows = spread(len(env.table), REFERENCE_ROWS, chance.generator)
        data = rows.of(env.table)
        return cls(data, Vicinity.of(data, chance.generator), rows.index[:0])

    def audited(self, leader: Population, env: Environment, chance: Chance) -> "Reference":
        """Rows drawn anew from the whole table, with extra odds for those that `leader` misses."""
        undefined = env.problem.variance**0.5  # the error on a row where it is

        def errors(pinned: Tensor) -> Iterator[Tensor]:
            first = 0
            for rows in env.table.pieces():
                env.check()
                error = (rows.target.to(env.device) - env.values(leader, rows)[0]).abs()
                here = pinned[(pinned >= first) & (pinned < first + len(rows))] - first
                yield error.nan_to_num_(undefined, undefined).index_fill_(0, here, torch.inf)
                first += len(rows)

        mean = sum(each.sum() for each in errors(self.pinned[:0])) / len(env.table)
        rows = draw(errors(self.pinned), mean, REFERENCE_ROWS, chance.generator)
        assert rows.weights is not None
        # Once the leader fits them, rare rows would be lost again unless they are kept.
        rare = rows.index[rows.weights < rows.weights.max() / PINNED_ODDS][: REFERENCE_ROWS // 8]
        return Reference(rows.of(env.table), self.vicinity, rare)

    @cached_property
    def relevance(self) -> Relevance:
        return Relevance(self.data.thinned(RELEVANCE_ROWS).X)

    def caution(
        self, programs: Population, unexplained: float, env: Environment, thorough: bool
    ) -> Tensor:
        """(programs,): the factor on each loss for how the formula behaves between the rows."""
        vicinity, rows = self.vicinity if thorough else self._ranking_vicinity, len(self.data)
        wild, erratic = vicinity.faults(programs, env.backend)
        noisiness = min(unexplained / env.noisy, 1) ** 2
        factor = (1 + WILD_LOSS * noisiness) * math.exp(2 * WILD_NATS / rows)
        saturated = (programs.codes == CONSTANT).sum(1) >= max(rows, 2)
        return (1 + (factor - 1) * wild.double()).masked_fill(erratic | saturated, torch.inf)

    @cached_property
    def _ranking_vicinity(self) -> Vicinity:
        return self.vicinity.first(RANKING_POINTS)


@dataclass(frozen=True, eq=False)
class Samples:
    few: Data  # guides and first refines every child
    many: Data  # refines the promising further, and ranks all
    reference: Reference
    relevance: Tensor  # (variables,): the odds of each being drawn
    cores: list[Core]  # the enumerated libraries, on `few`


def resample(
    reference: Reference,
    leader: Population,
    unexplained: float,
    generation: int,
    env: Environment,
    chance: Chance,
) -> Samples:
    """New samples of `reference`, with extra odds for the rows that `leader` gets wrong."""
    problem, data = env.problem, reference.data
    doublings = sum(unexplained > QUIET * NOISE_STEP**k for k in range(MOST_DOUBLINGS))
    count = env.sample_rows << min(doublings, generation // RAMP)
    single = generation > 0 and unexplained > SINGLE_ABOVE and problem.suits_float32
    dtype = torch.float32 if single else torch.float64
    residual = data.target - env.values(leader, data)[0]

    def sample(rows: int) -> Data:
        if rows >= len(data):
            return Data(data.X, data.y, data.weights, dtype=dtype)
        return draw([residual.abs()], residual.abs().mean(), rows, chance.generator).of(data, dtype)

    relevance = torch.ones(len(problem.variables), device=env.device)
    if len(relevance) > COMBINED_VARIABLES:
        targets = Data(torch.stack([data.target, residual], 1)).thinned(RELEVANCE_ROWS).X.T
        relevance = reference.relevance.to(targets)
        relevance[leader.codes[leader.is_variable] - FIRST_VARIABLE] = relevance.max()
    few, guided = sample(count), env.guided_sites > 0 and env.grammar.has("add", "mul")
    enumerated = cores(relevance, leader, unexplained, few, env, chance) if guided else []
    return Samples(few, sample(RANKING_FACTOR * count), reference, relevance, enumerated)
