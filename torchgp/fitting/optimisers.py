"""Every optimiser, behind one interface."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from torchgp.errors import SettingsError, unknown
from torchgp.fitting.descent import adam, lbfgs, torch_optimiser
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Objective, Optimiser, Optimum


def leave_alone(objective: Objective, effort: Effort) -> Optimum:
    """The optimiser that only scores the start."""
    loss = objective.loss(objective.start)
    return Optimum(objective.start, loss, loss)


OPTIMISERS: dict[str, Optimiser] = {
    "lm": levenberg_marquardt,
    "adam": adam,
    "lbfgs": lbfgs,
    "none": leave_alone,
}


def resolve_optimiser(method: str | Callable[..., Any]) -> Optimiser:
    """The optimiser of that name, or one that steps a `torch.optim` class."""
    if callable(method):
        try:
            method([torch.zeros(1, 1, dtype=torch.float64, requires_grad=True)])
        except TypeError as error:
            raise SettingsError(f"optimiser: it must take a list of tensors: {error}") from error
        return partial(torch_optimiser, method)
    if method not in OPTIMISERS:
        raise SettingsError(unknown("method", str(method), OPTIMISERS))
    return OPTIMISERS[method]


def optimise(optimiser: Optimiser, objective: Objective, effort: Effort) -> Optimum:
    """Runs `optimiser`, unless it has no step to take or no parameter to move."""
    idle = effort.iterations == 0 or objective.start.numel() == 0
    return (leave_alone if idle else optimiser)(objective, effort)
