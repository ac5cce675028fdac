"""Sums and products of any length, which the trees hold as nests of binary nodes."""

from typing import NamedTuple

from torch import Tensor

from torchgp.engine.kernels import kernel
from torchgp.engine.trees import Trees


class Chains(NamedTuple):
    """All are (programs, nodes)."""

    above: Tensor  # the parent's code; zero at the root
    heads: Tensor  # the top of the chain that the parent belongs to
    inside: Tensor  # whether the node is a link of its parent's chain
    inverted: Tensor  # whether that chain subtracts the node, or divides by it


def chains(trees: Trees) -> Chains:
    """Where each node stands in its sum or product."""
    above = trees.codes.gather(1, trees.parents) * (trees.parents != trees.positions)
    return Chains(above, *kernel("shapes", "chains")(trees.codes, trees.vocabulary.arity_table)[:3])


def linear_weights(trees: Trees) -> Tensor:
    """Marks the tuned constants in which each tree is linear: an offset, or a term's factor."""
    return kernel("shapes", "chains")(trees.codes, trees.vocabulary.arity_table)[3]
