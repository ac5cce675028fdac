"""From parents to children that are simple, within the limits, and new."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.stocking import PROBE_ROWS, stock
from torchgp.evolution.selection import tournament
from torchgp.evolution.state import State
from torchgp.evolution.variation import MUTATIONS, Variation, crossover
from torchgp.fitting.linear import with_weights
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import simplify

PRODUCT_SHARE = 0.35  # of guided sites
AFRESH_SHARE = 0.08  # of guided sites on an island that has evolved; on a new one, all
GUIDED_PRESSURE = 4  # guided parents win tournaments this many times as large
LIBRARY_SHARES = (0.25, 1.0, 0.08, 1.0)  # a small library finds what a large one hides
RETRY_SHARE = 0.05  # of children that have been seen before


class Brood(NamedTuple):
    programs: Population
    homes: Tensor  # (programs,): the island of each

    @classmethod
    def stack(cls, broods: list["Brood"]) -> "Brood":
        programs, homes = zip(*broods, strict=True)
        return cls(Population.stack(programs), torch.cat(homes))

    def only(self, kept: Tensor) -> "Brood":
        return Brood(trimmed(self.programs[kept]), self.homes[kept])


def parents(
    state: State, homes: Tensor, pressure: int, env: Environment, chance: Chance
) -> Population:
    """The winner of a tournament on each of `homes`."""
    size = env.settings.tournament_size * pressure
    return trimmed(state.population[tournament(state.rank, env.homes, homes, size, chance)])


def random_children(state: State, env: Environment, chance: Chance) -> list[Brood]:
    settings, probe = env.settings, Data(state.samples.few.X[:PROBE_ROWS])

    def magnitude(trees: Population) -> Tensor:
        return env.values(trees, probe).abs().mean(1)

    variation = Variation(env.grammar, chance, state.samples.relevance, magnitude)
    broods = []
    if pairs := round(settings.crossover_rate * settings.population_size / 2):
        homes = chance.below(env.islands, pairs)
        first, second = (parents(state, homes, 1, env, chance) for _ in range(2))
        broods += [Brood(children, homes) for children in crossover(first, second, variation)]
    total = sum(MUTATIONS[name][1] for name in settings.mutations)
    for name in settings.mutations:
        mutate, share = MUTATIONS[name]
        expected = (settings.population_size - 2 * pairs) * share / total
        if count := int(expected + float(chance.uniform(1))):
            homes = chance.below(env.islands, count)
            broods.append(Brood(mutate(parents(state, homes, 1, env, chance), variation), homes))
    return broods


def guided_children(state: State, env: Environment, chance: Chance) -> list[Brood]:
    settings, samples = env.settings, state.samples
    if samples.core is None or len(samples.core.terms) == 0:
        return []
    homes = chance.below(env.islands, settings.guided_sites)
    chosen = parents(state, homes, GUIDED_PRESSURE, env, chance)
    afresh = (state.island_age[homes] == 0) | chance.happens(AFRESH_SHARE, len(homes))
    share = LIBRARY_SHARES[state.generation % len(LIBRARY_SHARES)]
    guide = stock(
        samples.core,
        share,
        chosen,
        settings.invented_terms,
        samples.relevance,
        samples.few,
        env.grammar,
        env.backend,
        chance,
    )
    broods, split = [], round(PRODUCT_SHARE * len(homes))
    for some, products in ((slice(0, split), True), (slice(split, None), False)):
        env.check()
        if len(homes[some]):
            children, parent = guide.children(chosen[some], afresh[some], products)
            broods.append(Brood(children, homes[some][parent]))
    return broods


def groom(brood: Brood, env: Environment) -> Brood:
    """Simplifies, gives terms their weights, and drops what is past the limits."""
    grammar = env.grammar
    brood = brood.only(brood.programs.sizes <= grammar.max_size + 8)  # simplifying may save these
    programs = simplify(brood.programs, grammar, env.backend)
    return Brood(with_weights(programs, grammar), brood.homes).only(grammar.within_limits(programs))


def unseen(brood: Brood, state: State, env: Environment, chance: Chance) -> tuple[Brood, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    birth = state.generation - state.island_age
    salt = (birth * env.islands)[brood.homes] + brood.homes
    seen, new = remember(state.seen, hashes(brood.programs) + salt * 0x9E3779B97F4A7C1)
    return brood.only(new | chance.happens(RETRY_SHARE, len(new))), seen
