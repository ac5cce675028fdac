"""Finds poles that too few rows support, such as one that catches an outlier."""

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import ADD, CODE, DIV, FIXED
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, subtree
from torchgp.engine.linking import Linked, link
from torchgp.engine.trees import Trees

#: On fewer rows a law's own pole may show on only a few, and on more no one row pays for a pole.
LEAST_ROWS, MOST_ROWS = 15, 2048
NEAR_ZERO = 0.05  # of a divisor's usual size
#: A pole is supported if it stands out, by this many median errors, on this many rows.
STANDS_OUT, SUPPORT = 6.0, 5


def stray_poles(programs: Linked, data: Data, backend: Backend) -> Tensor:
    """(programs,): the factor on each loss that takes back what such poles gain."""
    trees = programs.frozen().trees
    owner, node = ((trees.codes == DIV) | (trees.codes == CODE["inv"])).nonzero().T
    factors = trees.constants.new_ones(len(trees))
    if len(owner) == 0 or not LEAST_ROWS <= len(data) <= MOST_ROWS:
        return factors

    def values(some: Trees) -> Tensor:
        return backend.values(link(some), data)

    def constants(column: Tensor) -> Trees:
        return trees.with_nodes(torch.full_like(column, FIXED, dtype=torch.long), column)

    divisors = values(subtree(trees[owner], node - 1))
    suspect = (divisors / divisors.median(1, keepdim=True).values).amin(1) < NEAR_ZERO
    owner, node, divisors = owner[suspect], node[suspect], divisors[suspect]
    if len(owner) == 0:
        return factors
    own = trees[owner]
    fitted, usual = values(own), values(subtree(own, node)).median(1, keepdim=True).values
    errors = (fitted - data.target).abs()
    # A pole's effect is what goes with its quotient, or twice what goes when it is moved twice as
    # far from its nearest row.
    nearest = divisors.gather(1, divisors.abs().argmin(1, keepdim=True))
    moved = splice(own, node - 1, apply(ADD, subtree(own, node - 1), constants(nearest)))
    effects = values(splice(own, node, constants(usual))) - fitted, 2 * (values(moved) - fitted)
    for effect in effects:
        slight = effect.abs() <= STANDS_OUT * errors.median(1, keepdim=True).values
        gain = (effect.square().sum(1) / errors.square().sum(1)).nan_to_num(0.0)
        gain *= ((~slight).sum(1) < SUPPORT) & ~slight.all(1)
        factors.scatter_reduce_(0, owner, 1 + gain, "amax")
    return factors
