"""Refines a population's constants, for anyone's own loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE, CONSTANT, POW
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, subtree
from torchgp.engine.linking import link, write_back
from torchgp.engine.population import Population
from torchgp.engine.threads import threads
from torchgp.errors import SettingsError
from torchgp.fitting.losses import LossFunction, resolve_loss
from torchgp.fitting.objective import Effort, RowObjective
from torchgp.fitting.optimisers import leave_alone, optimise, resolve_optimiser
from torchgp.fitting.thresholds import fit_thresholds


@torch.no_grad()
@threads(None)
def refine(
    programs: Population,
    X: Any,
    y: Any,
    method: str | Callable[..., Any] = "lm",
    iterations: int = 10,
    *,
    weights: Any = None,
    backend: str = "auto",
    loss: str | LossFunction = "squared",
    huber_delta: float | None = None,
    quantile: float = 0.5,
    learning_rate: float | None = None,
) -> Population:
    """The same trees, with constants that fit `y` at least as well.

    `method` is "lm", "adam", "lbfgs", "none" or a `torch.optim` class.
    """
    optimiser = resolve_optimiser(method)
    if iterations < 0:
        raise SettingsError(f"iterations must be 0 or more, not {iterations}")
    data, interpreter = programs.data(X, y, weights), programs.backend(backend)
    data = data.changed(loss=resolve_loss(loss, data.target, huber_delta, quantile))
    if optimiser is not leave_alone:
        errors = partial(tree_errors, interpreter)
        programs = fit_thresholds(programs, data, interpreter, errors, iterations)
    tuned = tunable(programs, data, interpreter)
    objective = RowObjective([(link(programs, tuned), data)], interpreter)
    optimum = optimise(optimiser, objective, Effort(iterations, learning_rate=learning_rate))
    return programs.with_constants(write_back(programs, tuned, optimum.parameters))


def tunable(programs: Population, data: Data, backend: Backend) -> Tensor:
    """Marks the constants, less the whole exponents whose base is negative on some row."""
    tuned = programs.codes == CONSTANT
    whole = tuned & (programs.codes.roll(-1, 1) == POW) & (programs.constants.frac() == 0)
    owner, node = whole.nonzero().unbind(1)
    if len(owner):
        roots = apply(CODE["sqrt"], subtree(programs[owner], node - 1))
        tuned[owner, node] = backend.loss(link(roots), Data(data.X, device=data.device)).isfinite()
    return tuned


def row_losses(values: Tensor, data: Data) -> Tensor:
    """(programs, rows) float64: the weighted loss of `values`; infinite where it is not finite."""
    losses = data.loss(values.double(), data.target.to(values.device, torch.float64))
    losses = losses if data.weights is None else losses * data.weights.to(values.device)
    return losses.nan_to_num(torch.inf, torch.inf)


def tree_errors(backend: Backend, programs: Population, data: Data) -> Tensor:
    """`row_losses` of programs that are one tree each."""
    return row_losses(backend.values(link(programs), data), data)
