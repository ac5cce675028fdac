"""Hashes that are equal for programs that differ only in the order of sums and products."""

import torch
from torch import Tensor

from torchgp.engine.chains import chains, terms_and_weights
from torchgp.engine.codes import CONSTANT, FIXED, PAD
from torchgp.engine.trees import Trees

_MULTIPLIER = -7046029254386353131  # 2**64 divided by the golden ratio, as a signed integer


def _mix(keys: Tensor) -> Tensor:
    keys = keys * _MULTIPLIER
    return (keys ^ (keys >> 29)) * _MULTIPLIER


def hashes(trees: Trees, several: bool = False, exact: bool = False) -> Tensor:
    """(programs,) int64. With `several` trees in a row, their order counts.

    Weights do not count, since they are solved for. Another tuned constant counts by its sign and
    its nearest power of two, so a known structure is new again from a different start. If
    `exact`, as suits constants that nothing refines, every constant counts in full.
    """
    chain, codes = chains(trees), trees.codes
    rough = (trees.constants.view(torch.long) + (1 << 51)) >> 52
    detail = rough * ((codes == CONSTANT) & ~terms_and_weights(trees)[1])
    detail = trees.constants.view(torch.long).where((codes == FIXED) | exact, detail)
    is_link = chain.is_sum | chain.is_product
    own = _mix((codes * ~is_link + chain.is_sum) ^ (detail << 20) ^ (detail >> 20))
    counted = (codes != PAD) & ~chain.inside
    contents = trees.contained(own * counted)
    in_chain = is_link.gather(1, trees.parents)
    side = chain.inverted.where(in_chain, chain.is_last)
    placed = _mix(3 * contents + contents.gather(1, chain.heads) + side)
    if several:
        placed = _mix(placed + trees.parts)
    return (placed * counted).sum(1)


def shapes(trees: Trees) -> Tensor:
    """(programs,) int64: equal for programs that differ only in the values of their constants."""
    return (trees.codes * _mix(trees.positions + 1)).sum(1)


def remember(table: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """A table (slots,) that also holds `keys`, and which of them are new to it and to each other.

    A key may overwrite an older one, so the table's size is fixed.
    """
    slots = (keys >> 16) % len(table)
    order = torch.arange(len(keys), device=keys.device)
    first = torch.empty_like(table).scatter_reduce_(0, slots, order, "amin", include_self=False)
    first = first[slots]
    new = (table[slots] != keys) & ((first == order) | (keys[first] != keys))
    return table.scatter(0, slots, keys[first]), new
