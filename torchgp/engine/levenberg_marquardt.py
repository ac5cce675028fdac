"""Levenberg-Marquardt on a whole batch of programs, each with its own damping, on the host."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from torchgp.engine.backend import Descent
from torchgp.engine.kernels import kernel

Floats = NDArray[np.float64]


def descend(
    start: Floats,  # (programs, parameters)
    equations: Callable[[Floats, Floats | None], Floats],  # as `Backend.gram`, with its ceilings
    solve: Callable[[Floats, Floats], Floats],  # as `Backend.solve`
    descent: Descent,
    check: Callable[[], None],
    confined: Callable[[Floats], Floats] = lambda parameters: parameters,
) -> tuple[Floats, Floats, Floats]:
    """The best parameters, the sums of the loss there, and those at the start.

    A step that does not help is not taken.
    """
    parameters, gram, least = start.copy(), equations(start, None), descent.least_damping
    first_sums, scale = gram[:, 0, 0].copy(), gram.diagonal(0, 1, 2)[:, 1:].copy()
    damping, added = np.full_like(first_sums, descent.damping), descent.damping * scale
    settled, overshot = ~np.isfinite(first_sums), np.zeros(len(start), bool)
    for _ in range(descent.iterations):
        check()
        step = solve(gram, added)
        state = damping, settled, overshot, descent.tolerance, least
        ceiling, all_settled = kernel("damping", "ceilings")(gram, step, *state)
        if all_settled:
            break
        with np.errstate(all="ignore"):
            trial = confined(parameters + step)
        tried, factors = equations(trial, ceiling), (least, descent.ease, descent.stiffen)
        added = kernel("damping", "accept")(
            gram, parameters, tried, trial, ceiling, damping, scale, overshot, *factors
        )
    return parameters, gram[:, 0, 0], first_sums
