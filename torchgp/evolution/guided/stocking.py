"""Stocks a generation's library with enumerated, invented and reused expressions."""

import torch

from torchgp.engine.codes import PAD
from torchgp.engine.data import Data
from torchgp.engine.editing import substitute, subtree, trimmed
from torchgp.engine.population import Population
from torchgp.engine.shapes import select
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.cores import Core
from torchgp.evolution.guided.invention import LARGEST_TERM, invent
from torchgp.evolution.guided.library import Library, irreducible
from torchgp.evolution.guided.proposals import DEEP, ORDINARY, WIDE, Guide, real_places

PROBE_ROWS = 16
SMALL_LIBRARY = 700
REUSED_PARTS, REUSE_PARTNERS = 12, 40  # each of these subtrees meets each of these cheap terms


def stock(
    core: Core,
    share: float,
    inventive: bool,
    noisy: bool,
    parents: Population,
    data: Data,
    env: Environment,
    chance: Chance,
) -> Guide:
    """A guide with the cheapest `share` of `core`, and with what `parents` can add to it."""
    grammar, count = env.grammar, max(env.settings.invented_terms, 2 * REUSED_PARTS)
    terms, factors = (each[: int(share * len(each)) + 1] for each in (core.terms, core.factors))
    donors = parents[chance.below(len(parents), count // 2)]
    small = donors.positions - donors.starts < LARGEST_TERM
    small &= (donors.codes != PAD) & ~donors.is_constant & real_places(donors, grammar)
    node = chance.among(small)
    parts = trimmed(subtree(donors, node), LARGEST_TERM)

    def simple(count: int) -> Population:
        """Arguments, and cheap terms more often than dear ones."""
        drawn = (len(terms) ** chance.uniform(count)).long() - 1
        arguments = core.arguments[chance.weighted(core.odds, count)]
        return arguments.where(chance.happens(0.4, count), terms.trees[drawn])

    new = None
    if inventive and env.settings.invented_terms:
        probe = Data(data.X[:PROBE_ROWS])
        seeds = Population.stack([parts, simple(count - len(parts))])
        partners = Population.stack([parts[: count // 8], simple(count // 2)])
        new = invent(seeds, partners, lambda trees: env.values(trees, probe), grammar, chance)
    elif env.settings.reuse:
        atoms = select(irreducible(parts, keep=("exp",)) & (parts.sizes > 1), REUSED_PARTS)
        new = _reuse(parts[atoms], core.terms.trees[:REUSE_PARTNERS], env)
    if new is not None:
        added = Library.of(new, False, data, grammar, env.backend).distinct()
        terms, new = Library.stack([terms, added]), new[select(irreducible(new))]
        added = Library.of(new, True, data, grammar, env.backend).distinct()
        factors = Library.stack([factors, added])
    plan = WIDE if inventive and not noisy else DEEP if len(terms) < SMALL_LIBRARY else ORDINARY
    return Guide(grammar, env.backend, data, chance, terms, factors, core.bases, plan)


def _reuse(atoms: Population, partners: Population, env: Environment) -> Population:
    """`atoms`, and each of `partners` times and over each of them."""
    forms = env.grammar.forms(["a*b", "a/b"])
    axes = [torch.arange(len(each), device=env.device) for each in (forms, partners, atoms)]
    form, partner, atom = torch.cartesian_prod(*axes).unbind(1)
    return Population.stack([atoms, substitute(forms[form], [partners[partner], atoms[atom]])])
