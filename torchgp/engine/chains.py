"""Sums and products of any length, which the trees hold as nests of binary nodes."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, DIV, MUL, SUB
from torchgp.engine.trees import Trees


class Chains(NamedTuple):
    """All are (programs, nodes). An operand is a node that a sum or a product joins to others."""

    is_sum: Tensor
    is_product: Tensor
    above: Tensor  # the parent's code; zero at the root
    is_last: Tensor  # whether the node is its parent's last argument
    inside: Tensor  # whether it is a link of its parent's chain
    heads: Tensor  # the top of the chain that the parent belongs to
    inverted: Tensor  # whether that chain subtracts the node, or divides by it


def chains(trees: Trees) -> Chains:
    known = vars(trees)  # kept with the trees, as their other shapes are
    if "chains" not in known:
        known["chains"] = _find_chains(trees)
    return known["chains"]


def _find_chains(trees: Trees) -> Chains:
    codes, parents = trees.codes, trees.parents
    is_sum, is_product = (codes == ADD) | (codes == SUB), (codes == MUL) | (codes == DIV)
    above = codes.gather(1, parents) * (parents != trees.positions)
    is_last = parents == trees.positions + 1
    inside = is_sum & ((above == ADD) | (above == SUB))
    inside |= is_product & ((above == MUL) | (above == DIV))
    tops = parents.where(inside, trees.positions)
    for _ in range((trees.width // 2).bit_length()):
        tops = tops.gather(1, tops)
    heads = tops.gather(1, parents)
    flips = trees.inherited(is_last & ((above == SUB) | (above == DIV)))
    inverted = ((flips - flips.gather(1, heads)) & 1).bool()
    return Chains(is_sum, is_product, above, is_last, inside, heads, inverted)


def terms_and_weights(trees: Trees) -> tuple[Tensor, Tensor, Tensor]:
    """Marks the terms of each tree's outermost sum, their weights, and the terms that have none.

    A weight is a tuned constant in which its tree is linear: an offset, or a term's coefficient.
    """
    chain = chains(trees)
    terms = (trees.inherited(~chain.is_sum) == 1) & ~chain.is_sum & (trees.codes != 0)
    tuned = trees.codes == CONSTANT
    factors = tuned & (terms & chain.is_product).gather(1, chain.heads) & ~chain.inverted
    factors &= chain.above != 0
    weighted = torch.zeros_like(trees.codes).scatter_add_(1, chain.heads, factors.long()) > 0
    return terms, factors | (terms & tuned), terms & ~weighted & ~trees.is_constant
