"""Levenberg-Marquardt on a whole batch of programs, each with its own damping."""

import torch

from torchgp.engine.backend import EASE, STIFFEN
from torchgp.engine.kernels import kernel
from torchgp.fitting.objective import Effort, Objective, Optimum


def levenberg_marquardt(objective: Objective, effort: Effort) -> Optimum:
    """A step that does not help is not taken."""
    if (found := objective.fused_levenberg_marquardt(effort)) is not None:
        return found
    # The kernels work in place, on the host.
    device, parameters = objective.start.device, objective.start.to("cpu", copy=True).contiguous()
    gram = objective.gram(objective.start).cpu().contiguous()
    first_sums, scale = gram[:, 0, 0].clone(), gram.diagonal(dim1=1, dim2=2)[:, 1:].clone()
    damping, added = torch.full_like(first_sums, effort.damping), effort.damping * scale
    settled, scale = ~first_sums.isfinite(), scale.contiguous()
    overshot = torch.zeros_like(settled)
    least = 4 * objective.precision  # below this damping, the equations' own rounding steers
    for _ in range(effort.iterations):
        effort.check()
        step = objective.backend.solve(gram, added)
        state = damping, settled, overshot, effort.tolerance, least
        ceiling, all_settled = kernel("damping", "ceilings")(gram, step, *state)
        if all_settled:
            break
        trial = objective.confined((parameters + step).to(device))
        tried = objective.gram(trial, ceiling.to(device))
        added = kernel("damping", "accept")(
            gram, parameters, tried, trial, ceiling, damping, scale, overshot, least, EASE, STIFFEN
        )
    sums = (each.to(device) / objective.total_weight for each in (gram[:, 0, 0], first_sums))
    return Optimum(parameters.to(device), *sums)
