"""Keeps a child alive that is nearly right, but for a root or a logarithm of a negative number.

Where rows reach the edge of a law's domain, any error in the constants leaves some rows outside
it, and refinement cannot start. An absolute value lets it. Pruning takes that out again.
"""

import torch

from torchgp.engine.codes import CODE
from torchgp.engine.data import Data
from torchgp.engine.editing import compact, subtree
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment

MOST_OUTSIDE = 0.15  # of the rows


def protected(children: Population, data: Data, env: Environment) -> Population:
    """With `abs` around each such argument that is negative on a few of the rows of `data`."""
    above = children.codes.roll(-1, 1)
    owner, node = ((above == CODE["sqrt"]) | (above == CODE["log"])).nonzero().unbind(1)
    if not (len(node) and env.grammar.has("abs")):
        return children
    outside = (env.values(subtree(children[owner], node), data) < 0).sum(1)
    added = torch.zeros_like(children.codes)
    added[owner, node] = CODE["abs"] * ((outside > 0) & (outside <= MOST_OUTSIDE * len(data)))
    constants = torch.stack([children.constants, 0.0 * added], 2)
    return compact(children, torch.stack([children.codes, added], 2), constants)
