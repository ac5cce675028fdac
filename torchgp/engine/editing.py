"""Cutting and joining batches of trees."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import FIXED
from torchgp.engine.kernels import kernel
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)


def trimmed(trees: T, most: int | None = None) -> T:
    """Without the padding that no tree needs. A tree of more than `most` nodes becomes NaN."""
    if most is not None and trees.width > most:
        nothing = trees.codes.new_full((len(trees), 1), FIXED)
        undefined = trees.with_nodes(
            nothing, torch.full_like(nothing, torch.nan, dtype=torch.float64)
        )
        trees = trees.where(trees.sizes <= most, undefined)
    return compact(trees, *trees.nodes)


def subtree(trees: T, node: Tensor) -> T:
    """The subtree at one `node` (programs,) of each tree."""
    arities = trees.vocabulary.arity_table
    return trees.with_nodes(*kernel("editing", "subtree")(*trees.nodes, arities, node))


def splice(trees: T, node: Tensor, new: T) -> T:
    """`trees` with the subtree at `node` (programs,) replaced by `new`."""
    arities = trees.vocabulary.arity_table
    return trees.with_nodes(*kernel("editing", "splice")(*trees.nodes, arities, node, *new.nodes))


def substitute(forms: T, arguments: Sequence[T]) -> T:
    """`forms` with each variable i replaced by `arguments[i]`."""
    columns = np.array([0, *accumulate(each.width for each in arguments)])
    given = _side_by_side(arguments)
    return forms.with_nodes(*kernel("editing", "substitute")(*forms.nodes, *given, columns))


def compact(like: T, codes: Tensor, constants: Tensor) -> T:
    """Trees from nodes (programs, ...) in postfix order that have padding among them."""
    return like.with_nodes(*kernel("editing", "compact")(codes.flatten(1), constants.flatten(1)))


def apply(code: Tensor | int, *arguments: T) -> T:
    """The operator `code`, one for all or (programs,), over `arguments`, which may be empty."""
    first = arguments[0]
    root = first.with_nodes(*(each.new_zeros(len(first), 1) for each in first.nodes))
    root.codes[:, 0] = code
    return compact(first, *_side_by_side([*arguments, root]))


def _side_by_side(batches: Sequence[Trees]) -> tuple[Tensor, Tensor]:
    return torch.cat([b.codes for b in batches], 1), torch.cat([b.constants for b in batches], 1)
