"""A few rows that stand for many."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from torchgp.engine.data import Data

HARD_SHARE = 4  # one row in this many is drawn for being hard


class Rows(NamedTuple):
    """Rows of a table, each with the weight that keeps an average over them unbiased."""

    index: Tensor  # (rows,)
    weights: Tensor | None  # (rows,)

    def of(self, table: Data, dtype: torch.dtype = torch.float64) -> Data:
        assert table.y is not None
        index = self.index.to(table.X.device)
        X, y = (each[index].to(table.device, torch.float64) for each in (table.X, table.y))
        weights = self.weights
        if table.weights is not None:
            own = table.weights[index].to(table.device)
            weights = own if weights is None else own * weights
        return Data(X, y, None if weights is None else weights / weights.mean(), dtype=dtype)


def draw(total: int, count: int, rng: Generator, hardness: Tensor | None = None) -> Rows:
    """`count` different rows of `total`, some of them with odds in proportion to `hardness`."""
    if count >= total:
        return Rows(torch.arange(total, device=rng.device), None)
    noise = torch.rand(total, generator=rng, device=rng.device)
    if hardness is None:
        return Rows(noise.topk(count, largest=False).indices, None)
    hardness = hardness.float().nan_to_num(0.0, 0.0)
    odds = HARD_SHARE - 1 + hardness / hardness.mean().clamp(min=1e-30)
    # Priority sampling: a row is taken with a chance of its odds over the first priority left out.
    priorities, index = (odds / noise).topk(count + 1)
    chance = (odds[index[:-1]] / priorities[-1]).clamp(max=1)
    shuffle = torch.randperm(count, generator=rng, device=rng.device)
    return Rows(index[shuffle], 1 / chance[shuffle].double())
