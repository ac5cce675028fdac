"""The weights of additive terms, which have a closed form."""

import torch
from torch import Tensor

from torchgp.fitting.objective import Objective


def solve_linear(objective: Objective) -> Tensor:
    """The best parameters of an objective that is quadratic in them, where those exist."""
    # From zero, a weight that is off by many orders of magnitude costs no precision.
    gram = objective.gram(torch.zeros_like(objective.start))
    ridge = 4 * objective.precision * gram.diagonal(dim1=1, dim2=2)[:, 1:]
    solved = objective.backend.solve(gram, ridge)
    usable = solved.isfinite().all(1, keepdim=True) & gram[:, 0, :1].isfinite()
    return solved.where(usable, objective.start)
