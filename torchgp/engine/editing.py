"""Cutting and joining batches of trees. Every edit copies runs of nodes, or drops nodes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.codes import FIRST_VARIABLE, FIXED, PAD
from torchgp.engine.shapes import look_up, table
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)


def _width(sizes: Tensor, bound: int) -> int:
    """Room for trees of `sizes`, which are known not to pass `bound`."""
    return max(int(sizes.max()), 1) if len(sizes) else 1


def invalidated(trees: T, marks: Tensor) -> T:
    """With the trees in `marks` (programs,) replaced by NaN, which no later edit makes valid."""
    marks, root = marks[:, None], trees.positions == 0
    codes = trees.codes.where(~marks, FIXED * root)
    return trees.with_nodes(
        codes, trees.constants.masked_fill(marks, 0).masked_fill_(marks & root, torch.nan)
    )


def trimmed(trees: T, most: int | None = None) -> T:
    """Without the padding that no tree needs. A tree of more than `most` nodes becomes invalid."""
    if most is not None and trees.width > most:
        trees = invalidated(trees, trees.sizes > most).resized(most)
    return trees.resized(_width(trees.sizes, trees.width))


def _copy_runs(sources: Sequence[T], first: Tensor, count: Tensor, bound: int) -> T:
    """Trees made of the runs (programs, runs) that begin at `first` in `sources` side by side."""
    codes = torch.cat([each.codes for each in sources], 1)
    constants = torch.cat([each.constants for each in sources], 1)
    ends = count.cumsum(1)
    width, begins = _width(ends[:, -1], bound), ends - count
    jumps = (first - begins).diff(dim=1, prepend=torch.zeros_like(first[:, :1]))
    shift = codes.new_zeros(len(codes), width + 1).scatter_add_(1, begins.clamp(max=width), jumps)
    positions = torch.arange(width, device=codes.device)
    used = positions < ends[:, -1:]
    source = (shift[:, :-1].cumsum(1) + positions) * used
    codes, constants = codes.gather(1, source) * used, constants.gather(1, source).where(used, 0.0)
    return sources[0].with_nodes(codes, constants)


def subtree(trees: T, node: Tensor) -> T:
    """The subtree at one `node` (programs,) of each tree."""
    start = trees.start_of(node)
    return _copy_runs([trees], start[:, None], (node + 1 - start)[:, None], trees.width)


def splice(trees: T, node: Tensor, new: T) -> T:
    """`trees` with the subtree at `node` (programs,) replaced by `new`."""
    start, zero = trees.start_of(node), torch.zeros_like(node)
    first = torch.stack([zero, zero + trees.width, node + 1], 1)
    count = torch.stack([start, new.sizes, trees.sizes - node - 1], 1)
    return _copy_runs([trees, new], first, count, trees.width + new.width)


def substitute(forms: T, arguments: Sequence[T]) -> T:
    """`forms` with each variable i replaced by `arguments[i]`."""
    hole, widths = (forms.codes - FIRST_VARIABLE).clamp(min=0), [each.width for each in arguments]
    offsets = table(tuple(accumulate([forms.width, *widths])), forms.device, torch.long)
    sizes = torch.stack([each.sizes for each in arguments], 1)
    first = look_up(offsets, hole).where(forms.is_variable, forms.positions)
    count = sizes.gather(1, hole).where(forms.is_variable, forms.codes != PAD)
    return _copy_runs([forms, *arguments], first, count, forms.width * max(widths))


def compact(like: T, codes: Tensor, constants: Tensor) -> T:
    """Trees from nodes (programs, ...) in postfix order that have padding among them."""
    codes, constants = codes.flatten(1), constants.flatten(1)
    used = codes != PAD
    places = used.cumsum(1)
    sizes = places[:, -1]
    width = _width(sizes, codes.shape[1])
    places = (places * used).clamp_(max=width)  # padding lands in a column that is cut off
    codes = codes.new_zeros(len(codes), width + 1).scatter_(1, places, codes)[:, 1:]
    constants = constants.new_zeros(len(codes), width + 1).scatter_(1, places, constants)[:, 1:]
    return like.with_nodes(codes, constants)


def apply(code: Tensor | int, *arguments: T) -> T:
    """The operator `code`, one for all or (programs,), over `arguments`, which may be empty."""
    codes = pad(torch.cat([each.codes for each in arguments], 1), (0, 1))
    constants = pad(torch.cat([each.constants for each in arguments], 1), (0, 1))
    codes[:, -1] += code
    return compact(arguments[0], codes, constants)
