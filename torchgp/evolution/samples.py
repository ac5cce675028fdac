"""Few rows first: the nested samples on which children are refined, ranked and confirmed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.enumerated import COMBINED_VARIABLES, Enumerated, libraries
from torchgp.evolution.randomness import Random
from torchgp.model_selection.description import penalty
from torchgp.model_selection.misfit import misfit_share
from torchgp.model_selection.probes import NEAR_POINTS, Probes
from torchgp.problems.relevance import Relevance
from torchgp.problems.rows import RowScorer
from torchgp.problems.sampling import Rows, draw

REFERENCE_ROWS = 1 << 14  # the archive is scored on all rows, up to this many
RANKING_FACTOR = 4  # children are ranked on this many times the rows that first refine them
PINNED_ODDS = 8  # a row that is drawn with this many times the usual odds stays
RELEVANCE_ROWS = 2048
RANKING_POINTS = 128  # of the probes
#: Samples double for each factor of NOISE_STEP by which the best loss, as a share of the target's
#: variance, stays above QUIET; up to MOST_DOUBLINGS, and once every RAMP generations at most.
QUIET, NOISE_STEP, MOST_DOUBLINGS, RAMP = 2e-5, 30.0, 3, 4
SINGLE_ABOVE = 1e-5  # of that share, float32 is precise enough


@dataclass(frozen=True, eq=False)
class Reference:
    """The rows that the archive is scored on: all of them, unless the table is large."""

    rows: Rows
    data: Data
    probes: Probes | None
    pinned: Tensor  # (rows,): places in the table of rows that some leader got badly wrong

    @classmethod
    def first(cls, env: Environment) -> "Reference":
        """Rows spread over the table, before any formula is known."""
        generator = env.rng(-1).generator
        rows = env.scorer.spread(env.table, REFERENCE_ROWS, generator)
        data = rows.of(env.table)
        probes = (
            Probes.of(env.scorer, data, generator) if isinstance(env.scorer, RowScorer) else None
        )
        return cls(rows, data, probes, rows.index[:0])

    def misses_rows(self, env: Environment) -> bool:
        """Whether the table has other rows, which an audit could bring in."""
        return env.scorer.rows_apart and len(self.data) < len(env.table)

    def audited(self, leader: Population, env: Environment, rng: Random) -> "Reference":
        """Rows drawn anew from the whole table, with extra odds for those that `leader` misses."""

        def errors(pinned: Tensor) -> Iterator[Tensor]:
            first = 0
            for rows in env.table.pieces():
                env.check()
                here = pinned[(pinned >= first) & (pinned < first + len(rows))] - first
                yield _misses(leader, rows, env).index_fill_(0, here, torch.inf)
                first += len(rows)

        mean = sum(each.sum() for each in errors(self.pinned[:0])) / len(env.table)
        rows = draw(errors(self.pinned), mean, REFERENCE_ROWS, rng.generator)
        assert rows.weights is not None
        # Once the leader fits them, rare rows would be lost again unless they are kept.
        rare = rows.index[rows.weights < rows.weights.max() / PINNED_ODDS][: REFERENCE_ROWS // 8]
        return Reference(rows, rows.of(env.table), self.probes, rare)

    @cached_property
    def relevance(self) -> Relevance:
        """Ranks the columns by what they tell of a residual."""
        return Relevance(self.data.thinned(RELEVANCE_ROWS).X)

    def penalty(
        self, programs: Population, unexplained: float, env: Environment, thorough: bool
    ) -> Tensor:
        """(programs,): the factor on each loss for how the formula behaves between the rows."""
        factor, prover = programs.constants.new_ones(len(programs)), env.grammar.prover
        if self.probes is not None and not env.selection.by_size:  # where the prior has a say
            points = NEAR_POINTS if thorough else RANKING_POINTS
            factor = penalty(programs, self.probes, unexplained, points)
        return factor.where(prover(programs), torch.inf) if prover and thorough else factor


def _misses(leader: Population, data: Data, env: Environment) -> Tensor:
    """(rows,): the size of each error; an ordinary one where the leader is undefined."""
    errors = env.scorer.errors(leader, data)[0].nan_to_num_(posinf=env.scorer.baseline)
    return errors.pow_(1 / data.loss.degree)


class Origin(NamedTuple):
    """What samples follow from, besides the reference rows and the seed."""

    leader: Population
    unexplained: float
    key: tuple[int, int]  # the generation, and a stream of random numbers within it


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows that the present generations work on, and what is computed from them once."""

    few: Data  # guides and first refines every child
    many: Data  # refines the promising further, and ranks all
    reference: Reference
    relevance: Tensor  # (variables,): the odds of each being drawn
    libraries: list[Enumerated]  # the enumerated libraries, on `few`
    origin: Origin
    misfit: bool  # whether the leader's errors are evidently more than noise


def resample(reference: Reference, origin: Origin, env: Environment) -> Samples:
    """New samples of `reference`, with extra odds for the rows that the leader gets wrong."""
    scorer, data, rng = env.scorer, reference.data, env.rng(*origin.key)
    leader, unexplained, (generation, _) = origin
    doublings = sum(unexplained > QUIET * NOISE_STEP**k for k in range(MOST_DOUBLINGS))
    count = env.sample_rows << min(doublings, generation // RAMP)
    single = generation > 0 and unexplained > SINGLE_ABOVE and scorer.suits_float32
    dtype = torch.float32 if single else torch.float64
    misses = _misses(leader, data, env) if scorer.rows_apart else None

    def sample(rows: int) -> Data:
        if misses is None:
            return scorer.spread(data, rows, rng.generator).of(data, dtype)
        if rows >= len(data):
            return data.changed(dtype=dtype)
        return draw([misses], misses.mean(), rows, rng.generator).of(data, dtype)

    relevance = torch.ones(data.X.shape[1])
    if len(relevance) > COMBINED_VARIABLES:
        if (clues := scorer.clues(leader, data.thinned(RELEVANCE_ROWS))) is not None:
            relevance = reference.relevance.to(clues)
        used = leader.codes[leader.is_variable] - FIRST_VARIABLE
        relevance[used[used < len(relevance)]] = relevance.max()
    few = sample(count)
    enumerated = libraries(relevance, leader, unexplained, few, env, rng)
    many, misfit = sample(RANKING_FACTOR * count), generation and misfit_share(leader, scorer, data)
    return Samples(few, many, reference, relevance, enumerated, origin, misfit > 0)
