"""Few rows first: the nested samples on which children are refined, ranked and confirmed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.stocking import COMBINED_VARIABLES, Core, cores
from torchgp.problems.relevance import Relevance
from torchgp.problems.sampling import Rows, draw

REFERENCE_ROWS = 1 << 14  # the archive is scored on all rows, up to this many
RANKING_FACTOR = 4  # children are ranked on this many times the rows that first refine them
RELEVANCE_ROWS = 2048
#: Samples double for each factor of NOISE_STEP by which the best loss, as a share of the target's
#: variance, stays above QUIET; up to MOST_DOUBLINGS, and once every RAMP generations at most.
QUIET, NOISE_STEP, MOST_DOUBLINGS, RAMP = 2e-5, 30.0, 3, 4
SINGLE_ABOVE = 1e-5  # of that share, float32 is precise enough


@dataclass(frozen=True, eq=False)
class Samples:
    few: Data  # guides and first refines every child
    many: Data  # refines the promising further, and ranks all
    reference: Data  # scores the archive
    relevance: Tensor  # (variables,): the odds of each being drawn
    cores: list[Core]  # the enumerated libraries, on `few`
    signals: Relevance | None


def reference_rows(env: Environment, chance: Chance) -> Data:
    if len(env.table) <= REFERENCE_ROWS:
        return Rows(torch.arange(len(env.table), device=env.device), None).of(env.table)
    index = chance.below(len(env.table), REFERENCE_ROWS)
    return Rows(index, None).of(env.table)


def resample(
    env: Environment,
    reference: Data,
    leader: Population,
    generation: int,
    chance: Chance,
    before: Samples | None,
) -> Samples:
    """New samples of `reference`, with extra odds for the rows that `leader` gets wrong."""
    assert reference.y is not None
    settings, problem = env.settings, env.problem
    residual = reference.y - env.values(leader, reference)[0]
    hardness = residual.abs() / residual.abs().max().clamp(min=1e-300)
    unexplained = float(env.loss(leader, reference)) / max(problem.variance, problem.least_loss)
    doublings = sum(unexplained > QUIET * NOISE_STEP**k for k in range(MOST_DOUBLINGS))
    count = settings.sample_rows << min(doublings, generation // RAMP)
    single = generation > 0 and unexplained > SINGLE_ABOVE and problem.suits_float32
    dtype = torch.float32 if single else torch.float64

    total = len(reference)
    many = draw(total, RANKING_FACTOR * count, chance.generator, hardness)
    few = draw(total, count, chance.generator, hardness).of(reference, dtype)

    relevance, signals = torch.ones(len(problem.variables), device=env.device), None
    if len(relevance) > COMBINED_VARIABLES:
        rows = slice(None, None, max(total // RELEVANCE_ROWS, 1))
        signals = before.signals if before and before.signals else Relevance(reference.X[rows])
        relevance = signals.to(torch.stack([reference.y[rows], residual[rows]]))
        used = leader.codes[leader.is_variable] - 128
        relevance[used] = relevance.max()
    guided = settings.guided_sites > 0 and env.grammar.has("add", "mul")
    enumerated = cores(relevance, leader, few, env, chance) if guided else []
    return Samples(few, many.of(reference, dtype), reference, relevance, enumerated, signals)
