"""From parents to children that are simple, within the limits, and new."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.editing import invalidated, splice, subtree, trimmed
from torchgp.engine.population import Population
from torchgp.engine.shapes import fixed_room, select
from torchgp.engine.threads import in_parallel
from torchgp.evolution import supplied
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.stocking import PROBE_ROWS, stock
from torchgp.evolution.selection import Candidates, tournament
from torchgp.evolution.state import State
from torchgp.evolution.variation import MUTATIONS, Variation, crossover
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import simplify, weighted

PRODUCT_SHARE = 0.35  # of guided sites
AFRESH_SHARE = 0.2  # of guided sites on an island that has evolved; on a new one, all
REDUCED_AFRESH_SHARE = 0.4  # where the library is of a reduction of the variables
GUESSED_SHARE = 0.6  # of those, where one factor of the target is guessed
GUIDED_PRESSURE = 4  # guided parents win tournaments this many times as large
#: Generations take turns at these shares of the enumerated library, with invented terms or without:
#: a small library finds what a large one hides.
LIBRARIES = ((0.3, False), (0.3, True), (1.0, False), (0.1, True), (0.15, False), (1.0, True))
SIZE_CLASSES = (0.2, 0.5)  # the quantiles that part them
LEAST_CLASSIFIED = 200  # children
SUPPLIED_SHARE = 2.0  # of a user's mutation, on the scale of `MUTATIONS`
RETRY_SHARE = 0.05  # of children that have been seen before


@dataclass(frozen=True)
class Brood:
    programs: Population
    homes: Tensor  # (programs,): the island of each

    @classmethod
    def stack(cls, broods: list["Brood"]) -> "Brood":
        programs = Population.stack([each.programs for each in broods])
        return cls(programs, torch.cat([each.homes for each in broods]))

    def __getitem__(self, index: Tensor | slice) -> "Brood":
        return Brood(trimmed(self.programs[index]), self.homes[index])


def rates(state: State, env: Environment) -> tuple[float | None, int]:
    """The mutation rate and the tournament size. Adaptive ones explore while the loss is high."""
    settings = env.settings
    if not settings.adaptive:
        return settings.mutation_rate, settings.tournament_size
    heat = state.unexplained**0.25
    rate = 1 - settings.crossover_rate if settings.mutation_rate is None else settings.mutation_rate
    return min(rate * (0.5 + heat), 1), max(round(settings.tournament_size * (1.5 - heat)), 2)


def candidates(state: State, env: Environment) -> Candidates:
    programs = state.population
    errors = partial(env.scorer.errors, programs, state.samples.few)
    return Candidates(
        state.loss, programs.sizes, state.rank, env.homes, errors, rates(state, env)[1]
    )


def random_children(state: State, env: Environment, chance: Chance) -> list[Brood]:
    """Some parents are crossed, and the others copied. Then some of all those mutate."""
    settings, grammar, count = env.settings, env.grammar, env.population_size
    probe = env.scorer.probe(state.samples.few[:PROBE_ROWS].changed(dtype=torch.float64))

    def magnitude(trees: Population) -> Tensor:
        return env.values(trees, probe).abs().mean(1)

    variation = Variation(grammar, settings, chance, state.samples.relevance, magnitude)
    pairs, homes = (
        min(round(settings.crossover_rate * count / 2), count // 2),
        chance.below(env.islands, count),
    )
    homes[pairs : 2 * pairs] = homes[:pairs]
    brood = Brood(
        state.population[env.selection.choose(candidates(state, env), homes, chance)], homes
    )
    crossed, copied = brood[: 2 * pairs], brood[2 * pairs :]
    if pairs and settings.crossover is not None:
        mates = crossed.programs[torch.arange(2 * pairs, device=env.device).roll(pairs)]
        arguments = grammar, crossed.programs, mates, chance.generator
        crossed = replace(
            crossed, programs=supplied.children("crossover", settings.crossover, *arguments)
        )
    elif pairs:
        first, second = crossed.programs[:pairs], crossed.programs[pairs:]
        crossed = replace(crossed, programs=crossover(first, second, variation))
    if (rate := rates(state, env)[0]) is None:
        return [crossed, *mutants(copied, variation)]
    shuffled, mutating = (
        Brood.stack([crossed, copied])[chance.uniform(count).argsort()],
        round(rate * count),
    )
    return [shuffled[mutating:], *mutants(shuffled[:mutating], variation)]


def mutants(parents: Brood, variation: Variation) -> list[Brood]:
    """Each mutation takes its share of `parents`."""

    def own(function: Callable[..., Any], trees: Population, v: Variation) -> Population:
        return supplied.children("mutations", function, v.grammar, trees, v.chance.generator)

    given, broods = variation.settings.mutations, []
    listed = [(partial(own, m), SUPPLIED_SHARE) if callable(m) else MUTATIONS[m] for m in given]
    mutations, shares = zip(*listed, strict=True)
    # One random offset rounds the shares fairly, and keeps their total.
    each, offset = len(parents.homes) / sum(shares), variation.chance.number()
    ends = [int(end * each + offset) for end in accumulate(shares, initial=0)]
    for mutate, (first, end) in zip(mutations, pairwise(ends), strict=True):
        if end > first:
            some = parents[first:end]
            broods.append(replace(some, programs=mutate(some.programs, variation)))
    return broods


def guided_children(state: State, env: Environment, chance: Chance) -> list[Brood]:
    """Generations take turns at the cores, and so at an individual's parts."""
    settings, samples, grammar = env.settings, state.samples, env.grammar
    if not samples.cores:
        return []
    turn, number = divmod(state.generation + 1, len(samples.cores))
    core, (share, inventive) = samples.cores[number], LIBRARIES[(turn - 1) % len(LIBRARIES)]
    homes = chance.below(env.islands, env.guided_sites)
    among = replace(
        candidates(state, env), tournament_size=settings.tournament_size * GUIDED_PRESSURE
    )
    parents = trimmed(state.population[tournament(among, homes, chance)])
    if (demand := env.scorer.demand(parents, core.part, samples.few)) is None:
        return []
    parents, roots = demand.programs, parents.root_of(core.part)
    chosen = parents if grammar.anatomy.is_plain else subtree(parents, roots)
    noisy = state.unexplained > env.noisy
    guide = stock(core, share, inventive, noisy, chosen, samples.few, env, chance)

    young, factor = state.islands.age[homes] == 0, core.factor
    afresh = young | chance.happens(
        AFRESH_SHARE if factor is None else REDUCED_AFRESH_SHARE, len(homes)
    )
    for part in grammar.anatomy.parts[: grammar.anatomy.subroutines]:  # no subtree can run a call
        afresh |= (chosen.codes == grammar.vocabulary.code(part.call)).any(1)
    base = grammar.constant(torch.ones_like(homes)) if factor is None else factor[0 * homes]
    if settings.reuse:
        guessing = ~young & chance.happens(GUESSED_SHARE, len(homes))
        base = guide.guessed_factors(base, chosen).where(guessing, base)
    chosen = base.where(afresh, chosen)
    broods, split = [], round(PRODUCT_SHARE * len(homes))
    for some, products in ((slice(0, split), True), (slice(split, None), False)):
        env.check()
        if len(homes[some]):
            weights = None if demand.weights is None else demand.weights[some]
            children, parent = guide.children(
                chosen[some], afresh[some], demand.target[some], weights, products
            )
            if not grammar.anatomy.is_plain:
                children = splice(parents[some][parent], roots[some][parent], children)
            broods.append(Brood(children, homes[some][parent]))
    return broods


