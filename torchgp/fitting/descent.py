"""Optimisers that use the gradient alone, on a whole batch of programs."""

from collections.abc import Callable
from copy import copy
from typing import Any

import torch
from torch import Tensor

from torchgp.fitting.objective import Effort, Objective, Optimum

ADAM_RATE = 0.1  # of each constant's size
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.999
MEMORY = 8  # pairs of a step and the change in the gradient
SUFFICIENT, BACK_OFF, STRETCH = 1e-4, 0.25, 3.0


class _Best:
    """Watches an objective, and keeps the best parameters that each program has been at."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        loss, self.first_gradient = objective.slope(objective.start)
        self.optimum = Optimum(objective.start, loss, loss)

    def slope(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        (loss, gradient), (best, least, first) = self.objective.slope(parameters), self.optimum
        better = loss < least
        self.optimum = Optimum(parameters.where(better[:, None], best), loss.minimum(least), first)
        return loss, gradient


def _sizes(start: Tensor) -> Tensor:
    """Steps are in proportion to these, so that the data's units do not matter."""
    return start.abs().where(start != 0, 1.0)


def adam(objective: Objective, effort: Effort) -> Optimum:
    """Kingma and Ba's method, with steps in proportion to each parameter's size."""
    best, parameters = _Best(objective), objective.start
    rate, gradient = (effort.learning_rate or ADAM_RATE) * _sizes(parameters), best.first_gradient
    mean = square = torch.zeros_like(parameters)
    for step in range(1, effort.iterations + 1):
        effort.check()
        mean = mean.lerp(gradient, 1 - MOMENTUM)
        square = square.lerp(gradient.square(), 1 - SQUARES_MOMENTUM)
        spread = (square / (1 - SQUARES_MOMENTUM**step)).sqrt()
        parameters = parameters - rate * (mean / (1 - MOMENTUM**step) / spread).nan_to_num(0.0)
        _, gradient = best.slope(parameters)
    return best.optimum


def lbfgs(objective: Objective, effort: Effort) -> Optimum:
    """Each iteration tries one step. A program whose step fails tries a shorter one next."""
    best, parameters, sizes = _Best(objective), objective.start, _sizes(objective.start)
    loss, gradient = best.optimum.loss[:, None], best.first_gradient * sizes
    pairs: list[tuple[Tensor, Tensor, Tensor]] = []
    # The first step is the one that would be exact for a square whose least value is zero.
    curvature = (2 * loss / _dot(gradient, gradient)).nan_to_num(0.0, 0.0)
    length = torch.ones_like(loss)
    for _ in range(effort.iterations):
        effort.check()
        step = -length * _inverse_hessian(gradient, pairs, curvature)
        promise = -_dot(step, gradient)
        if not (promise > effort.tolerance**2 * loss).any():
            break
        tried, slope = best.slope(trial := parameters + step * sizes)
        tried, change = tried[:, None], slope * sizes - gradient
        taken, bend = tried <= loss - SUFFICIENT * promise, _dot(step, change)
        curved = taken & (bend > 0)
        pair = (step, change, 1 / bend)
        pairs = [*pairs[1 - MEMORY :], tuple(each.where(curved, 0.0) for each in pair)]  # type: ignore[list-item]
        curvature = (bend / _dot(change, change)).where(curved, curvature)
        length = (length * STRETCH).where(taken, length * BACK_OFF).masked_fill(curved, 1)
        parameters, loss = trial.where(taken, parameters), tried.where(taken, loss)
        gradient = gradient + change.where(taken, 0.0)
    return best.optimum


def towards_zero(objective: Objective, effort: Effort) -> Optimum:
    """Steps to where every tangent so far is zero, which finds a kink that L-BFGS would crawl to.

    It helps only where the loss can reach zero, as an absolute error can.
    """
    best, sizes = _Best(objective), _sizes(objective.start)
    origin, loss, gradient = objective.start, best.optimum.loss, best.first_gradient
    parameters, tangents, heights = origin, [], []
    for _ in range(min(effort.iterations, objective.start.shape[1] + 1)):
        effort.check()
        tangents.append(gradient * sizes)
        heights.append((loss[:, None] - _dot(gradient, parameters - origin)).nan_to_num(0, 0, 0))
        step = torch.linalg.pinv(torch.stack(tangents, 1), rtol=1e-7) @ torch.stack(heights, 1)
        loss, gradient = best.slope(parameters := origin - sizes * step[..., 0])
    return best.optimum


def without_residuals(objective: Objective, effort: Effort) -> Optimum:
    """What stands in for Levenberg-Marquardt where there is only a loss."""
    first = lbfgs(objective, effort)
    if effort.iterations <= objective.start.shape[1]:
        return first
    onward = copy(objective)
    onward.start = first.parameters
    return towards_zero(onward, effort)._replace(first_loss=first.first_loss)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


def _inverse_hessian(
    vector: Tensor, pairs: list[tuple[Tensor, Tensor, Tensor]], curvature: Tensor
) -> Tensor:
    shares = []
    for step, change, inverse in reversed(pairs):
        shares.append(inverse * _dot(step, vector))
        vector = vector - shares[-1] * change
    vector = vector * curvature
    for (step, change, inverse), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + step * (share - inverse * _dot(change, vector))
    return vector


def torch_optimiser(make: Callable[..., Any], objective: Objective, effort: Effort) -> Optimum:
    """Steps a `torch.optim` optimiser on one tensor that holds every program's parameters."""
    best = _Best(objective)
    with torch.inference_mode(False):
        parameters = objective.start.clone().requires_grad_()
        rate = {} if effort.learning_rate is None else {"lr": effort.learning_rate}
        optimiser = make([parameters], **rate)

        @torch.no_grad()
        def closure() -> Tensor:
            loss, parameters.grad = best.slope(parameters.detach().clone())
            return loss.nan_to_num(0.0, 0.0).sum()

        for _ in range(effort.iterations):
            effort.check()
            optimiser.step(closure)
        closure()
    return best.optimum
