"""A few rows that stand for many."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from torchgp.engine.data import Data

HARD_SHARE = 4  # one row in this many is drawn for being hard


@dataclass(frozen=True)
class Rows:
    """Rows of a table, each with the weight that keeps an average over them unbiased."""

    index: Tensor  # (rows,)
    weights: Tensor | None = None  # (rows,)

    def of(self, table: Data, dtype: torch.dtype = torch.float64) -> Data:
        """These rows of `table`, with weights whose mean is 1."""
        index = self.index.to(table.X.device)
        X, y = (each[index].to(table.device, torch.float64) for each in (table.X, table.target))
        weights = self.weights
        if table.weights is not None:
            own = table.weights[index].to(table.device)
            weights = own if weights is None else own * weights
        weights = None if weights is None else weights / weights.mean()
        return Data(X, y, weights, dtype=dtype, loss=table.loss)


def spread(total: int, count: int, rng: Generator) -> Rows:
    """One row at random from each of `count` equal stretches, in random order."""
    if count >= total:
        return Rows(torch.arange(total, device=rng.device))
    stretch = torch.randperm(count, generator=rng, device=rng.device)
    first, last = stretch * total // count, (stretch + 1) * total // count
    return Rows(
        first + torch.randint(2**62, (count,), generator=rng, device=rng.device) % (last - first)
    )


def sample_by_group(group: Tensor, most: int) -> Tensor:
    """The places of at most `most` rows of each `group`, one at random from each equal stretch."""
    sizes = group.bincount()
    taken = sizes.clamp(max=most)
    first, size, count, before = (
        each.repeat_interleave(taken)
        for each in (sizes.cumsum(0) - sizes, sizes, taken, taken.cumsum(0) - taken)
    )
    stretch = torch.arange(len(first), device=group.device) - before
    low, high = stretch * size // count, (stretch + 1) * size // count
    rng = Generator(group.device).manual_seed(0)
    steps = torch.randint(2**62, low.shape, generator=rng, device=group.device) % (high - low)
    return group.argsort(stable=True)[first + low + steps]


def draw(errors: Iterable[Tensor], mean_error: Tensor | float, count: int, rng: Generator) -> Rows:
    """`count` different rows, some of them with odds in proportion to their error.

    `errors` gives every row's in turn, a block at a time; there are more than `count` in all.
    """
    kept = torch.empty(3, 0, dtype=torch.float64, device=rng.device)
    for block in _priorities(errors, mean_error, rng):
        kept = torch.cat([kept, block], 1)
        kept = kept[:, kept[0].topk(min(count + 1, kept.shape[1])).indices]
    # Priority sampling: a row is taken with a chance of its odds over the first priority left out.
    _, odds, index = kept[:, torch.randperm(count, generator=rng, device=rng.device)]
    return Rows(index.long(), (kept[0, -1] / odds).clamp(min=1))


def _priorities(
    errors: Iterable[Tensor], mean_error: Tensor | float, rng: Generator
) -> Iterator[Tensor]:
    first = 0
    for error in errors:
        odds = HARD_SHARE - 1 + (error / mean_error).nan_to_num(0.0, 1e30)
        noise = 1 - torch.rand(len(error), generator=rng, device=rng.device, dtype=odds.dtype)
        index = torch.arange(first, first := first + len(error), device=rng.device)
        yield torch.stack([odds / noise, odds, index])
