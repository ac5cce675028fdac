"""Hashes that are equal for programs that differ only in the order of sums and products."""

import torch
from torch import Tensor

from torchgp.engine.kernels import kernel
from torchgp.engine.trees import Trees


def hashes(trees: Trees, exact: bool = False) -> Tensor:
    """(programs,) int64. Of several trees in a row, the order counts.

    Weights do not count, since they are solved for. Another tuned constant counts by its sign and
    its nearest power of two, so a known structure is new again from a different start. If
    `exact`, as suits constants that nothing refines, every constant counts in full.
    """
    bits, arities = trees.constants.detach().view(torch.long), trees.vocabulary.arity_table
    return kernel("rewriting", "hashes")(trees.codes, bits, arities, exact)


def shapes(trees: Trees) -> Tensor:
    """(programs,) int64: equal for programs that differ only in the values of their constants."""
    keys = torch.Generator().manual_seed(0)
    return (trees.codes * torch.randint(2**62, (trees.width,), generator=keys, device="cpu")).sum(1)


def remember(table: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """A table (slots,) that also holds `keys`, and which of them are new to it and to each other.

    A key may overwrite an older one, so the table's size is fixed.
    """
    return kernel("rewriting", "remember")(table, keys)
