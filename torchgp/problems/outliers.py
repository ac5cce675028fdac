"""Keeps a few gross errors from paying for a longer formula.

Under a squared loss, a term that fits one outlier by luck can save more than it costs to describe.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

SHARE = 0.02  # of rows, at most, are taken for outliers
GROSS = 4.0  # standard deviations
TAIL = 0.25  # beyond its limit, a square grows by this share of the limit for each factor of e


@dataclass(frozen=True)
class Outliers:
    limit: Tensor  # of a squared residual
    excess: Tensor  # what the best formula's outliers add to its loss

    @classmethod
    def of(cls, squares: Tensor) -> "Outliers | None":
        """From the best formula's weighted squared residuals (rows,); None if none is gross."""
        limit = GROSS**2 * squares.mean()
        excess = squares.mean() - _tempered(squares[None], limit)[0]
        return cls(limit, excess) if excess > 0.01 * squares.mean() else None

    def factor(self, squares: Tensor) -> Tensor:
        """(programs,): each loss with the best formula's outliers for its own, over that loss."""
        return ((_tempered(squares, self.limit) + self.excess) / squares.mean(1)).nan_to_num(
            1.0, 1.0
        )


def _tempered(squares: Tensor, limit: Tensor) -> Tensor:
    largest = squares.topk(int(SHARE * squares.shape[1]) + 1).values
    limit = torch.maximum(largest[:, -1:], limit)
    tempered = torch.minimum(largest, limit * (1 + TAIL * (largest / limit).clamp(min=1).log()))
    return (squares.sum(1) - (largest - tempered).sum(1)) / squares.shape[1]
