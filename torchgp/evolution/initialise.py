"""Random trees: full, grown, or ramped half-and-half."""

from functools import cache

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, FIXED, PAD
from torchgp.engine.editing import compact
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.shapes import table
from torchgp.evolution.chance import Chance

CONSTANT_SHARE = 0.25  # of leaves
CONSTANT_SPREAD = 2.0  # the standard deviation of an ephemeral constant
WHOLE_SHARE = 0.25  # of constants, which are fixed at a whole number
GROW_BRANCHING = 0.6  # the chance that a grown tree goes on below a node


def random_leaves(relevance: Tensor, chance: Chance, *shape: int) -> tuple[Tensor, Tensor]:
    """Codes and constants: variables in proportion to `relevance`, and ephemeral constants."""
    is_constant = chance.happens(CONSTANT_SHARE, *shape)
    codes = (FIRST_VARIABLE + chance.weighted(relevance, *shape)).masked_fill(is_constant, CONSTANT)
    constants = (CONSTANT_SPREAD * chance.normal(*shape) * is_constant).double()
    whole = is_constant & chance.happens(WHOLE_SHARE, *shape)
    return codes.masked_fill(whole, FIXED), (constants.abs().ceil() * constants.sign()).where(
        whole, constants
    )


def random_trees(
    count: int, depth: int, method: str, grammar: Grammar, relevance: Tensor, chance: Chance
) -> Population:
    """Trees of up to `depth` levels, and within the grammar's limits."""
    fan = max(op.arity for op in grammar.operators)
    depth = min(depth, grammar.max_depth)
    while sum(fan**level for level in range(depth)) > grammar.max_size:
        depth -= 1
    limits = torch.full((count, 1), depth, device=chance.device)
    full = torch.full((count, 1), method == "full", device=chance.device)
    if method == "ramped":
        limits, full = (
            limits - chance.below(max(depth - 1, 1), count, 1),
            chance.happens(0.5, count, 1),
        )

    codes, constants = [], []
    present = torch.ones_like(full)
    for level in range(depth):
        shape = (count, fan**level)
        branches = (limits > level + 1) & (
            full | chance.happens(GROW_BRANCHING if level else 1, *shape)
        )
        leaf, constant = random_leaves(relevance, chance, *shape)
        operator = grammar.codes[chance.weighted(grammar.odds, *shape)]
        codes.append(operator.where(branches, leaf).where(present, PAD))
        constants.append(constant * (present & ~branches))
        arguments = torch.arange(fan, device=chance.device)
        present = (arguments < grammar.vocabulary.arity(codes[-1])[..., None]).flatten(1)
    order = table(_postfix_order(fan, depth), chance.device, torch.long)
    like = grammar.constant(constants[0][:, 0])
    return compact(like, torch.cat(codes, 1)[:, order], torch.cat(constants, 1)[:, order])


@cache
def _postfix_order(fan: int, depth: int, node: int = 0) -> tuple[int, ...]:
    """The nodes of a complete tree, which are numbered level by level."""
    children = range(fan * node + 1, fan * node + fan + 1) if depth > 1 else ()
    return (*(each for child in children for each in _postfix_order(fan, depth - 1, child)), node)
