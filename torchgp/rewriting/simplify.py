"""Rewrites that keep a program's values."""

from typing import TypeVar

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.editing import subtree, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.kernels import kernel
from torchgp.engine.linking import link
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)


def simplify(trees: T, grammar: Grammar, backend: Backend, weigh: bool = False) -> T:
    """One pass of every rewrite. Parents are simple already, so children seldom need more.

    With `weigh`, each term that has no weight gets one, in the trees that have room for them.
    """
    arities, folding = trees.vocabulary.arity_table, _folding(trees, grammar, backend)
    shorter = kernel("rewriting", "shorten")(*trees.nodes, arities, grammar.allowed, *folding)
    return merge_constants(trees.with_nodes(*shorter), grammar, weigh)


def _folding(trees: Trees, grammar: Grammar, backend: Backend) -> tuple[Tensor, Tensor]:
    """The root of each tree's largest constant subtree, or -1; and the subtree's value."""
    rules = trees.vocabulary.arity_table, grammar.varying, grammar.real_places(trees)
    node = kernel("rewriting", "largest_constant_subtree")(trees.codes, *rules)
    value, (some,) = trees.constants.new_zeros(len(trees)), (node >= 0).nonzero().T
    if len(some):
        row = Data(value.new_ones(1, trees.vocabulary.columns))
        value[some] = backend.values(link(subtree(trees[some], node[some])), row)[:, 0]
        node = torch.where(value.frac() == 0 if grammar.keeps_whole else value.isfinite(), node, -1)
    return node, value


def merge_constants(trees: T, grammar: Grammar, weigh: bool = False) -> T:
    """Leaves one constant in each sum and each product, and none that is a fixed 0 or 1.

    With `weigh`, each term gets a tuned factor where there is room.
    """
    room = grammar.max_size * (weigh and grammar.has("mul")), grammar.max_depth
    rules = grammar.allowed, grammar.keeps_whole, grammar.real_places(trees), *room
    merged = kernel("rewriting", "merge_constants")(
        *trees.nodes, trees.vocabulary.arity_table, *rules
    )
    return trimmed(trees.with_nodes(*merged))
