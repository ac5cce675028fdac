"""What is likely right in a long approximation: its round numbers, and its plain parts.

The other terms of a sum, or factors of a product, only mimic what the law has in their place.
Gathered into one subtree, they make one site at which the data can ask for that in one piece. So
do all those that depend on one variable alone, which splits a separable law into smaller ones.
"""

import torch
from torch import Tensor

from torchgp.engine.chains import chains
from torchgp.engine.codes import ADD, CONSTANT, DIV, FIXED, MUL, PAD, POW, SUB
from torchgp.engine.editing import apply, compact, splice
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.proposals import real_places
from torchgp.evolution.randomness import Random
from torchgp.rewriting.simplify import merge_constants

TOLERANCES = (0.002, 0.05)  # within which a constant is taken for a round one, as a share of it
LARGEST_ROUND = 4
PLAIN_NODES = 9  # a term of this size is as likely right as not, as is a factor of half
FITTED_NODES = 4  # what a constant that is not round counts as, there
SEPARATING_SHARE = 0.4  # of sites, which gather by a variable


def snapped(trees: Population, rng: Random) -> Population:
    """With constants that are nearly small whole numbers, or exponents nearly halves, fixed so."""
    low, high = TOLERANCES
    tolerance = low * (high / low) ** rng.uniform(len(trees), 1)
    per_unit = 1 + (trees.codes.roll(-1, 1) == POW)
    nearest = (trees.constants * per_unit).round() / per_unit
    near = (trees.constants - nearest).abs() < tolerance * nearest.abs()
    near &= (trees.codes == CONSTANT) & (nearest.abs() <= LARGEST_ROUND)
    return trees.with_nodes(
        trees.codes.masked_fill(near, FIXED), nearest.where(near, trees.constants)
    )


def gathered(parents: Population, grammar: Grammar, rng: Random) -> tuple[Population, Tensor]:
    """Each parent with some operands of one sum or product gathered, and the node that has them.

    That is the root, where a parent has none to gather.
    """
    trees, count = snapped(parents, rng), len(parents)
    chain, tuned = chains(trees), trees.codes == CONSTANT
    factors = (chain.above == MUL) | (chain.above == DIV)
    operands = factors | (chain.above == ADD) | (chain.above == SUB)
    operands &= ~chain.inside & real_places(trees, grammar)
    weight = trees.contained(1 + (FITTED_NODES - 1) * tuned)
    doubtful = weight > PLAIN_NODES * (0.5 * rng.normal(*weight.shape)).exp() / (1 + factors)
    variable = trees.codes.gather(1, rng.among(trees.is_variable)[:, None])
    alone = trees.contained(trees.is_variable & (trees.codes != variable)) == 0
    chosen = operands & (alone.where(rng.happens(SEPARATING_SHARE, count, 1), doubtful) | tuned)
    total = torch.zeros_like(weight).scatter_add_(1, chain.heads, weight * chosen)
    head = rng.among(total.square() / trees.depths.clamp(min=1) ** 1.5)
    own, start = operands & (chain.heads == head[:, None]), trees.start_of(head)
    is_product = (own & factors).any(1)
    within = (trees.positions >= start[:, None]) & (trees.positions <= head[:, None])

    def without(gone: Tensor) -> Population:
        codes = trees.codes.masked_fill(trees.inherited(gone) > 0, PAD).masked_fill(gone, FIXED)
        constants = is_product[:, None].double().where(gone, trees.constants)
        return merge_constants(compact(trees, codes * within, constants), grammar)

    rest, site = without(own & chosen), without(own & ~chosen)
    contexts = splice(trees, head, apply(torch.where(is_product, MUL, ADD), rest, site))
    node, found = start + rest.sizes + site.sizes - 1, chosen.any(1)
    return contexts.where(found, trees), node.where(found, trees.sizes - 1)
