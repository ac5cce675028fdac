"""Finds poles that too few rows support, such as one that catches an outlier."""

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE, DIV, FIXED
from torchgp.engine.data import Data
from torchgp.engine.editing import splice, subtree
from torchgp.engine.linking import Linked, link

#: On fewer rows a law's own pole may show on only a few, and on more no one row pays for a pole.
LEAST_ROWS, MOST_ROWS = 15, 2048
NEAR_ZERO = 0.05  # of a divisor's usual size
#: A pole is supported if it stands out, by this many median errors, on this many rows.
STANDS_OUT, SUPPORT = 6.0, 5


def stray_poles(programs: Linked, data: Data, backend: Backend) -> Tensor:
    """(programs,): whether each has a divisor that nears zero, in a quotient that few rows need."""
    trees = programs.frozen().trees
    owner, node = ((trees.codes == DIV) | (trees.codes == CODE["inv"])).nonzero().T
    stray = torch.zeros_like(trees.sizes, dtype=torch.bool)
    if len(owner) == 0 or not LEAST_ROWS <= len(data) <= MOST_ROWS:
        return stray
    divisors = backend.values(link(subtree(trees[owner], node - 1)), data)
    usual = divisors.median(1, keepdim=True).values
    suspect = (divisors / usual).amin(1) < NEAR_ZERO
    owner, node = owner[suspect], node[suspect]
    if len(owner) == 0:
        return stray
    trees = trees[owner]
    usual = backend.values(link(subtree(trees, node)), data).median(1, keepdim=True).values
    flat = splice(trees, node, trees.with_nodes(torch.full_like(node[:, None], FIXED), usual))
    values = backend.values(link(trees), data)
    noise = (values - data.target).abs().median(1, keepdim=True).values
    unmoved = (backend.values(link(flat), data) - values).abs() <= STANDS_OUT * noise
    return stray.index_fill(0, owner[(~unmoved).sum(1) < SUPPORT], True)
