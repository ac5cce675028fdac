"""Accuracy against cost."""

import torch
from torch import Tensor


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
