"""Who breeds, and who survives."""

import torch
from torch import Tensor

from torchgp.engine.shapes import fixed_room
from torchgp.evolution.chance import Chance

#: Programs whose losses agree this closely are taken for one function, written twice.
SAME_LOSS = 1e-4
CROWDING = 1.25


def tournament(rank: Tensor, homes: Tensor, islands: Tensor, size: int, chance: Chance) -> Tensor:
    """For each of `islands`, the best of `size` drawn from the programs whose home it is."""
    first, last = torch.searchsorted(homes, islands), torch.searchsorted(homes, islands + 1)
    entrants = first[:, None] + chance.below(2**62, len(islands), size) % (last - first)[:, None]
    return entrants.gather(1, rank[entrants].argmin(1, keepdim=True))[:, 0]


def survivors(
    loss: Tensor, nats: Tensor, homes: Tensor, places: Tensor, islands: int
) -> tuple[Tensor, Tensor]:
    """The best of each island, one for each of its `places`, which are sorted; and their ranks."""
    homes, order = homes.sort(stable=True)
    bounds = torch.searchsorted(homes, torch.arange(islands + 1, device=homes.device))
    first, counts = bounds[:-1, None], bounds.diff()[:, None]
    # With fixed shapes, an island with far more than its share of children loses the last.
    most = int(CROWDING * len(homes) / islands) + 16 if fixed_room() else int(counts.max())
    seats = torch.arange(most, device=homes.device)
    seated = seats < counts
    index = order[(first + seats) * seated]
    rank = ranks(loss[index].where(seated, torch.inf), nats[index]).long() + ~seated
    rank, best = rank.sort(dim=1, stable=True)
    seat = torch.arange(len(places), device=homes.device) - torch.searchsorted(places, places)
    return index.gather(1, best)[places, seat], rank[places, seat]


def ranks(loss: Tensor, nats: Tensor) -> Tensor:
    """(islands, programs), lower first: how many islanders are both simpler and more accurate.

    Copies of a simpler program come after all others, and programs without a finite loss last.
    """
    count = loss.shape[1]
    order = nats.argsort(dim=1, stable=True)
    level = loss.gather(1, order).clamp(min=1e-300).log().float()
    gap = level[:, :, None] - level[:, None, :]  # (islands, program, rival)
    simpler = torch.ones(count, count, dtype=torch.bool, device=loss.device).tril(-1)
    beaten = ((gap > 0) & simpler).sum(2, dtype=torch.int16)
    copies = ((gap.abs() < SAME_LOSS) & simpler).any(2)
    rank = (beaten + count * copies).masked_fill(~level.isfinite(), 3 * count)
    return torch.empty_like(rank).scatter_(1, order, rank)


def undominated(loss: Tensor, cost: Tensor) -> Tensor:
    """Marks the programs (programs,) that are more accurate than all that cost no more."""
    order = loss.argsort(stable=True)
    order = order[cost[order].argsort(stable=True)]
    before = torch.cat([loss.new_full((1,), torch.inf), loss[order].cummin(0).values[:-1]])
    return torch.empty_like(loss, dtype=torch.bool).scatter_(0, order, loss[order] < before)


def shortfall(loss: Tensor, cost: Tensor, rival_loss: Tensor, rival_cost: Tensor) -> Tensor:
    """(programs,): each loss over the least loss of the rivals that cost no more."""
    costs, order = rival_cost.sort(stable=True)
    best = torch.cat([loss.new_full((1,), torch.inf), rival_loss[order].cummin(0).values])
    return (loss / best[torch.searchsorted(costs, cost, right=True)]).nan_to_num(
        torch.inf, torch.inf
    )
