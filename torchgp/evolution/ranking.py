"""Orders programs by their loss and their cost."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchgp.engine.kernels import kernel

#: From losses and costs (islands, programs) to ranks below 4 times the programs, lower first.
Ranking = Callable[[Tensor, Tensor], Tensor]


def survivors(
    ranking: Ranking,
    loss: Tensor,
    cost: Tensor,
    island_of: Tensor,
    places: Tensor,
    islands: int,
    doomed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The best of each island, one for each of its `places`, which are sorted; and their ranks.

    Those that are `doomed` live on only where places are left.
    """
    island_of, order = island_of.sort(stable=True)
    bounds = torch.searchsorted(island_of, torch.arange(islands + 1, device=island_of.device))
    first, counts = bounds[:-1, None], bounds.diff()[:, None]
    most = int(counts.max())
    seats = torch.arange(most, device=island_of.device)
    seated = seats < counts
    index = order[(first + seats) * seated]
    rank = ranking(loss[index].where(seated, torch.inf), cost[index]).long()
    last = 2 * ~seated if doomed is None else (doomed | loss.isinf())[index] + 2 * ~seated
    best = (rank + 4 * most * last).argsort(dim=1, stable=True)
    seat = torch.arange(len(places), device=island_of.device) - torch.searchsorted(places, places)
    return index.gather(1, best)[places, seat], rank.gather(1, best)[places, seat]


def by_dominators(loss: Tensor, cost: Tensor) -> Tensor:
    """How many islanders are both simpler and more accurate.

    Copies of a simpler program come after all others, and programs without a finite loss last.
    """
    return kernel("ranking", "dominators")(loss, cost.argsort(dim=1, stable=True))


def by_loss(loss: Tensor, cost: Tensor) -> Tensor:
    """The cost breaks ties."""
    order = cost.argsort(dim=1, stable=True)
    return order.gather(1, loss.gather(1, order).argsort(dim=1, stable=True)).argsort(1)


def by_fronts(loss: Tensor, cost: Tensor) -> Tensor:
    """NSGA-II's order: by non-dominated front and, within one, the loneliest first."""
    order = by_loss(loss, cost).argsort(1)
    loss, cost, count = loss.gather(1, order), cost.gather(1, order).double(), loss.shape[1]
    earlier = torch.ones(count, count, dtype=torch.bool, device=loss.device).tril(-1)
    beaten_by = earlier & (cost[:, None, :] <= cost[:, :, None])  # (islands, program, rival)
    front = torch.zeros_like(order, dtype=torch.int16)
    while not (deeper := (beaten_by * (front[:, None, :] + 1)).amax(2)).equal(front):
        front = deeper
    front, by_front = front.masked_fill(loss.isinf(), count).sort(dim=1, stable=True)
    order, gaps = order.gather(1, by_front), torch.zeros_like(loss)
    for values in (loss.clamp(min=1e-300).log().nan_to_num(posinf=0), cost):
        values = values.gather(1, by_front)
        spread = (values.amax(1, keepdim=True) - values.amin(1, keepdim=True)).clamp(min=1e-30)
        gaps += (values.roll(1, 1) - values.roll(-1, 1)).abs() / spread
    ends = (front.roll(1, 1) != front) | (front.roll(-1, 1) != front)
    places = (4 * front - gaps.masked_fill(ends, 3)).argsort(dim=1, stable=True)
    return order.gather(1, places).argsort(1)
