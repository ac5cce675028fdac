"""Accuracy against cost."""

import torch
from torch import Tensor

from torchgp.engine.kernels import kernel


def undominated(loss: Tensor, cost: Tensor) -> Tensor:
    """Marks the programs (programs,) that are more accurate than all that cost no more."""
    return kernel("ranking", "undominated")(loss.double(), cost.double(), cost.argsort(stable=True))


def shortfall(loss: Tensor, cost: Tensor, rival_loss: Tensor, rival_cost: Tensor) -> Tensor:
    """(programs,): each loss over the least loss of the rivals that cost no more."""
    costs, order = rival_cost.sort(stable=True)
    best = torch.cat([loss.new_full((1,), torch.inf), rival_loss[order].cummin(0).values])
    return (loss / best[torch.searchsorted(costs, cost, right=True)]).nan_to_num(
        torch.inf, torch.inf
    )
