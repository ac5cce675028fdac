"""Refines a population's constants, for anyone's own loop."""

from typing import Any

import torch

from torchgp.engine.devices import resolve_backend
from torchgp.engine.population import Population
from torchgp.errors import SettingsError, unknown
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt

_METHODS = {"lm": levenberg_marquardt}


@torch.no_grad()
def refine(
    programs: Population,
    X: Any,
    y: Any,
    method: str = "lm",
    iterations: int = 10,
    *,
    weights: Any = None,
    backend: str = "auto",
) -> Population:
    """The same trees, with constants that fit `y` at least as well in mean squared error."""
    if method not in _METHODS:
        raise SettingsError(unknown("method", method, _METHODS))
    if iterations < 0:
        raise SettingsError(f"iterations must be 0 or more, not {iterations}")
    data, interpreter = programs.data(X, y, weights), resolve_backend(backend, programs.device)
    return _METHODS[method](programs, data, interpreter, iterations)[0]
