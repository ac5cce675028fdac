"""From parents to children that are simple, within the limits, and new."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.editing import invalidated, trimmed
from torchgp.engine.population import Population
from torchgp.engine.shapes import fixed_room, select
from torchgp.engine.threads import in_parallel
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.stocking import PROBE_ROWS, stock
from torchgp.evolution.selection import tournament
from torchgp.evolution.state import State
from torchgp.evolution.variation import MUTATIONS, Variation, crossover
from torchgp.fitting.linear import solve_weights
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import simplify

PRODUCT_SHARE = 0.35  # of guided sites
AFRESH_SHARE = 0.2  # of guided sites on an island that has evolved; on a new one, all
REDUCED_AFRESH_SHARE = 0.4  # where the library is of a reduction of the variables
GUESSED_SHARE = 0.6  # of those, where one factor of the target is guessed
GUIDED_PRESSURE = 4  # guided parents win tournaments this many times as large
#: Generations take turns at these shares of the enumerated library, with invented terms or without:
#: a small library finds what a large one hides.
LIBRARIES = ((0.3, False), (0.3, True), (1.0, False), (0.1, True), (0.15, False), (1.0, True))
SIZE_CLASSES = (0.2, 0.5)  # the quantiles that part them
RETRY_SHARE = 0.05  # of children that have been seen before


@dataclass(frozen=True)
class Brood:
    programs: Population
    homes: Tensor  # (programs,): the island of each

    @classmethod
    def stack(cls, broods: list["Brood"]) -> "Brood":
        programs = Population.stack([each.programs for each in broods])
        return cls(programs, torch.cat([each.homes for each in broods]))

    def __getitem__(self, index: Tensor) -> "Brood":
        return Brood(trimmed(self.programs[index]), self.homes[index])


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
    if pairs := round(settings.crossover_rate * env.population_size / 2):
        homes = chance.below(env.islands, pairs)
        first, second = (parents(state, homes, 1, env, chance) for _ in range(2))
        broods += [Brood(children, homes) for children in crossover(first, second, variation)]
    mutations, shares = zip(*(MUTATIONS[name] for name in settings.mutations), strict=True)
    # One random offset rounds the shares fairly, and keeps their total.
    each, offset = (env.population_size - 2 * pairs) / sum(shares), chance.number()
    ends = [int(end * each + offset) for end in accumulate(shares, initial=0)]
    for mutate, (first_child, end) in zip(mutations, pairwise(ends), strict=True):
        if count := end - first_child:
            homes = chance.below(env.islands, count)
            broods.append(Brood(mutate(parents(state, homes, 1, env, chance), variation), homes))
    return broods


def guided_children(state: State, env: Environment, chance: Chance) -> list[Brood]:
    settings, samples = env.settings, state.samples
    if not samples.cores:
        return []
    homes = chance.below(env.islands, env.guided_sites)
    chosen = parents(state, homes, GUIDED_PRESSURE, env, chance)
    turn, core = divmod(state.generation + 1, len(samples.cores))
    share, inventive = LIBRARIES[(turn - 1) % len(LIBRARIES)]
    guide = stock(
        samples.cores[core],
        share,
        inventive,
        state.unexplained > env.noisy,
        chosen,
        samples.few,
        env,
        chance,
    )
    factor = samples.cores[core].factor
    young = state.islands.age[homes] == 0
    afresh = young | chance.happens(
        AFRESH_SHARE if factor is None else REDUCED_AFRESH_SHARE, len(homes)
    )
    base = env.grammar.constant(torch.ones_like(homes)) if factor is None else factor[0 * homes]
    if settings.reuse:
        base = guide.guessed_factors(base, chosen).where(
            ~young & chance.happens(GUESSED_SHARE, len(homes)), base
        )
    chosen = base.where(afresh, chosen)
    broods, split = [], round(PRODUCT_SHARE * len(homes))
    for some, products in ((slice(0, split), True), (slice(split, None), False)):
        env.check()
        if len(homes[some]):
            children, parent = guide.children(chosen[some], afresh[some], products)
            broods.append(Brood(children, homes[some][parent]))
    return broods


def breed(state: State, env: Environment, chance: Chance) -> tuple[Brood, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    makers = [
        partial(make, state, env, chance.fork()) for make in (guided_children, random_children)
    ]
    brood = Brood.stack([each for broods in in_parallel(makers) for each in broods])
    env.check()
    sizes, order = brood.programs.sizes.sort(descending=True, stable=True)
    order = order[select(sizes <= state.islands.caps[brood.homes[order]] + SIMPLIFIER_SLACK)]
    # Grooming costs by the padded width, so programs of like size go together.
    parts = order.tensor_split([int(q * len(order)) for q in SIZE_CLASSES if not fixed_room()])
    broods, keys, fits = zip(
        *in_parallel([partial(groom, brood[part], state, env) for part in parts]), strict=True
    )
    brood = Brood.stack(list(broods))

    birth = state.generation - state.islands.age
    salt = (birth * env.islands)[brood.homes] + brood.homes
    seen, new = remember(state.seen, torch.cat(keys) + salt * 0x9E3779B97F4A7C1)
    kept = torch.cat(fits) & (new | chance.happens(RETRY_SHARE, len(new)))
    if fixed_room():
        programs = trimmed(invalidated(brood.programs, ~kept), env.settings.max_size)
        return Brood(programs, brood.homes), seen
    return brood[select(kept)], seen


def groom(brood: Brood, state: State, env: Environment) -> tuple[Brood, Tensor, Tensor]:
    """The children simplified and weighted, their hashes, and which are within the limits."""
    refining = env.settings.refine_iterations > 0
    programs = simplify(brood.programs, env.grammar, env.backend, weigh=refining)
    fits = env.grammar.within_limits(programs) & (programs.sizes <= state.islands.caps[brood.homes])
    keys = hashes(programs)
    if refining:
        programs = solve_weights(programs, state.samples.few, env.backend)
    return Brood(programs, brood.homes), keys, fits
