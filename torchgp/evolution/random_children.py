"""Children by selection, crossover and random mutation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution import supplied
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.extension import PROBE_ROWS
from torchgp.evolution.offspring import Offspring, candidates, rates
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import State
from torchgp.evolution.variation import MUTATIONS, Variation, crossover

SUPPLIED_SHARE = 2.0  # of a user's mutation, on the scale of `MUTATIONS`


def random_children(state: State, env: Environment, rng: Random) -> list[Offspring]:
    """Some parents are crossed, and the others copied. Then some of all those mutate."""
    settings, grammar, count = env.settings, env.grammar, env.population_size
    probe = env.scorer.probe(state.samples.few[:PROBE_ROWS].changed(dtype=torch.float64))

    def magnitude(trees: Population) -> Tensor:
        return env.values(trees, probe).abs().mean(1)

    variation = Variation(grammar, settings, rng, state.samples.relevance, magnitude)
    pairs, island_of = (
        min(round(settings.crossover_rate * count / 2), count // 2),
        rng.below(env.islands, count),
    )
    island_of[pairs : 2 * pairs] = island_of[:pairs]
    offspring = Offspring(
        state.population[env.selection.choose(candidates(state, env), island_of, rng)], island_of
    )
    crossed, copied = offspring[: 2 * pairs], offspring[2 * pairs :]
    if pairs and settings.crossover is not None:
        mates = crossed.programs[torch.arange(2 * pairs).roll(pairs)]
        arguments = grammar, crossed.programs, mates, rng.generator
        crossed = replace(
            crossed, programs=supplied.children("crossover", settings.crossover, *arguments)
        )
    elif pairs:
        first, second = crossed.programs[:pairs], crossed.programs[pairs:]
        crossed = replace(crossed, programs=crossover(first, second, variation))
    if (rate := rates(state, env)[0]) is None:
        return [crossed, *mutants(copied, variation)]
    shuffled, mutating = (
        Offspring.stack([crossed, copied])[rng.uniform(count).argsort()],
        round(rate * count),
    )
    return [shuffled[mutating:], *mutants(shuffled[:mutating], variation)]


def mutants(parents: Offspring, variation: Variation) -> list[Offspring]:
    """Each mutation takes its share of `parents`."""

    def own(function: Callable[..., Any], trees: Population, v: Variation) -> Population:
        return supplied.children("mutations", function, v.grammar, trees, v.rng.generator)

    given, batches = variation.settings.mutations, []
    listed = [(partial(own, m), SUPPLIED_SHARE) if callable(m) else MUTATIONS[m] for m in given]
    mutations, shares = zip(*listed, strict=True)
    # One random offset rounds the shares fairly, and keeps their total.
    each, offset = len(parents.island_of) / sum(shares), variation.rng.number()
    ends = [int(end * each + offset) for end in accumulate(shares, initial=0)]
    for mutate, (first, end) in zip(mutations, pairwise(ends), strict=True):
        if end > first:
            some = parents[first:end]
            batches.append(replace(some, programs=mutate(some.programs, variation)))
    return batches