def breed(state: State, env: Environment, chance: Chance) -> tuple[Brood, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    most = None if env.stages_in_parallel else 1
    makers = [
        partial(make, state, env, chance.fork()) for make in (guided_children, random_children)
    ]
    brood = Brood.stack([each for broods in in_parallel(makers, most) for each in broods])
    env.check()
    sizes, order = brood.programs.sizes.sort(descending=True, stable=True)
    order = order[select(sizes <= state.islands.caps[brood.homes[order]] + SIMPLIFIER_SLACK)]
    # Grooming costs by the padded width, so programs of like size go together.
    classes = () if fixed_room() or len(order) < LEAST_CLASSIFIED else SIZE_CLASSES
    parts = order.tensor_split([int(quantile * len(order)) for quantile in classes])
    groomers = [partial(groom, brood[part], state, env) for part in parts]
    broods, keys, fits = zip(*in_parallel(groomers, most), strict=True)
    brood, kept, seen = Brood.stack(list(broods)), torch.cat(fits), state.seen

    if env.settings.simplify:
        birth = state.generation - state.islands.age
        salt = (birth * env.islands)[brood.homes] + brood.homes
        seen, new = remember(seen, torch.cat(keys) + salt * 0x9E3779B97F4A7C1)
        kept &= new | chance.happens(RETRY_SHARE, len(new))
    if fixed_room():
        programs = trimmed(invalidated(brood.programs, ~kept), env.grammar.max_size)
        return Brood(programs, brood.homes), seen
    return brood[select(kept)], seen


def groom(brood: Brood, state: State, env: Environment) -> tuple[Brood, Tensor, Tensor]:
    """The children simplified and weighted, their hashes, and which are within the limits."""
    settings, grammar, programs = env.settings, env.grammar, brood.programs
    weigh = settings.linear_scaling and env.iterations_after(state.generation) > 0
    if settings.simplify:
        programs = simplify(programs, grammar, env.backend, weigh)
    elif weigh:
        programs = weighted(programs, grammar)
    keys = hashes(programs, several=not grammar.anatomy.is_plain, exact=not env.iterations)
    if weigh and settings.inheritance == "lamarckian":
        programs = env.scorer.weigh(programs, state.samples.few)
    if grammar.keeps_whole:
        programs = programs.with_constants(programs.constants.round() + 0.0)
    fits = grammar.within_limits(programs) & (programs.sizes <= state.islands.caps[brood.homes])
    return Brood(programs, brood.homes), keys, fits
