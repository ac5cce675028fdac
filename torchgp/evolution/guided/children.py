"""Children by guided mutation: which parents, which of their parts, and with what library."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from torchgp.engine.editing import splice, subtree, trimmed
from torchgp.engine.population import Population
from torchgp.engine.threads import in_parallel
from torchgp.evolution.effort import breadth
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.assembly import assembled
from torchgp.evolution.guided.contexts import gathered
from torchgp.evolution.guided.domains import protected
from torchgp.evolution.guided.extension import extended
from torchgp.evolution.offspring import Offspring, candidates
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import State

PRODUCT_SHARE = 0.35  # of guided sites
AFRESH_SHARE = 0.2  # of guided sites on an island that has evolved; on a new one, all
REDUCED_AFRESH_SHARE = 0.4  # where the library is of a reduction of the variables
GUESSED_SHARE = 0.6  # of those, where one factor of the target is guessed
GATHERED_SHARE = 0.25  # of the sites that are not afresh
WIDEST_SITES = 3  # times the setting; more only crowd the islands
EDGE_ROWS = 512  # on which children are checked against the edges of their domains
GUIDED_PRESSURE = 4  # guided parents win tournaments this many times as large
#: Generations take turns at these shares of the enumerated library, with invented terms or without:
#: a small library finds what a large one hides.
LIBRARIES = ((0.3, False), (0.3, True), (1.0, False), (0.1, True), (0.15, False), (1.0, True))


def guided_children(state: State, env: Environment, rng: Random) -> list[Offspring]:
    """Generations take turns at the libraries, and sites at the parts that a library serves."""
    settings, samples, grammar = env.settings, state.samples, env.grammar
    if not samples.libraries:
        return []
    turn, number = divmod(state.generation + 1, len(samples.libraries))
    enumerated, (share, inventive) = (
        samples.libraries[number],
        LIBRARIES[(turn - 1) % len(LIBRARIES)],
    )
    island_of = rng.below(env.islands, round(env.guided_sites * min(breadth(state), WIDEST_SITES)))
    among = replace(
        candidates(state, env), tournament_size=settings.tournament_size * GUIDED_PRESSURE
    )
    parents = trimmed(state.population[env.selection.choose(among, island_of, rng)])
    turns = (torch.arange(len(island_of)) + turn) % len(enumerated.parts)
    part = turns.new_tensor(enumerated.parts)[turns]
    if (desired := env.scorer.desired(parents, part, samples.few)) is None:
        return []
    parents, roots = desired.programs, parents.root_of(part[:, None])
    chosen = present = parents if grammar.architecture.is_plain else subtree(parents, roots)
    noisy = state.unexplained > env.noisy
    proposer = extended(enumerated, share, inventive, noisy, chosen, samples.few, env, rng)

    young, factor = state.islands.age[island_of] == 0, enumerated.factor
    afresh = young | rng.happens(
        AFRESH_SHARE if factor is None else REDUCED_AFRESH_SHARE, len(island_of)
    )
    for own in grammar.architecture.parts[
        : grammar.architecture.subroutines
    ]:  # no subtree can run a call
        afresh |= (chosen.codes == grammar.vocabulary.code(own.call)).any(1)
    base = grammar.constant(torch.ones_like(island_of)) if factor is None else factor[0 * island_of]
    if settings.reuse:
        guessing = ~young & rng.happens(GUESSED_SHARE, len(island_of))
        base = proposer.guessed_factors(base, chosen).where(guessing, base)
    chosen = base.where(afresh, chosen)
    node = torch.full_like(island_of, -1)
    if settings.reuse:
        gathering = ~afresh & rng.happens(GATHERED_SHARE, len(island_of))
        context, site = gathered(chosen, grammar, rng)
        chosen, node = context.where(gathering, chosen), site.where(gathering, node)
    env.check()

    def propose(some: slice, products: bool, rng: Random) -> tuple[Population, Tensor]:
        weights = None if desired.weights is None else desired.weights[some]
        asked = chosen[some], afresh[some], node[some], desired.target[some], weights
        children, site = replace(proposer, rng=rng).children(*asked, products)
        return children, some.start + site

    split = round(PRODUCT_SHARE * len(island_of))
    tasks = [
        partial(propose, some, products, rng.fork())
        for some, products in ((slice(0, split), True), (slice(split, len(island_of)), False))
        if len(island_of[some])
    ]
    proposals, sites = zip(*in_parallel(tasks, env.stage_threads), strict=True)
    children, site = Population.stack(proposals), torch.cat(sites)
    children = protected(children, samples.many.first(EDGE_ROWS), env)
    if grammar.architecture.is_plain:
        return [Offspring(children, island_of[site])]
    batches = [Offspring(splice(parents[site], roots[site], children), island_of[site])]
    if len(enumerated.parts) > 1:
        rivals = Population.stack([present, children])
        site = torch.cat([torch.arange(len(island_of)), site])
        team = assembled(rivals, site, part, desired, samples.few, env)
        everywhere = torch.arange(env.islands)
        batches.append(Offspring(team[0 * everywhere], everywhere))
    return batches
