"""Refines a population's constants, for anyone's own loop."""

from typing import Any

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE, CONSTANT, POW
from torchgp.engine.data import Data
from torchgp.engine.devices import resolve_backend
from torchgp.engine.editing import apply, subtree
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.threads import threads
from torchgp.errors import SettingsError, unknown
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt

_METHODS = {"lm": levenberg_marquardt}


@torch.no_grad()
@threads(None)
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
    tuned = _tunable(programs, data, interpreter)
    return _METHODS[method](programs, data, interpreter, iterations, tuned=tuned)[0]


def _tunable(programs: Population, data: Data, backend: Backend) -> Tensor:
    """Marks the constants, less the whole exponents whose base is negative on some row."""
    tuned = programs.codes == CONSTANT
    whole = tuned & (programs.codes.roll(-1, 1) == POW) & (programs.constants.frac() == 0)
    owner, node = whole.nonzero().unbind(1)
    if len(owner):
        roots = apply(CODE["sqrt"], subtree(programs[owner], node - 1))
        tuned[owner, node] = backend.loss(link(roots), data).isfinite()
    return tuned
