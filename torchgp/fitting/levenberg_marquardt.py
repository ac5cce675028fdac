"""Levenberg-Marquardt on a whole batch of programs, each with its own damping."""

import torch

from torchgp.fitting.objective import Effort, Objective, Optimum

EASE, STIFFEN = 0.15, 5.0  # the damping's factors after a step that helped, and one that did not


def levenberg_marquardt(objective: Objective, effort: Effort) -> Optimum:
    """A step that does not help is not taken."""
    if (found := objective.fused_levenberg_marquardt(effort)) is not None:
        return found
    parameters = objective.start
    gram = objective.gram(parameters)
    first_sums, dampings = gram[:, 0, 0], gram.new_full((len(gram),), effort.damping)
    least = 4 * objective.precision  # below it, the equations' own rounding steers
    scale = torch.zeros_like(parameters)
    settled = ~first_sums.isfinite()
    overshot = torch.zeros_like(settled)
    for _ in range(effort.iterations):
        effort.check()
        # A parameter that once mattered stays damped, or it would run off once it matters less.
        scale = torch.maximum(0.5 * scale, gram.diagonal(dim1=1, dim2=2)[:, 1:])
        step = objective.backend.solve(gram, dampings[:, None] * scale)
        sums = gram[:, 0, 0]
        slight = (step * gram[:, 0, 1:]).sum(1) <= effort.tolerance * sums
        # In a narrow valley a damped step promises little, though an undamped one would gain much.
        settled |= slight & (overshot | (dampings <= least))
        if settled.all():
            break
        trial, idle = objective.confined(parameters + step), settled | slight
        tried = objective.gram(trial, sums.masked_fill(idle, -1.0))
        better = ~idle & (tried[:, 0, 0] < sums)
        parameters = trial.where(better[:, None], parameters)
        gram = tried.where(better[:, None, None], gram)
        overshot = ~idle & ~better
        change = torch.where(overshot, STIFFEN, torch.where(better, EASE, EASE**4))
        dampings = (dampings * change).clamp(min=least)
    weight = objective.total_weight
    return Optimum(parameters, gram[:, 0, 0] / weight, first_sums / weight)
