"""Extends a generation's enumerated library with invented and reused expressions."""

import torch

from torchgp.engine.codes import PAD
from torchgp.engine.data import Data
from torchgp.engine.editing import substitute, subtree, trimmed
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.enumerated import Enumerated
from torchgp.evolution.guided.invention import LARGEST_TERM, invent
from torchgp.evolution.guided.library import Library, irreducible
from torchgp.evolution.guided.proposals import DEEP, ORDINARY, WIDE, Proposer, real_places
from torchgp.evolution.randomness import Random

PROBE_ROWS = 16
SMALL_LIBRARY = 700
REUSED_PARTS, REUSE_PARTNERS = 12, 40  # each of these subtrees meets each of these cheap terms


def extended(
    enumerated: Enumerated,
    share: float,
    inventive: bool,
    noisy: bool,
    parents: Population,
    data: Data,
    env: Environment,
    rng: Random,
) -> Proposer:
    """A proposer with the cheapest `share` of `enumerated`, and what `parents` can add to it."""
    grammar, count = env.grammar, max(env.settings.invented_terms, 2 * REUSED_PARTS)
    terms, factors = (
        each[: int(share * len(each)) + 1] for each in (enumerated.terms, enumerated.factors)
    )
    donors = parents[rng.below(len(parents), count // 2)]
    small = donors.positions - donors.starts < LARGEST_TERM
    small &= (donors.codes != PAD) & ~donors.is_constant & real_places(donors, grammar)
    node = rng.among(small)
    parts = trimmed(subtree(donors, node), LARGEST_TERM)

    def simple(count: int) -> Population:
        """Arguments, and cheap terms more often than dear ones."""
        drawn = (len(terms) ** rng.uniform(count)).long() - 1
        arguments = enumerated.arguments[rng.weighted(enumerated.odds, count)]
        return arguments.where(rng.happens(0.4, count), terms.trees[drawn])

    new = None
    if inventive and env.settings.invented_terms:
        probe = Data(data.X[:PROBE_ROWS])
        seeds = Population.stack([parts, simple(count - len(parts))])
        partners = Population.stack([parts[: count // 8], simple(count // 2)])
        new = invent(seeds, partners, lambda trees: env.values(trees, probe), grammar, rng)
    elif env.settings.reuse:
        atoms = (irreducible(parts, keep=("exp",)) & (parts.sizes > 1)).nonzero()[:REUSED_PARTS, 0]
        new = _reuse(parts[atoms], enumerated.terms.trees[:REUSE_PARTNERS], env)
    if new is not None:
        values, atoms = env.values(new, data), irreducible(new).nonzero()[:, 0]
        terms = Library.stack([terms, Library.of_values(new, False, values, grammar).distinct()])
        added = Library.of_values(new[atoms], True, values[atoms], grammar).distinct()
        factors = Library.stack([factors, added])
    beam = WIDE if inventive and not noisy else DEEP if len(terms) < SMALL_LIBRARY else ORDINARY
    return Proposer(grammar, env.backend, data, rng, terms, factors, enumerated.bases, beam)


def _reuse(atoms: Population, partners: Population, env: Environment) -> Population:
    """`atoms`, and each of `partners` times and over each of them."""
    forms = env.grammar.forms(["a*b", "a/b"])
    axes = [torch.arange(len(each)) for each in (forms, partners, atoms)]
    form, partner, atom = torch.cartesian_prod(*axes).unbind(1)
    return Population.stack([atoms, substitute(forms[form], [partners[partner], atoms[atom]])])
